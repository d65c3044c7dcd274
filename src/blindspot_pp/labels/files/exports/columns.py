"""What the platforms that export one column per question have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from blindspot_pp.labels.columns import is_aside
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import choose_questions, from_columns
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.responses import GOLD, Responses
from blindspot_pp.labels.files.sheet import Sheet


def prefixed(sheet: Sheet, prefix: str) -> dict[str, str]:
    """The columns that start with `prefix`, by the rest of their names."""
    start = prefix.casefold()
    return {name[len(prefix) :]: name for name in sheet.names if name.casefold().startswith(start)}


def choose_answered(
    sheet: Sheet, questions: Mapping[str, Sequence[pa.ChunkedArray]], options: Options, prefix: str
) -> list[str]:
    """The questions asked for, or else those that have answers and are no comment box."""
    answered = [name for name, columns in questions.items() if any(map(cells.has_values, columns))]
    likely = [name for name in answered if not is_aside(name)] or answered
    return choose_questions(sheet, list(questions), options, likely, prefix)


def forms_and_gold(
    sheet: Sheet,
    ids: tuple[pa.ChunkedArray, pa.ChunkedArray | None, pa.ChunkedArray | None],
    label: pa.ChunkedArray,
    left_out: Mapping[str, np.ndarray],
    golden: pa.ChunkedArray | None,
    is_test: np.ndarray,
) -> Responses:
    """`ids` are the item, worker and key. A test row's known answer becomes one more row."""
    rows = np.arange(len(label))
    if golden is not None:
        known = (cells.code_cells(golden).codes >= 0) & is_test
        label = cells.stacked([label, golden.filter(known)])
        is_gold = np.arange(len(label)) >= len(rows)
        rows = np.append(rows, rows[known])
        left_out = {GOLD: is_gold} | {why: flags[rows] for why, flags in left_out.items()}
    item, worker, key = (column if column is None else column.take(rows) for column in ids)
    responses = from_columns(sheet, item, worker, label, left_out=left_out, key=key, rows=rows)
    return replace(responses, is_form=True)
