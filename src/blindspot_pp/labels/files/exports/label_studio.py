"""Label Studio: JSON with nested annotations, and JSON-MIN or CSV with one per record."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from blindspot_pp.labels.checks.spellings import text
from blindspot_pp.labels.columns import usual_column
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import (
    Response,
    choose_question,
    each_record,
    from_columns,
    from_records,
)
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import GOLD, Responses
from blindspot_pp.labels.files.sheet import Sheet

_NESTED = ("annotations", "completions")
_CLASS_KEYS = ("choices", "rating", "taxonomy", "selected")
_BOOKKEEPING = (
    "id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement",
    "history", "",
)  # fmt: skip


def proves(sheet: Sheet) -> bool:
    if _is_nested(sheet):
        return "data" in sheet.names or "id" in sheet.names
    has_ids = all(sheet.find(name) for name in ("id", "annotator", "annotation_id"))
    return has_ids and sheet.find("item", "item_id", "task_id") is None


def read(sheet: Sheet, options: Options) -> Responses:
    return _read_tasks(sheet, options) if _is_nested(sheet) else _read_flat(sheet, options)


def _is_nested(sheet: Sheet) -> bool:
    return sheet.kind == "typed" and any(name in sheet.names for name in _NESTED)


def _read_tasks(sheet: Sheet, options: Options) -> Responses:
    def questions_in(_: int, task: dict[str, Any]) -> Iterator[str]:
        for annotation in _annotations(task):
            for result in annotation.get("result") or ():
                if any(key in (result.get("value") or ()) for key in _CLASS_KEYS):
                    yield text(result["from_name"])

    def responses_in(row: int, task: dict[str, Any]) -> Iterator[Response]:
        data = task.get("data") or {}
        item = cells.one_id([task["id"] if name == "id" else data[name] for name in fields])
        content = json.dumps(data, sort_keys=True, default=str) if data and not options.item else ""
        if not _annotations(task):
            yield Response(row, item, None, None, content=content)
        for annotation in _annotations(task):
            who = annotation.get("completed_by")
            if isinstance(who, dict):
                who = who.get("email") or who["id"]
            values = [
                r["value"] for r in annotation.get("result") or () if r.get("from_name") == question
            ]
            if len(values) > 1:
                raise ValueError(f"{question!r} is answered for several regions of one task")
            skipped = annotation.get("was_cancelled") or annotation.get("skipped")
            why = "skipped" if skipped else GOLD if annotation.get("ground_truth") else None
            label = _choice(values[0]) if values else None
            yield Response(row, item, who, label, why, annotation.get("id"), content)

    tasks = sheet.records("id", "data", *_NESTED)
    fields = [name.removeprefix("data.") for name in several(options.item)] or ["id"]
    question = choose_question(
        list(dict.fromkeys(each_record(sheet, questions_in, tasks))), options
    )
    return from_records(sheet, responses_in, tasks)


def _annotations(task: dict[str, Any]) -> Any:
    return task.get("annotations") or task.get("completions") or ()


def _choice(value: Any) -> Any:
    """The class in a result's value, or a list if it holds several."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]
    if not isinstance(value, dict):
        return value
    key = next((key for key in _CLASS_KEYS if key in value), None)
    chosen = value if key is None else value[key]
    if key == "taxonomy":
        chosen = [" > ".join(path) for path in chosen]
    return cells.only_choice(chosen)


def _read_flat(sheet: Sheet, options: Options) -> Responses:
    named = [sheet.require(name) for name in several(options.item)]
    ours = {sheet.find(name) for name in _BOOKKEEPING}
    fields = [name for name in sheet.names if name not in ours and name not in named]
    task = sheet.column("id")
    # Data and answers are told apart by nothing but that a task's data is the same for everyone.
    varying = [name for name in fields if _varies_within(task, sheet.column(name))]
    likely = varying or [name for name in fields if usual_column([name], "label")] or fields
    asked = options.question or options.label
    question = choose_question(fields if asked else likely, options)
    if not asked:
        sheet.notes.append(f"read the question {question!r}; --question names another")
    data = [sheet.column(name) for name in sorted(fields) if name not in (question, *varying)]
    return from_columns(
        sheet,
        cells.joined([sheet.column(name) for name in named]) if named else task,
        sheet.column("annotator"),
        _unwrapped(sheet.column(question)),
        key=sheet.optional("annotation_id"),
        content=cells.joined(data) if data and not named else None,
    )


def _varies_within(task: pa.ChunkedArray, column: pa.ChunkedArray) -> bool:
    return not cells.is_fixed_by(cells.code_cells(task).codes, cells.code_cells(column).codes)


def _unwrapped(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Anything but one choice is written as the JSON of its result."""
    codes, values = cells.code_cells(column)

    def unwrap(cell: Any) -> Any:
        try:
            return _choice(json.loads(cell)) if cell.startswith(('{"', '[{"')) else cell
        except (ValueError, TypeError, AttributeError, RecursionError):
            return cell

    labels = cells.column_of([unwrap(cell) for cell in values.tolist()] + [None])
    return labels.take(np.where(codes < 0, len(values), codes))
