"""`Grid`: the cells of a table that has one row per item."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.checks.spellings import folded, neat, text, whole_number
from blindspot_pp.labels.columns import usual_column
from blindspot_pp.labels.encoding import Coded, recode
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import code_labels
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet
from blindspot_pp.labels.layouts import MAX_COUNT
from blindspot_pp.notices import counted, listing

TOTALS = ("total", "totals", "grand total", "sum", "all", "n")
_ROW_NAMES = ("", "Unnamed: 0")  # as R and pandas save them, and as pandas reads them back
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,\s]\d{3})+")
_DOUBTFUL_POINT = re.compile(r"[1-9]\d{0,2}\.\d{3}")  # 1.000 is one or a thousand


@dataclass(frozen=True)
class Grid:
    """Some columns of a sheet, coded together."""

    sheet: Sheet
    names: list[str]
    codes: np.ndarray
    """(column, row): positions in `values`, or -1 for an empty cell."""
    values: pd.Index
    rows: np.ndarray
    """Each row's number in the sheet."""
    ids: Coded | None = None

    def place(self, row: Any) -> str:
        return self.sheet.place(int(self.rows[row]))

    def filled_rows(self) -> np.ndarray:
        return self.codes.max(axis=0, initial=-1) >= 0

    def used_codes(self) -> list[int]:
        return np.flatnonzero(np.bincount(self.codes.ravel() + 1)[1:]).tolist()

    def used(self) -> list[str]:
        return [neat(value) for value in self.values[self.used_codes()].tolist()]

    def without(self, names: list[str]) -> "Grid":
        kept = [index for index, name in enumerate(self.names) if name not in names]
        return replace(self, names=[self.names[index] for index in kept], codes=self.codes[kept])

    def only(self, name: str) -> "Grid":
        return replace(self, names=[name], codes=self.codes[[self.names.index(name)]])

    def skipping(self, names: list[str]) -> "Grid":
        """`without`, and the user is told."""
        if names:
            self.sheet.notes.append(f"skipped {counted(len(names), 'column')}: {listing(names)}")
        return self.without(names)

    def only_rows(self, kept: np.ndarray) -> "Grid":
        if kept.all():
            return self
        ids = self.ids and Coded(self.ids.codes[kept], self.ids.values)
        return replace(self, codes=self.codes[:, kept], rows=self.rows[kept], ids=ids)

    def ends_with_total(self) -> bool:
        """Whether the last row starts with a word such as Total."""
        codes, values = self.ids or (self.codes[0], self.values)
        return len(codes) > 1 and codes[-1] >= 0 and folded(values[codes[-1]]) in TOTALS

    def skipping_total(self) -> "Grid":
        self.sheet.notes.append(f"skipped {self.place(-1)}, which holds totals")
        return self.only_rows(self.rows < self.rows[-1])

    def blanked(self, spellings: Iterable[Any]) -> "Grid":
        """The grid with these spellings as empty cells."""
        blank, new = set(map(neat, spellings)), np.arange(len(self.values))
        used = zip(self.used_codes(), self.used(), strict=True) if blank else ()
        new[[code for code, spelling in used if spelling in blank]] = -1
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

    def labels(self) -> Responses:
        """Each filled cell, as a label by its column's annotator."""
        columns, rows = np.nonzero(self.codes >= 0)
        names = cells.code_ids(pa.chunked_array([self.names], pa.string()), "text")
        annotator = Coded(names.codes.astype(np.int32)[columns], names.values)
        return self.responses(rows, annotator, Coded(self.codes[columns, rows], self.values))

    def responses(self, rows: np.ndarray, annotator: Coded | None, label: Coded) -> Responses:
        ids = pd.RangeIndex(len(self.rows)) if self.ids is None else self.ids.values[self.ids.codes]
        if ids.has_duplicates:
            row = ids.duplicated().argmax()
            raise ValueError(
                f"{self.place(row)} repeats the item {listing([ids[row]])}; give each item one "
                "row, or name the columns that together identify it with --item"
            )
        return Responses(
            Coded(rows, ids),
            annotator,
            label,
            lambda response: self.place(rows[response]),
            in_order=True,
            numbered=self.ids is None,
        )


def id_columns(sheet: Sheet, options: Options) -> list[str]:
    if options.item is not None:
        return [sheet.require(name) for name in several(options.item)]
    if (usual := usual_column(sheet.names, "item")) is not None:
        return [str(usual)]
    is_row_names = sheet.names[0] in _ROW_NAMES and cells.has_values(sheet.read(0))
    return sheet.names[:1] if is_row_names else []


def read_grid(sheet: Sheet, options: Options) -> Grid:
    """The columns named as annotators, or else all but the ids."""
    id_names = id_columns(sheet, options)
    names = [sheet.require(name) for name in several(options.annotator)]
    if not names:
        names = [name for name in sheet.names if name not in (*_ROW_NAMES, *id_names)]
        _check_all_named(sheet)
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"the columns of labels need distinct names; got [{listing(names, 20)}]. For a file "
            "with no header, pass --format mace or --format snorkel"
        )
    position = {name: index for index, name in reversed(list(enumerate(sheet.names)))}
    codes, values = code_labels(cells.stacked([sheet.read(position[n]) for n in names]), sheet)
    codes = codes.reshape(len(names), len(codes) // len(names))
    grid = Grid(sheet, names, codes, values, np.arange(codes.shape[1]))
    filled = grid.filled_rows()
    if not id_names:  # a row of empty cells is an item with no label, unless only such rows follow
        return grid.only_rows(np.logical_or.accumulate(filled[::-1])[::-1])
    column = cells.joined([sheet.read(position[name]) for name in id_names])
    ids = cells.code_ids(column, sheet.kind)
    if (nameless := filled & (ids.codes < 0)).any():
        raise ValueError(f"{grid.place(nameless.argmax())} has no item id; fill it in")
    return replace(grid, ids=ids).only_rows(ids.codes >= 0)


def _check_all_named(sheet: Sheet) -> None:
    for index, name in enumerate(sheet.names[1:], 1):
        if name or sheet.kind == "typed":
            continue
        if (filled := cells.code_cells(sheet.read(index)).codes >= 0).any():
            raise ValueError(
                f"column {index + 1} has no name, but {sheet.place(int(filled.argmax()))} fills "
                "it; name it, or pass --format mace if the file has no header"
            )
