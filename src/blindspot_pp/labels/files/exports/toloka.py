"""Toloka assignments: one row per task and worker."""

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.exports.columns import choose_answered, forms_and_gold, prefixed
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet


def read(sheet: Sheet, options: Options) -> dict[str, Responses]:
    outputs = {name: [sheet.column(column)] for name, column in prefixed(sheet, "OUTPUT:").items()}
    questions = choose_answered(sheet, outputs, options, "OUTPUT:")
    inputs = several(options.item) or sorted(prefixed(sheet, "INPUT:").values()) or ["INPUT:"]
    item = cells.joined([sheet.column(name, f"INPUT:{name}") for name in inputs])
    worker = None
    if not options.pooled:
        worker = sheet.column(*(several(options.annotator) or ["ASSIGNMENT:worker_id"]))
    left_out = {}
    if (status := sheet.optional("ASSIGNMENT:status")) is not None:
        left_out = {why: cells.is_one_of(status, why) for why in ("rejected", "skipped", "expired")}
    is_training = np.zeros(len(item), dtype=bool)
    if (hint := sheet.optional("HINT:text")) is not None:
        left_out["from training tasks"] = is_training = cells.code_cells(hint).codes >= 0
    ids = item, worker, _key(sheet, item)
    return {
        name: forms_and_gold(
            sheet, ids, outputs[name][0], left_out, sheet.optional(f"GOLDEN:{name}"), ~is_training
        )
        for name in questions
    }


def _key(sheet: Sheet, item: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """An assignment is a page of tasks, which may show an item twice."""
    if (page := sheet.optional("ASSIGNMENT:assignment_id")) is None:
        return None
    if (task := sheet.optional("ASSIGNMENT:task_id")) is None:
        codes = [cells.code_cells(column).codes for column in (page, item)]
        task = pa.chunked_array([pd.Series(codes[0]).groupby(codes).cumcount().to_numpy()])
    return cells.keyed(page, task)
