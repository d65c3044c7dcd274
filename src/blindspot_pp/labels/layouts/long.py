"""Frames with one row per label."""

from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from blindspot_pp.labels import columns
from blindspot_pp.labels.checks.classes import Given, Rules, read_meanings
from blindspot_pp.labels.checks.ids import check_ids
from blindspot_pp.labels.checks.long import LongTable
from blindspot_pp.labels.encoding import (
    Coded,
    encode,
    encode_ids,
    index_of,
    only_used,
    own_order,
)
from blindspot_pp.labels.layouts.rows import Classes, Rows, by_class
from blindspot_pp.notices import listing, warn

_ROWS_WORTH_THREADS = 100_000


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
        cells = by_class(given, classes, notes, has_gaps=is_derived is not None)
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


def _check_no_export(names: list[Hashable], is_named: bool) -> None:
    """A platform's own rules say which of its rows are votes."""
    if (platform := columns.platform_of(names)) is not None:
        problem = f"the table has the columns of a {platform} export, which may hold rows that "
        problem += "are no votes; read it with read_labels(table)"
        if not is_named:
            raise ValueError(problem)
        warn(problem)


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


def _place(row: int) -> str:
    return f"the row at position {row}"
