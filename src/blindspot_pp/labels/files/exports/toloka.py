"""Toloka assignments: one row per task and worker."""

import numpy as np

from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.exports.columns import choose_answered, prefixed
from blindspot_pp.labels.files.gathering import from_columns
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import GOLD, Responses
from blindspot_pp.labels.files.sheet import Sheet


def proves(sheet: Sheet) -> bool:
    return bool(prefixed(sheet, "INPUT:") and prefixed(sheet, "OUTPUT:"))


def read(sheet: Sheet, options: Options) -> Responses:
    outputs = {name: [sheet.column(column)] for name, column in prefixed(sheet, "OUTPUT:").items()}
    question = choose_answered(sheet, outputs, options, "OUTPUT:")
    inputs = several(options.item) or sorted(prefixed(sheet, "INPUT:").values()) or ["INPUT:"]
    item = cells.joined([sheet.column(name, f"INPUT:{name}") for name in inputs])
    worker = None
    if not options.pooled:
        worker = sheet.column(*(several(options.annotator) or ["ASSIGNMENT:worker_id"]))
    label, key = outputs[question][0], sheet.optional("ASSIGNMENT:assignment_id")
    left_out = {}
    if (status := sheet.optional("ASSIGNMENT:status")) is not None:
        left_out = {why: cells.is_one_of(status, why) for why in ("rejected", "skipped", "expired")}
    if (hint := sheet.optional("HINT:text")) is not None:
        left_out["from training tasks"] = cells.code_cells(hint).codes >= 0

    rows = np.arange(len(item))
    if (golden := sheet.optional(f"GOLDEN:{question}")) is not None:
        # A control task's known answer becomes one more row.
        known = cells.code_cells(golden).codes >= 0
        known &= ~left_out.get("from training tasks", np.zeros_like(known))
        label = cells.stacked([label, golden.filter(known)])
        is_gold = np.arange(len(label)) >= len(rows)
        rows = np.append(rows, rows[known])
        item, worker, key = (c if c is None else c.take(rows) for c in (item, worker, key))
        left_out = {GOLD: is_gold} | {why: flags[rows] for why, flags in left_out.items()}
    return from_columns(sheet, item, worker, label, left_out=left_out, key=key, rows=rows)
