"""Reduces each layout of labels to coded rows of item, annotator and label."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from blindspot_pp.labels import columns
from blindspot_pp.labels.checks import wide
from blindspot_pp.labels.checks.classes import Given, Meanings, Rules, read_meanings
from blindspot_pp.labels.checks.derived import without_totals
from blindspot_pp.labels.checks.grid import MAX_COUNT, Grid
from blindspot_pp.labels.checks.ids import check_ids
from blindspot_pp.labels.checks.long import LongTable
from blindspot_pp.labels.encoding import (
    Coded,
    declared_classes,
    encode,
    encode_ids,
    encode_labels,
    index_of,
    only_used,
    own_order,
    recode,
)
from blindspot_pp.notices import listing, warn

_ROWS_WORTH_THREADS = 100_000

Classes = Iterable[Hashable] | None


class Rows(NamedTuple):
    """One row per label, in any order."""

    item: Coded
    annotator: Coded | None
    label: Coded
    times: np.ndarray | None = None  # per row
    weights: np.ndarray | None = None  # per item
    ordered: bool = False
    notes: tuple[str, ...] = ()
    choices: Meanings | None = None
    """For several choices per answer, what each label cell names. `label` then codes the cells."""


def long_rows(
    table: Any,
    names: tuple[Hashable | None, Hashable | None, Hashable | None],
    weights: Hashable | None,
    *,
    pooled: bool,
    multi: bool,
    classes: Classes,
) -> Rows:
    """Rows from a long table. A row with no label needs no annotator, and keeps its item."""
    table = table if isinstance(table, pd.DataFrame) else columns.any_frame(table)
    every = [name for name in table.columns if weights is None or name != weights]
    _check_no_export(every, is_named=None not in names[::2])
    item, annotator, label = chosen = columns.long_columns(every, *names, pooled)

    def column(name: Hashable) -> pd.Series:
        return columns.to_pandas(table, [columns.require_column(table.columns, name)])[name]

    def code_the_rest() -> tuple[Coded | None, Coded]:
        cells = _hashable(labels) if multi else encode(labels)
        return None if annotator is None else encode(column(annotator)), cells

    labels = column(label)
    if len(labels) < _ROWS_WORTH_THREADS:
        items, (annotators, cells) = encode_ids(column(item), "item"), code_the_rest()
    else:
        with ThreadPoolExecutor(1) as pool:
            rest = pool.submit(code_the_rest)
            items, (annotators, cells) = encode_ids(column(item), "item"), rest.result()
    spare = [name for name in every if name not in chosen and every.count(name) == 1]
    long = LongTable(items, annotators, cells, spare, lambda name: _hashable(column(name)), _place)
    if (question := long.question_column()) is not None:
        raise ValueError(
            f"the column {question!r} shows that the rows answer several questions "
            f"({listing(long.coded(question).values)}); aggregate each by itself with "
            f"Labels.from_long(table, question={question!r})"
        )
    long.check_spare_columns(label, is_named=names[2] is not None)
    times = None if weights is None else long.counts(weights)
    notes: list[str] = []
    if (is_derived := long.derived_rows(notes)) is not None:
        items, cells = (only_used(codes[~is_derived], v) for codes, v in (items, cells))
        annotators = annotators and only_used(annotators.codes[~is_derived], annotators.values)
        times = times if times is None else times[~is_derived]

    classes = own_order([labels]) if classes is None else classes
    given, choices = Given(cells, annotators, _place), None
    if multi:
        choices = read_meanings(given, Rules(classes, multi=True, keep_types=True), notes)
    else:
        cells = _by_class(given, classes, notes, has_gaps=is_derived is not None)
    if items.values.inferred_type == "string":
        check_ids(items, cells.codes >= 0, "item", _place)
    if annotators is not None:
        refuse_unsigned(annotators.codes, cells.codes)
        if annotators.values.inferred_type == "string":
            check_ids(annotators, cells.codes >= 0, "annotator", _place)
    return Rows(items, annotators, cells, times, None, classes is not None, tuple(notes), choices)


def refuse_unsigned(annotator: np.ndarray, label: np.ndarray) -> None:
    """Refuse rows whose codes hold a label but no annotator."""
    if annotator.min(initial=0) < 0 and len(rows := np.flatnonzero((annotator < 0) & (label >= 0))):
        raise ValueError(
            f"{len(rows)} of the labels have no annotator id (at positions {listing(rows)}); "
            "fill them in, or pool all labels with pooled=True"
        )


def choice_rows(rows: Rows, meanings: Meanings) -> tuple[Rows, Iterator[tuple[Hashable, Rows]]]:
    """Rows of the choices made, and for each class the rows of its yes/no problem.

    An empty list says no to every class, while a missing cell is no answer.
    """
    if rows.times is not None or rows.weights is not None:
        raise ValueError("--multi needs one row per answer, which a table of counts does not have")
    said = np.full((len(meanings.classes), len(meanings.choices) + 1), -1, dtype=np.int8)
    for cell, held in enumerate(meanings.choices):
        if held is not None:
            said[:, cell] = 0
            said[list(held), cell] = 1
    plain = rows._replace(choices=None)

    def per_class() -> Iterator[tuple[Hashable, Rows]]:
        for choice, by_cell in zip(meanings.classes.tolist(), said, strict=True):
            yes_or_no = Coded(by_cell[rows.label.codes], pd.Index([False, True]))
            yield choice, Rows(rows.item, rows.annotator, yes_or_no)

    picked = [np.flatnonzero(by_cell[rows.label.codes] > 0) for by_cell in said]
    answer = np.concatenate(picked)
    picks = plain._replace(
        item=Coded(rows.item.codes[answer], rows.item.values),
        annotator=rows.annotator and Coded(rows.annotator.codes[answer], rows.annotator.values),
        label=Coded(np.repeat(np.arange(len(said)), list(map(len, picked))), meanings.classes),
    )
    return picks, per_class()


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
    labels = (
        _flatten(group.values() for group in groups if len(group)) if named else _flatten(groups)
    )
    annotator = encode_ids(_flatten(groups), "annotator") if named else None
    return Rows(item, annotator, encode_labels(labels, classes), ordered=classes is not None)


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
    _distinct_ids(frame.columns, "annotator")

    no_label = list(missing) if is_list_like(missing) else None if missing is None else [missing]
    if classes is None and "category" in map(str, set(frame.dtypes)):
        order = own_order(column for _, column in frame.items())
        classes = order if order is None else order[~order.isin(no_label or [])]
    classes = None if classes is None else declared_classes(classes)
    same_type = len(set(frame.dtypes)) == 1 or all(t.kind in "if" for t in frame.dtypes)
    cells = frame.to_numpy(dtype=None if same_type else object)
    given = ~pd.isna(cells)
    coded = encode(cells[given])
    if isinstance(frame.columns, pd.RangeIndex) and isinstance(frame.index, pd.RangeIndex):
        # A bare matrix has no room for a summary, so only its distinct values need a look.
        (rows, cols), names = np.nonzero(given), frame.columns
        kept: Any = slice(None)
        notes: list[str] = []
        cells_once = np.append(np.arange(len(coded.values)), [-1] * (len(rows) < cells.size))
        once = Grid([0], cells_once.astype(int)[None], coded.values, cells_once, _place, notes)
        new_code = wide.settle_missing(once, no_label, classes).codes[0, : len(coded.values)]
        coded, ids = Coded(recode(coded.codes, new_code), coded.values), frame.index
    else:
        codes = np.full(cells.shape, -1, dtype=np.int32)
        codes[given] = coded.codes
        whole = _grid(frame, codes.T, coded.values)
        grid = wide.labels_only(whole, no_label, classes, is_chosen=annotator is not None)
        rows, cols = np.nonzero(grid.codes.T >= 0)
        coded, kept, notes = Coded(grid.codes.T[rows, cols], grid.values), grid.rows, grid.notes
        names = frame.columns[frame.columns.isin(grid.names)]
        ids = frame.index[kept] if len(kept) < len(frame) else frame.index
        if grid.ids is not None and whole.ids is None:
            ids = index_of(grid.ids.values[grid.ids.codes].tolist())
    annotators = encode(names.to_flat_index())
    by = Coded(annotators.codes[cols], annotators.values)
    labels = Given(only_used(*coded), by, lambda at: f"the row {listing([ids[rows[at]]])}")
    label = _by_class(labels, classes, notes, has_gaps=len(rows) < cells.size)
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


def _check_no_export(names: list[Hashable], is_named: bool) -> None:
    """A platform's own rules say which of its rows are votes."""
    if (platform := columns.platform_of(names)) is not None:
        problem = f"the table has the columns of a {platform} export, which may hold rows that "
        problem += "are no votes; read it with read_labels(table)"
        if not is_named:
            raise ValueError(problem)
        warn(problem)


