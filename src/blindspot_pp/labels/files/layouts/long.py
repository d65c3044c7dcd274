"""Tables with one row per label."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from blindspot_pp.labels.checks.long import LongTable
from blindspot_pp.labels.columns import as_list, is_aside, long_columns, usual_column
from blindspot_pp.labels.encoding import Coded, only_used, recode
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import answer_columns, choose_questions, from_columns
from blindspot_pp.labels.files.options import ALL, Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet, roles_named

_OWN_OUTPUT = ["item", "label", "confidence"]


def is_long(sheet: Sheet, options: Options) -> bool:
    if options.label or options.question or len(several(options.annotator)) == 1:
        return True
    return any(usual_column([name], "label") for name in sheet.names)


def read_long(sheet: Sheet, options: Options) -> dict[str, Responses]:
    # An unnamed first column holds row numbers, and any other that is filled may be annotators.
    names = [n for i, n in enumerate(sheet.names) if n or (i and cells.has_values(sheet.read(i)))]
    weights = options.weights and sheet.require(options.weights)
    names = [name for name in names if not weights or name != weights]
    asked = (
        [sheet.require(n) for n in several(given)] for given in (options.item, options.annotator)
    )
    item, annotator = (some or None for some in asked)
    pooled = options.pooled or (sheet.names[:3] == _OWN_OUTPUT and "tie" in sheet.names)
    label = options.label and sheet.require(options.label)
    if options.question and not label and not any(usual_column([n], "label") for n in names):
        return _column_per_question(sheet, names, item, annotator, options)
    chosen = list(map(as_list, long_columns(names, item, annotator, label, pooled)))
    columns = [cells.joined(list(map(sheet.column, some))) if some else None for some in chosen]
    responses = from_columns(sheet, columns[0], columns[1], columns[2])
    kept = ~_repeated_headers(sheet, responses, columns[0], chosen[2][0], chosen[0][0])

    def only(rows: np.ndarray) -> Responses:
        if rows.all():
            return responses
        item, annotator, label = (c if c is None else c.filter(rows) for c in columns)
        return from_columns(sheet, item, annotator, label, rows=np.flatnonzero(rows))

    @cache
    def coded(name: str) -> Coded:
        codes, values = cells.code_cells(sheet.column(name))
        return only_used(codes[kept], values)

    whole = only(kept)
    spare = [n for n in names if n and names.count(n) == 1 and not any(n in c for c in chosen)]
    table = LongTable(whole.item, whole.annotator, whole.label, spare, coded, whole.place)
    table.check_spare_columns(chosen[2][0], is_named=bool(label))
    counts = table.counts(weights) if weights else None
    found = {}
    for name, rows in _rows_by_question(sheet, table, options, chosen[2][0]).items():
        among_all = np.zeros(len(kept), dtype=bool)
        among_all[kept] = rows
        part = whole if rows.all() else only(among_all)
        of_part = LongTable(part.item, part.annotator, part.label, [], coded, part.place)
        if (is_derived := of_part.derived_rows(sheet.notes)) is not None:
            among_all[among_all] = ~is_derived
            part = only(among_all)
        found[name] = replace(part, count=counts if counts is None else counts[among_all[kept]])
    return found


def read_get_another_label(sheet: Sheet, options: Options) -> Responses:
    spare = (sheet.read(index) for index in range(3, len(sheet.names)))
    if len(sheet.names) < 3 or any(map(cells.has_values, spare)):
        raise ValueError(
            f"{sheet.place(0)} should be annotator, item and label, separated by tabs, but its "
            f"number of cells is {len(sheet.names)}"
        )
    first = [cell for index in range(3) for cell in sheet.read(index)[:1].to_pylist()]
    if roles_named(first, options) == 3:
        raise ValueError(f"{sheet.place(0)} is a header, so pass --format long")
    return from_columns(sheet, sheet.read(1), sheet.read(0), sheet.read(2))


def _repeated_headers(
    sheet: Sheet, responses: Responses, item: pa.ChunkedArray, label_name: str, item_name: str
) -> np.ndarray:
    """Files that were joined end to end have a header in the middle."""
    codes, values = responses.label
    repeated = np.zeros(len(codes), dtype=bool)
    if label_name in values:
        repeated = np.isin(codes, np.flatnonzero(values == label_name))
        repeated &= cells.is_one_of(item, item_name.casefold(), f"\ufeff{item_name.casefold()}")
    if repeated.any():
        sheet.notes.append(f"skipped the header where it is repeated ({repeated.sum():,})")
    return repeated


def _rows_by_question(
    sheet: Sheet, table: LongTable, options: Options, label: str
) -> dict[str, np.ndarray]:
    """`--question` names questions, or else the column that tells them apart."""
    asked = options.question
    column = (
        table.question_column(is_wanted=asked is not None) if asked not in table.spare else None
    )
    if column is None and isinstance(asked, str) and sheet.find(asked) in table.spare:
        column, options = sheet.find(asked), replace(options, question=ALL)
    if column is None:
        if asked not in (None, ALL):
            raise ValueError("--question needs a column called question; --label chooses a column")
        return {label: np.ones(len(table.label.codes), dtype=bool)}
    codes, values = table.coded(column)
    if (unasked := (codes < 0) & (table.label.codes >= 0)).any():
        raise ValueError(f"{table.place(int(unasked.argmax()))} has no {column!r}; fill it in")
    code, names = cells.index_text(values).str.strip().factorize()
    codes, questions = recode(codes, code), names.tolist()
    try:
        chosen = choose_questions(sheet, questions, replace(options, label=None), questions)
    except ValueError as error:
        raise ValueError(f"going by the column {column!r}, {error}") from None
    return {name: codes == questions.index(name) for name in chosen}


def _column_per_question(
    sheet: Sheet, names: list[str], item: Any, annotator: Any, options: Options
) -> dict[str, Responses]:
    """A row per item and annotator, as a form saves it."""
    ids = long_columns([*names, None], item, annotator, [None], options.pooled)[:2]
    fields = [name for name in names if name and name not in as_list(ids[0]) + as_list(ids[1])]
    item, annotator = (n and cells.joined(list(map(sheet.column, as_list(n)))) for n in ids)
    likely = [name for name in answer_columns(sheet, fields, item) if not is_aside(name)]
    chosen = choose_questions(sheet, fields, options, likely or fields)
    return {name: from_columns(sheet, item, annotator, sheet.column(name)) for name in chosen}
