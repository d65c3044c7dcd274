"""Appen's full report, formerly CrowdFlower's and Figure Eight's: one row per judgment."""

import re
from typing import Any

import numpy as np

from blindspot_pp.labels.columns import is_aside
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.exports.columns import forms_and_gold
from blindspot_pp.labels.files.gathering import answer_columns, choose_questions
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet

_BOOKKEEPING = re.compile(r"^(orig_)?_|_gold(_reason)?$")


def read(sheet: Sheet, options: Options) -> dict[str, Responses]:
    named = [sheet.require(name) for name in several(options.item)]
    unit = sheet.column("_unit_id")
    item = cells.joined(list(map(sheet.column, named))) if named else unit
    worker = sheet.column(*(several(options.annotator) or ["_worker_id"]))
    fields = [n for n in sheet.names if n and not _BOOKKEEPING.search(n) and n not in named]
    # The answers and the uploaded data stand side by side, but only a question has a gold column.
    varying = answer_columns(sheet, fields, unit)
    likely = [name for name in fields if name in varying or sheet.find(f"{name}_gold")]
    likely = [name for name in likely if not is_aside(name)] or likely or fields
    likely = [name for name in likely if cells.has_values(sheet.column(name))]

    def flag(name: str, default: bool) -> np.ndarray:
        if (column := sheet.optional(name)) is None:
            return np.full(len(unit), default)
        return cells.is_one_of(column, "true", "1")

    def responses(name: str) -> Responses:
        if (golden := sheet.optional(f"{name}_gold")) is not None:
            # Without --multi, several lines are alternatives, of which none is the one truth.
            golden = cells.mapped(golden, _lines if options.multi else _one_line)
        ids, label = (item, worker, sheet.optional("_id")), cells.mapped(sheet.column(name), _lines)
        left_out = {"from distrusted workers": flag("_tainted", False)}
        return forms_and_gold(sheet, ids, label, left_out, golden, flag("_golden", True))

    return {name: responses(name) for name in choose_questions(sheet, fields, options, likely)}


def _lines(cell: Any) -> Any:
    """Each ticked box has a line of its own."""
    return cells.only_choice(cell.strip().splitlines()) if isinstance(cell, str) else cell


def _one_line(cell: Any) -> Any:
    return None if isinstance(choice := _lines(cell), list) else choice
