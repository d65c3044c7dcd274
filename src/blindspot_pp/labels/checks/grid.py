"""`Grid`: the cells of a table that has one row per item."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.spellings import neat, text, whole_number
from blindspot_pp.labels.encoding import Coded, are_used, recode
from blindspot_pp.notices import counted, listing

MAX_COUNT = 2**31 - 1
MOST_VALUES = 20_000  # beyond this, a table's cells are no labels
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,\s]\d{3})+")
_DOUBTFUL_POINT = re.compile(r"[1-9]\d{0,2}\.\d{3}")  # 1.000 is one or a thousand


@dataclass(frozen=True)
class Grid:
    """Some columns of a table, coded together."""

    names: list[Any]
    codes: np.ndarray
    """(column, row): positions in `values`, or -1 for an empty cell."""
    values: pd.Index
    rows: np.ndarray
    """Each row's position in the table."""
    place_in_table: Callable[[int], str]
    notes: list[str]
    ids: Coded | None = None

    def place(self, row: Any) -> str:
        return self.place_in_table(int(self.rows[row]))

    def filled_rows(self) -> np.ndarray:
        return self.codes.max(axis=0, initial=-1) >= 0

    def used_codes(self) -> list[int]:
        return np.flatnonzero(are_used(self.codes, len(self.values))).tolist()

    def used(self) -> list[str]:
        return [neat(value) for value in self.values[self.used_codes()].tolist()]

    def without(self, names: list[Any]) -> "Grid":
        if not names:
            return self
        kept = [index for index, name in enumerate(self.names) if name not in names]
        return replace(self, names=[self.names[index] for index in kept], codes=self.codes[kept])

    def only(self, name: Any) -> "Grid":
        return replace(self, names=[name], codes=self.codes[[self.names.index(name)]])

    def skipping(self, names: list[Any], why: str = "") -> "Grid":
        """`without`, and the user is told."""
        if names:
            self.notes.append(f"skipped {counted(len(names), 'column')}{why}: {listing(names)}")
        return self.without(names)

    def only_rows(self, kept: np.ndarray) -> "Grid":
        if kept.all():
            return self
        ids = self.ids and Coded(self.ids.codes[kept], self.ids.values)
        return replace(self, codes=self.codes[:, kept], rows=self.rows[kept], ids=ids)

    def blanked(self, spellings: Iterable[Any]) -> "Grid":
        """The grid with these spellings as empty cells."""
        blank, new = set(map(neat, spellings)), np.arange(len(self.values))
        used = self.used_codes() if blank else []
        spelled = zip(used, self.values[used].tolist(), strict=True)
        new[[code for code, value in spelled if neat(value) in blank]] = -1
        return replace(self, codes=recode(self.codes, new))

    def whole_numbers(self, least: int, empty: int, expected: str) -> np.ndarray:
        """The cells as numbers. `expected` ends the message about a cell that is none."""
        numbers = np.full(len(self.values) + 1, empty, dtype=np.int64)
        for code in self.used_codes():
            spelling = text(self.values[code]).strip()
            if _THOUSANDS.fullmatch(spelling):
                spelling = re.sub(r"\D", "", spelling)
            number = None if _DOUBTFUL_POINT.fullmatch(spelling) else whole_number(spelling)
            if number is None or not least <= number <= MAX_COUNT:
                column, row = np.argwhere(self.codes == code)[0]
                raise ValueError(
                    f"{self.place(row)} has {listing([self.values[code]])} in the column "
                    f"{self.names[column]!r}, but {expected}"
                )
            numbers[code] = number
        return numbers

    def counts(self) -> np.ndarray:
        expected = f"counts are plain whole numbers up to {MAX_COUNT:,}; for ids, pass --item"
        return self.whole_numbers(0, 0, expected)[self.codes]
