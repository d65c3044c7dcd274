"""Reduces each layout of labels to coded rows of item, annotator and label."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from blindspot_pp.labels import columns
from blindspot_pp.labels.encoding import (
    Coded,
    declared_classes,
    encode,
    encode_ids,
    encode_labels,
)
from blindspot_pp.notices import listing

MAX_COUNT = 2**31 - 1
_ROWS_WORTH_THREADS = 100_000

Classes = Iterable[Hashable] | None


class Rows(NamedTuple):
    """One row per label, in any order."""

    item: Coded
    annotator: Coded | None
    label: Coded
    times: np.ndarray | None = None  # per row; only for rows that are distinct and all labelled
    weights: np.ndarray | None = None  # per item


def long_table(
    table: Any,
    item: Hashable | None,
    annotator: Hashable | None,
    label: Hashable | None,
    pooled: bool,
) -> tuple[pd.Series, pd.Series | None, pd.Series]:
    """The item, annotator and label columns of a long table."""
    names = columns.long_columns(columns.column_names(table), item, annotator, label, pooled)
    item, annotator, label = names
    if not isinstance(table, pd.DataFrame):
        table = columns.to_pandas(table, [name for name in names if name is not None])
    return table[item], None if annotator is None else table[annotator], table[label]


def long_rows(
    item: pd.Series, annotator: pd.Series | None, label: pd.Series, classes: Classes
) -> Rows:
    """Rows from three columns. A row with no label needs no annotator, and keeps its item."""

    def code_the_rest() -> tuple[Coded | None, Coded]:
        labels = encode_labels(label, classes)
        if annotator is None:
            return None, labels
        annotators = encode(annotator)
        refuse_unsigned(annotators.codes, labels.codes)
        return annotators, labels

    if len(item) < _ROWS_WORTH_THREADS:
        return Rows(encode_ids(item, "item"), *code_the_rest())
    with ThreadPoolExecutor(1) as pool:
        rest = pool.submit(code_the_rest)
        return Rows(encode_ids(item, "item"), *rest.result())


def refuse_unsigned(annotator: np.ndarray, label: np.ndarray) -> None:
    """Refuse rows whose codes hold a label but no annotator."""
    if annotator.min(initial=0) < 0 and len(rows := np.flatnonzero((annotator < 0) & (label >= 0))):
        raise ValueError(
            f"{len(rows)} of the labels have no annotator id (at positions {listing(rows)}); "
            "fill them in, or pool all labels with pooled=True"
        )


def choice_rows(
    item: pd.Series, annotator: pd.Series | None, label: pd.Series, classes: Classes
) -> tuple[Rows, Iterator[tuple[Hashable, Rows]]]:
    """Rows of the choices made, and for each class the rows of its yes/no problem.

    An empty list says no to every class, while a missing cell is no answer.
    """
    answered = label.notna().to_numpy()
    items, annotators, *_ = long_rows(
        item, annotator, pd.Series(np.where(answered, 1, np.nan)), None
    )
    exploded = label.reset_index(drop=True).explode()
    answer = exploded.index.to_numpy()
    picks = encode_labels(exploded.dropna(), classes)
    answer = answer[exploded.notna().to_numpy()]

    def per_class() -> Iterator[tuple[Hashable, Rows]]:
        for code, choice in enumerate(picks.values.tolist()):
            said_yes = answered.astype(np.int8) - 1
            said_yes[answer[picks.codes == code]] = 1
            yield choice, Rows(items, annotators, Coded(said_yes, pd.Index([False, True])))

    picked_by = annotators and Coded(annotators.codes[answer], annotators.values)
    return Rows(Coded(items.codes[answer], items.values), picked_by, picks), per_class()


def grouped_rows(items: pd.Index, groups: list[Any], classes: Classes) -> Rows:
    """Rows from one group per item: a sequence of pooled labels, or {annotator: label}."""
    kinds = {type(group): group for group in groups}
    for group in kinds.values():
        if not is_list_like(group, allow_sets=False):
            raise TypeError(
                f"each item needs a list of labels or a mapping from annotator to label; got "
                f"{listing([group])}. For one label per item, wrap each in a list"
            )
    named = any(issubclass(kind, Mapping) for kind in kinds)
    if named and not all(isinstance(group, Mapping) or not len(group) for group in groups):
        raise TypeError(
            "some items map annotators to labels and others only list labels; use one form for all"
        )
    sizes = np.fromiter(map(len, groups), dtype=np.int64, count=len(groups))
    item = Coded(np.repeat(np.arange(len(groups), dtype=np.int32), sizes), _distinct_ids(items))
    if not named:
        return Rows(item, None, encode_labels(_flatten(groups), classes))
    labels = _flatten(group.values() for group in groups if len(group))
    return Rows(item, encode_ids(_flatten(groups), "annotator"), encode_labels(labels, classes))


def wide_rows(
    table: Any, missing: Any, weights: Hashable | None, item: Hashable | None, classes: Classes
) -> Rows:
    """Rows from an items x annotators table."""
    frame = _by_item(table, item)
    item_weights = None
    if weights is not None:
        counts = frame[[columns.require_column(frame.columns, weights)]]
        item_weights, frame = _whole_counts(counts).ravel(), frame.drop(columns=weights)
        if not item_weights.any():
            raise ValueError(f"there are no labels: every count in the column {weights!r} is 0")
    annotators = encode_ids(frame.columns.to_flat_index(), "annotator")
    _distinct_ids(frame.columns, "annotator")

    same_type = len(set(frame.dtypes)) == 1 or all(t.kind in "if" for t in frame.dtypes)
    cells = frame.to_numpy(dtype=None if same_type else object)
    classes = None if classes is None else declared_classes(classes)
    no_label = list(missing) if is_list_like(missing) else [] if missing is None else [missing]
    given = ~pd.isna(cells)
    rows, cols = np.nonzero(given)
    labels = cells[given]
    if missing is None and (classes is None or -1 not in classes.tolist()):
        if classes is None and labels.dtype.kind in "ifO" and (labels == -1).any():
            raise ValueError(
                "the table holds -1, which may mean no label or be a class; say which with "
                "Labels.from_wide(table, missing=-1) or classes=[...]"
            )
        no_label = [-1]
    return Rows(
        Coded(rows, frame.index),
        Coded(annotators.codes[cols], annotators.values),
        encode_labels(labels, classes, no_label, has_gaps=not given.all()),
        weights=item_weights,
    )


def count_rows(table: Any, item: Hashable | None) -> Rows:
    """Pooled rows from an items x classes table of counts. Its columns declare the classes."""
    frame = _by_item(table, item)
    counts = _whole_counts(frame)
    rows, cols = np.nonzero(counts)
    label = Coded(cols, declared_classes(frame.columns))
    return Rows(Coded(rows, frame.index), None, label, counts[rows, cols])


def _by_item(table: Any, item: Hashable | None) -> pd.DataFrame:
    """The table indexed by item, with the id column taken out if it has one."""
    if isinstance(table, np.ndarray | list | tuple | Mapping):
        if isinstance(table, np.ndarray) and table.ndim != 2:
            raise ValueError(f"expected a 2-D array with a row per item; got shape {table.shape}")
        table = pd.DataFrame(table, copy=False)
    frame = columns.to_pandas(table)
    if item is None and isinstance(frame.index, pd.RangeIndex):
        item = columns.usual_column(frame.columns, "item")
    if item is not None:
        frame = frame.set_index(columns.require_column(frame.columns, item))
    _distinct_ids(frame.index)
    return frame


def _distinct_ids(ids: pd.Index, role: str = "item") -> pd.Index:
    if ids.has_duplicates:
        raise ValueError(
            f"the {role} ids {listing(ids[ids.duplicated()].unique())} occur more than once; "
            "make them distinct, or give repeated labels as a long table"
        )
    if ids.nlevels == 1 and ids.hasnans:
        raise ValueError(f"an {role} has no id; fill it in")
    return ids


def _whole_counts(frame: pd.DataFrame) -> np.ndarray:
    counts = frame.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    valid = (counts >= 0) & (counts <= MAX_COUNT) & (counts == np.floor(counts))
    if not valid.all():
        row, col = np.argwhere(~valid)[0]
        raise ValueError(
            f"counts must be whole numbers from 0 to {MAX_COUNT:,}, but the item "
            f"{listing([frame.index[row]])} has {listing([frame.iat[row, col]])} in the column "
            f"{listing([frame.columns[col]])}"
        )
    return counts.astype(np.int64)


def _flatten(groups: Iterable[Iterable[Any]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(groups), dtype=object)
