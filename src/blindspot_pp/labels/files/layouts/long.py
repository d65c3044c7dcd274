"""Tables with one row per label."""

import numpy as np
import pyarrow as pa

from blindspot_pp.labels.columns import as_list, long_columns, plain_name, usual_column
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import choose_question, from_columns
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet, roles_named

_OWN_OUTPUT = ["item", "label", "confidence"]


def is_long(sheet: Sheet, options: Options) -> bool:
    if options.label is not None or len(several(options.annotator)) == 1:
        return True
    return any(usual_column([name], "label") for name in sheet.names)


def read_long(sheet: Sheet, options: Options) -> Responses:
    # An unnamed first column holds row numbers, and any other that is filled may be annotators.
    names = [n for i, n in enumerate(sheet.names) if n or (i and cells.has_values(sheet.read(i)))]
    item, annotator, label = [
        [sheet.require(name) for name in several(given)] or None
        for given in (options.item, options.annotator, options.label)
    ]
    pooled = options.pooled or (sheet.names[:3] == _OWN_OUTPUT and "tie" in sheet.names)
    chosen = list(map(as_list, long_columns(names, item, annotator, label, pooled)))
    item, annotator, label = (
        cells.joined([sheet.column(name) for name in some]) if some else None for some in chosen
    )
    unused = [name for name in names if not any(name in some for some in chosen)]
    question = next((name for name in unused if plain_name(name) == "question"), None)
    responses = from_columns(sheet, item, annotator, label)
    kept = ~_repeated_headers(sheet, responses, item, chosen[2][0], chosen[0][0])
    if question in unused:
        kept &= _asked(sheet.column(question), responses, kept, options)
    elif options.question is not None:
        raise ValueError("--question needs a column called question; --label chooses a column")
    if kept.all():
        return responses
    item, annotator, label = (c if c is None else c.filter(kept) for c in (item, annotator, label))
    return from_columns(sheet, item, annotator, label, rows=np.flatnonzero(kept))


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


def _asked(
    column: pa.ChunkedArray, responses: Responses, kept: np.ndarray, options: Options
) -> np.ndarray:
    """The rows of the chosen question. A column that is only each item's text chooses nothing."""
    codes, questions = cells.code_cells(column)
    asked = kept & (codes >= 0)
    item, question = responses.item.codes[asked], codes[asked]
    if options.question is None and cells.is_fixed_by(item, question):
        return kept
    names = [name.strip() for name in cells.index_text(questions)]
    used = list(dict.fromkeys(names[code] for code in np.unique(question)))
    chosen = choose_question(used, Options(question=options.question))
    return np.array([name == chosen for name in names] + [False])[codes]
