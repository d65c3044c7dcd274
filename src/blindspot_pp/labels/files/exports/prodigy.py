"""Prodigy: one answer per line, to a yes/no question about a label or to a choice of options."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from blindspot_pp.labels.checks.spellings import text
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import (
    Response,
    each_record,
    from_records,
)
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet

_CHOICE = "accept"  # the field that holds the chosen options, which also names that question
_UNNAMED = "(unnamed)"
_MOST_QUESTIONS = 20  # more sets of options than this belong to their texts
_FIELDS = (
    "_input_hash", "_task_hash", "_annotator_id", "_session_id", "_timestamp", "_view_id", "answer",
    "label", "options", "accept", "spans", "meta",
)  # fmt: skip


def read(sheet: Sheet, options: Options) -> dict[str, Responses]:
    fields, named_by = several(options.item), several(options.annotator)
    records = sheet.records(*_FIELDS, *fields, *named_by)
    named_by = named_by or ["_annotator_id", "_session_id"]
    anyone_named = any(record.get(key) for record in records for key in named_by)

    def task_in(_: int, record: dict[str, Any]) -> Iterator[dict[str, Any]]:
        choices = record.get("options") or ()
        id = cells.one_id([_field(record, name) for name in fields or ["_input_hash"]])
        yield {
            "input": text(id) if isinstance(id, list | dict) else id,
            "is_choice": record.get("options") is not None or record.get(_CHOICE) is not None,
            "label": text(record.get("label")),
            "ids": "/".join(sorted(text(choice["id"]) for choice in choices)),
            "texts": "/".join(sorted(f"{c['id']}={c.get('text') or ''}" for c in choices)),
            "spans": "" if "_task_hash" in fields else _spans(record),
            "hash": text(record.get("_task_hash")),
        }

    tasks = pd.DataFrame(each_record(sheet, task_in, records), dtype=object)
    questions, parts = _questions_and_parts(tasks, options)
    inputs = tasks["input"].tolist()

    def responses_in(row: int, record: dict[str, Any]) -> Iterator[Response]:
        answer = text(record["answer"]).strip().casefold()
        if answer not in ("accept", "reject", "ignore"):
            raise ValueError(f"its answer is {answer!r}, not accept, reject or ignore")
        who = next(filter(None, map(record.get, named_by)), _UNNAMED if anyone_named else None)
        label: Any = answer  # to a yes/no question, a rejection is the vote "no"
        why = "ignored" if answer == "ignore" else None
        if record.get("options") is not None or record.get(_CHOICE) is not None:
            why = "rejected" if answer == "reject" else why
            chosen = record.get(_CHOICE) or []
            label = chosen if options.multi else cells.only_choice(chosen)
        key = None if who in (None, _UNNAMED) else record.get("_timestamp")
        item = cells.one_id([inputs[row], *filter(None, parts[row])])
        key = key and cells.one_id([key, record.get("_task_hash")])
        yield Response(row, item, who, {questions[row]: None if why else label}, why, key)

    return from_records(sheet, each_record(sheet, responses_in, records), options)


def _questions_and_parts(tasks: pd.DataFrame, options: Options) -> tuple[list[str], list[Any]]:
    """Per task, its question, and what sets its item apart from others about the same input.

    Yes/no answers about different labels or spans are different items, but other options are
    other classes, and so another question.
    """

    def differs(column: str, *within: str) -> pd.Series:
        return tasks.groupby([*within, "input"], sort=False)[column].transform("nunique") > 1

    is_choice = tasks["is_choice"].astype(bool)
    label = tasks["label"]
    by_label = bool(options.question or options.label) or is_choice.any()
    question = label if by_label else pd.Series("answer", tasks.index)
    tasks["question"] = question = question.mask(is_choice & (label == ""), _CHOICE)
    if differs("ids", "question").any() and tasks["ids"].nunique() <= _MOST_QUESTIONS:
        tasks["question"] = question.mask(is_choice, question + ": " + tasks["ids"])
    # Spans that annotators drew differ too, but not the hash of the task that they were given.
    has_spans = differs("spans", "question") & (differs("hash", "question") | (tasks["hash"] == ""))
    parts = zip(
        label.where(pd.Series(not by_label and label.nunique() > 1, tasks.index), ""),
        tasks["spans"].where(has_spans, ""),
        tasks["texts"].where(differs("texts", "question"), ""),
        strict=True,
    )
    return [name or "answer" for name in tasks["question"]], list(parts)


def _spans(record: dict[str, Any]) -> str:
    spans = record.get("spans") or ()
    is_drawn = "manual" in text(record.get("_view_id")) or not all(spans)
    if spans and is_drawn and not (record.get("label") or record.get("options")):
        raise ValueError("it marks spans; to judge them as they are, pass --item _task_hash")
    fields = "start", "end", "label", "points"
    return ", ".join(
        sorted(" ".join(text(s[f]) for f in fields if s.get(f) is not None) for s in spans)
    )


def _field(record: dict[str, Any], name: str) -> Any:
    return record["meta"][name.removeprefix("meta.")] if name.startswith("meta.") else record[name]
