"""Frames and arrays with one row per item, of labels or of counts."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from blindspot_pp.labels import columns
from blindspot_pp.labels.checks import wide
from blindspot_pp.labels.checks.classes import Given
from blindspot_pp.labels.checks.derived import without_totals
from blindspot_pp.labels.checks.grid import MAX_COUNT, Grid
from blindspot_pp.labels.encoding import (
    Coded,
    declared_classes,
    encode,
    encode_ids,
    index_of,
    only_used,
    own_order,
)
from blindspot_pp.labels.layouts.rows import Classes, Rows, by_class, distinct_ids
from blindspot_pp.notices import listing


class _Cells(NamedTuple):
    """The cells that hold labels, among the rows and columns that are kept."""

    rows: np.ndarray
    columns: np.ndarray
    labels: Coded
    annotators: pd.Index
    kept_rows: np.ndarray
    items: pd.Index
    notes: list[str]


def wide_rows(
    table: Any,
    missing: Any,
    weights: Hashable | None,
    item: Hashable | None,
    annotator: Iterable[Hashable] | None,
    classes: Classes,
) -> Rows:
    """Rows from an items x annotators table."""
    frame = _by_item(table, item)
    counts = None if weights is None else frame[[columns.require_column(frame.columns, weights)]]
    frame = frame if weights is None else frame.drop(columns=weights)
    if annotator is not None:
        frame = frame[[columns.require_column(frame.columns, name) for name in annotator]]
    elif weights is None:
        wide.refuse_counts(name for name in frame.columns if isinstance(name, str))
    encode_ids(frame.columns.to_flat_index(), "annotator")
    distinct_ids(frame.columns, "annotator")

    no_label = list(missing) if is_list_like(missing) else None if missing is None else [missing]
    if classes is None and "category" in map(str, set(frame.dtypes)):
        order = own_order(column for _, column in frame.items())
        classes = order if order is None else order[~order.isin(no_label or [])]
    classes = None if classes is None else declared_classes(classes)
    cells = frame.to_numpy(dtype=None if _share_a_type(frame) else object)
    found = _label_cells(frame, cells, no_label, classes, annotator is not None)
    rows, cols, coded, names, kept, ids, notes = found
    annotators = encode(names.to_flat_index())
    by = Coded(annotators.codes[cols], annotators.values)
    labels = Given(only_used(*coded), by, lambda at: f"the row {listing([ids[rows[at]]])}")
    label = by_class(labels, classes, notes, has_gaps=len(rows) < cells.size)
    item_weights = None if counts is None else _whole_counts(counts.iloc[kept]).ravel()
    if item_weights is not None and not item_weights.any():
        raise ValueError(f"there are no labels: every count in the column {weights!r} is 0")
    return Rows(Coded(rows, ids), by, label, None, item_weights, classes is not None, tuple(notes))


def count_rows(table: Any, item: Hashable | None) -> Rows:
    """Pooled rows from an items x classes table of counts. Its columns declare the classes."""
    frame = _by_item(table, item)
    counts = _whole_counts(frame)
    classes, notes = declared_classes(frame.columns), []
    if counts.size and not isinstance(table, np.ndarray):
        grid = without_totals(_grid(frame, counts.T, pd.RangeIndex(MAX_COUNT + 1)), counts.T)
        is_kept, notes = classes.isin(grid.names), grid.notes
        counts, classes = grid.codes.T, index_of(classes[is_kept].tolist())
    rows, cols = np.nonzero(counts)
    items = Coded(rows, frame.index[: len(counts)])
    return Rows(items, None, Coded(cols, classes), counts[rows, cols], None, True, tuple(notes))


def _share_a_type(frame: pd.DataFrame) -> bool:
    return len(set(frame.dtypes)) == 1 or all(dtype.kind in "if" for dtype in frame.dtypes)


def _label_cells(
    frame: pd.DataFrame, cells: np.ndarray, missing: Any, classes: Classes, is_chosen: bool
) -> _Cells:
    codes, values = encode(cells.T.ravel())
    whole = _grid(frame, codes.astype(np.int32).reshape(cells.T.shape), values)
    if isinstance(frame.columns, pd.RangeIndex) and isinstance(frame.index, pd.RangeIndex):
        grid = wide.matrix_labels(whole, missing, classes, is_chosen)
    else:
        grid = wide.labels_only(whole, missing, classes, is_chosen)
    ids = frame.index[grid.rows] if len(grid.rows) < len(frame) else frame.index
    if grid.ids is not None and whole.ids is None:
        ids = index_of(grid.ids.values[grid.ids.codes].tolist())
    by_row = np.ascontiguousarray(grid.codes.T)
    rows, cols = np.nonzero(given := by_row >= 0)
    labels = Coded(by_row[given], values)
    names = frame.columns[frame.columns.isin(grid.names)]
    return _Cells(rows, cols, labels, names, grid.rows, ids, grid.notes)


def _grid(frame: pd.DataFrame, codes: np.ndarray, values: pd.Index) -> Grid:
    rows = np.arange(len(frame))
    ids = None if isinstance(frame.index, pd.RangeIndex) else Coded(rows, frame.index)

    def place(row: int) -> str:
        return f"the row {listing([frame.index[row]])}"

    return Grid(frame.columns.tolist(), codes, values, rows, place, [], ids)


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
    distinct_ids(frame.index)
    return frame


def _whole_counts(frame: pd.DataFrame) -> np.ndarray:
    counts = frame.to_numpy()
    if counts.dtype.kind != "i":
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
