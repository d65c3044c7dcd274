"""Tables with one row per label."""

import numpy as np
import pyarrow as pa

from blindspot_pp.labels.columns import plain_name, usual_column
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import choose_question, from_columns
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet, roles_named
from blindspot_pp.notices import listing

_OWN_OUTPUT = ["item", "label", "confidence"]
_REMEDIES = {
    "item": "",
    "label": ", or pass --format wide if each column is an annotator",
    "annotator": ", pass --pooled to treat all labels as one source, or --format wide",
}


def is_long(sheet: Sheet, options: Options) -> bool:
    if options.label is not None or len(several(options.annotator)) == 1:
        return True
    return any(usual_column([name], "label") for name in sheet.names)


def read_long(sheet: Sheet, options: Options) -> Responses:
    chosen = {
        role: [sheet.require(name) for name in several(getattr(options, role))]
        for role in _REMEDIES
    }
    named = [name for names in chosen.values() for name in names]
    if len(set(named)) < len(named):
        raise ValueError(f"item, annotator and label need different columns; got {listing(named)}")
    # An unnamed first column holds row numbers, and any other that is filled may be annotators.
    unused = [
        name
        for index, name in enumerate(sheet.names)
        if name not in named and (name or (index and cells.has_values(sheet.read(index))))
    ]
    question = next((name for name in unused if plain_name(name) == "question"), None)
    pooled = options.pooled or (sheet.names[:3] == _OWN_OUTPUT and "tie" in sheet.names)
    for role, remedy in _REMEDIES.items():
        if chosen[role] or (role == "annotator" and (pooled or unused in ([], [question]))):
            continue
        if (found := usual_column(unused, role)) is None:
            raise ValueError(
                f"no {role} column among {listing(sheet.names, 20)}; name it with --{role}{remedy}"
            )
        chosen[role].append(str(found))
        unused.remove(str(found))

    item, label, annotator = (
        cells.joined([sheet.column(name) for name in names]) if names else None
        for names in chosen.values()
    )
    responses = from_columns(sheet, item, annotator, label)
    kept = ~_repeated_headers(sheet, responses, item, chosen["label"][0], chosen["item"][0])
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
