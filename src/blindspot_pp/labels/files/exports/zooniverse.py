"""Zooniverse's classification export: one row per classification, with its tasks as JSON."""

import json
from collections.abc import Iterator
from typing import Any

from blindspot_pp.labels.checks.spellings import folded, text
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import (
    Response,
    each_record,
    from_records,
)
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import GOLD, Responses
from blindspot_pp.labels.files.sheet import Sheet

_FIELDS = ("classification_id", "user_name", "workflow_id", "gold_standard", "annotations")


def read(sheet: Sheet, options: Options) -> dict[str, Responses]:
    fields = several(options.item)
    (who,) = several(options.annotator)[:1] or ["user_name"]
    records = sheet.records(*_FIELDS, "subject_ids", who, *["subject_data"] * bool(fields))
    has_workflows = len({text(record.get("workflow_id")) for record in records} - {""}) > 1
    lengths = [len(text(record.get("subject_ids"))) for record in records]
    if (
        sheet.unended
        and sheet.names[-1] == "subject_ids"
        and lengths[-1] < min(lengths[:-1], default=0)
    ):
        raise ValueError(f"{sheet.place(len(records) - 1)} is cut short within its subject's id")

    def responses_in(row: int, record: dict[str, Any]) -> Iterator[Response]:
        if not any(record.values()):
            return
        item = record["subject_ids"]
        if fields:
            subjects = _parsed(record["subject_data"]).values()
            item = cells.one_id([subject[name] for subject in subjects for name in fields])
        workflow = f"{text(record['workflow_id'])} " if has_workflows else ""  # each has its own T0
        answers = {workflow + task: value for task, value in _tasks(record["annotations"])}
        why = GOLD if folded(record.get("gold_standard")) == "true" else None
        yield Response(row, item, record[who], answers, why, record["classification_id"])

    return from_records(sheet, each_record(sheet, responses_in, records), options)


def _tasks(annotations: Any) -> Iterator[tuple[str, Any]]:
    """The tasks that ask for a choice. A combo task holds others, and a drawing holds marks."""
    for annotation in _parsed(annotations):
        value = annotation.get("value")
        if isinstance(value, list) and any(isinstance(part, dict) for part in value):
            yield from _tasks([part for part in value if "task" in part])
        elif value != [] and not isinstance(value, dict):
            yield annotation["task"], cells.only_choice(value)


def _parsed(cell: Any) -> Any:
    return json.loads(cell) if isinstance(cell, str) else cell