def _by_class(given: Given, classes: Classes, notes: list[str], has_gaps: bool) -> Coded:
    """Text goes through the checks on its spelling, as it does in a file."""
    if given.label.values.inferred_type != "string" or not len(given.label.values):
        return encode_labels(given.label, classes, has_gaps=has_gaps)
    return read_meanings(given, Rules(classes, keep_types=True), notes).of(given.label.codes)


def _hashable(column: pd.Series) -> Coded:
    """A column whose cells may be lists, coded in order of appearance."""
    if column.dtype.kind == "O":
        try:
            codes, values = pd.factorize(column)
        except (TypeError, NotImplementedError):
            cells = (_frozen(cell) if is_list_like(cell) else cell for cell in column)
            codes, values = pd.factorize(np.fromiter(cells, dtype=object, count=len(column)))
        return Coded(codes, index_of(np.asarray(values, dtype=object)))
    return encode(column)


def _frozen(cell: Any) -> tuple[Any, ...]:
    parts = cell.tolist() if isinstance(cell, np.ndarray) else cell
    return tuple(part if isinstance(part, Hashable) else repr(part) for part in parts)


def _grid(frame: pd.DataFrame, codes: np.ndarray, values: pd.Index) -> Grid:
    rows = np.arange(len(frame))
    ids = None if isinstance(frame.index, pd.RangeIndex) else Coded(rows, frame.index)

    def place(row: int) -> str:
        return f"the row {listing([frame.index[row]])}"

    return Grid(frame.columns.tolist(), codes, values, rows, place, [], ids)


def _place(row: int) -> str:
    return f"the row at position {row}"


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
