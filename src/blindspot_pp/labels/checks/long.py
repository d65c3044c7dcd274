"""The other columns of a long table, which may change what its rows mean."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks import derived
from blindspot_pp.labels.checks.grid import MOST_VALUES, Grid
from blindspot_pp.labels.checks.spellings import number
from blindspot_pp.labels.columns import COUNT_NAMES, QUESTION_NAMES, plain_name, usual_column
from blindspot_pp.labels.encoding import Coded, is_fixed_by
from blindspot_pp.notices import warn

_MOST_QUESTIONS = 50  # of those that are told by their contents
_MOST_CELLS = 2 * 10**7
_OCCASION = re.compile("round|trial|epoch|pass|session|run|wave|time|date|day|batch|repeat|sample")


@dataclass(frozen=True)
class LongTable:
    """The three columns in use, and a way to look at the rest."""

    item: Coded
    annotator: Coded | None
    label: Coded
    spare: list[Any]
    coded: Callable[[Any], Coded]
    place: Callable[[int], str]

    def question_column(self, is_wanted: bool = False) -> Any:
        """The column that says which question each row answers, if they answer several."""
        for name in (name for name in self.spare if plain_name(name) in QUESTION_NAMES):
            if is_wanted or self._varies_by_item(self.coded(name)):  # or it is the item's text
                return name
        if not self.spare:
            return None
        pair = self.item.codes.astype(np.int64)
        if self.annotator is not None:
            pair = pair * (len(self.annotator.values) + 1) + self.annotator.codes
        if len(pair) < 4 or _n_distinct(pair) > 0.75 * len(pair):
            return None
        for name in self.spare:
            codes, values = column = self.coded(name)
            if not 1 < len(values) <= min(_MOST_QUESTIONS, len(codes) / 2):
                continue
            tells_apart = _n_distinct(pair * (len(values) + 1) + codes) >= 0.95 * len(pair)
            if not (tells_apart if self.annotator else self._varies_by_item(column)):
                continue
            if self._has_own_classes(column, least=1 if self.annotator else 2):
                return name
            is_text = values.inferred_type == "string" and np.isnan(number(values[0]))
            if self.annotator and is_text and not _OCCASION.search(plain_name(name)):
                warn(
                    f"annotators label an item once for each value of the column {name!r}, and "
                    f"these count as repeats; if they are questions, pass --question {name!r} or "
                    f"Labels.from_long(table, question={name!r})"
                )
        return None

    def check_spare_columns(self, label: Any, is_named: bool) -> None:
        """Refuse a column that counts the rows, or holds the labels that `label` sums up.

        A user who has named the label column has seen the others, and is only warned.
        """
        for name in (name for name in self.spare if plain_name(name) in COUNT_NAMES):
            counts = set(map(number, self.coded(name).values[:MOST_VALUES].tolist()))
            if counts - {1} and not np.isnan(list(counts)).any():
                problem = f"the column {name!r} may say how often each row's label was given; "
                problem += f"pass --weights {name} (in Python, weights={name!r}) if it does"
                if not is_named:
                    raise ValueError(f"{problem}, or else name the --label column")
                warn(f"{problem}, as it is not used")
        rivals = [name for name in self.spare if usual_column([name], "label")]
        if rivals and not is_named and not self._varies_by_item(self.label):
            for name in (name for name in rivals if self._varies_by_item(self.coded(name))):
                raise ValueError(
                    f"the column {label!r} is the same on all of an item's rows and {name!r} is "
                    "not, so it may hold a truth or a majority; name the labels with --label"
                )

    def counts(self, name: Any) -> np.ndarray:
        """The column that says how often each row's label was given."""
        codes, values = self.coded(name)
        if (uncounted := (codes < 0) & (self.label.codes >= 0)).any():
            raise ValueError(f"{self.place(int(uncounted.argmax()))} has no count in {name!r}")
        return Grid([name], codes[None], values, np.arange(len(codes)), self.place, []).counts()[0]

    def derived_rows(self, notes: list[str]) -> np.ndarray | None:
        """The rows that were a column of majorities or a row of means in a wider table."""
        item, label = self.item, self.label
        who = self.annotator or Coded(np.zeros(len(item.codes), np.int8), pd.Index(["label"]))
        shape = len(who.values) + 1, len(item.values) + 1
        if shape[0] * shape[1] > _MOST_CELLS:
            return None
        hints = _named_like_summaries(who.values), _named_like_summaries(item.values)
        if not any(hint.any() for hint in hints):
            return None
        columns, rows = (np.argsort(hint, kind="stable") for hint in hints)
        cells = np.full(shape, -1, dtype=np.int32)
        cells[who.codes, item.codes] = label.codes
        grid = Grid(
            who.values[columns].tolist(),
            cells[np.ix_(columns, rows)],
            label.values,
            rows,
            lambda row: f"the item {item.values[row]!r}",
            notes,
            Coded(rows, item.values),
        )
        grid = derived.without_derived_rows(grid) if hints[1].any() else grid
        grid = derived.without_derived_columns(grid) if hints[0].any() else grid
        is_summary = np.append(~who.values.isin(grid.names), False)[who.codes]
        is_summary |= np.isin(item.codes, np.setdiff1d(rows, grid.rows))
        return is_summary if is_summary.any() else None

    def _varies_by_item(self, column: Coded) -> bool:
        filled = (column.codes >= 0) & (self.item.codes >= 0)
        return not is_fixed_by(self.item.codes[filled], column.codes[filled])

    def _has_own_classes(self, column: Coded, least: int) -> bool:
        """Whether two of the column's values go with labels that have nothing in common."""
        if len(self.label.values) > MOST_VALUES:
            return False
        uses = np.zeros((len(column.values) + 1, len(self.label.values) + 1), dtype=np.float32)
        uses[column.codes, self.label.codes] = 1
        uses = uses[:-1, :-1][uses[:-1, :-1].sum(axis=1) >= least]
        return bool((uses @ uses.T == 0).any())


def refuse_unread(spare: Iterable[Any]) -> None:
    """For a table that is too large to look through."""
    for name in (name for name in spare if plain_name(name) in (*QUESTION_NAMES, *COUNT_NAMES)):
        raise ValueError(
            f"the column {name!r} may count the rows or tell questions apart, which a cluster "
            "does not read; keep one question and one row per label, and name the --label column"
        )


def _named_like_summaries(ids: pd.Index) -> np.ndarray:
    if ids.inferred_type not in ("string", "mixed-integer"):
        return np.zeros(len(ids), dtype=bool)
    return np.asarray(ids.astype(str).str.contains(derived.SUMMARY_WORD), dtype=bool)


def _n_distinct(keys: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(keys))))
