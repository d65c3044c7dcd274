"""Prodigy: one answer per line, to a yes/no question about a label or to a choice of options."""

from collections.abc import Iterator
from typing import Any

from blindspot_pp.labels.checks.spellings import text
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import Response, choose_question, from_records
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet

_CHOICE = "accept"  # the field that holds the chosen options, which also names that question
_UNNAMED = "(unnamed)"
_FIELDS = (
    "_input_hash", "_annotator_id", "_session_id", "_timestamp", "answer", "label", "options",
    "accept", "spans", "meta",
)  # fmt: skip


def proves(sheet: Sheet) -> bool:
    return "_input_hash" in sheet.names and "answer" in sheet.names


def read(sheet: Sheet, options: Options) -> Responses:
    fields, named_by = several(options.item), several(options.annotator)
    records = sheet.records(*_FIELDS, *fields, *named_by)
    questions = list(dict.fromkeys(map(_question, records)))
    wanted = options.question or options.label
    # Yes/no answers about different labels are different items, but options are other classes.
    if wanted or _CHOICE in questions:
        questions = [choose_question(questions, options)]
    named_by = named_by or ["_annotator_id", "_session_id"]
    anyone_named = any(record.get(key) for record in records for key in named_by)

    def responses_in(row: int, record: dict[str, Any]) -> Iterator[Response]:
        question, answer = _question(record), text(record["answer"]).strip().casefold()
        if question not in questions:
            return
        if answer not in ("accept", "reject", "ignore"):
            raise ValueError(f"its answer is {answer!r}, not accept, reject or ignore")
        if not question and record.get("spans") and not fields:
            raise ValueError("it marks spans; to judge them as they are, pass --item _task_hash")
        ids = [_field(record, name) for name in fields or ["_input_hash"]]
        item = cells.one_id([*ids, question] if len(questions) > 1 else ids)
        who = next(filter(None, map(record.get, named_by)), _UNNAMED if anyone_named else None)
        label: Any = None
        why = None
        if answer == "ignore":
            why = "ignored"
        elif question != _CHOICE:
            label = answer  # here a rejection is the vote "no"
        elif answer == "reject":
            why = "rejected"
        else:
            chosen = record.get(_CHOICE) or []
            label = chosen if options.multi else cells.only_choice(chosen)
        key = None if who in (None, _UNNAMED) else record.get("_timestamp")
        yield Response(row, item, who, label, why, key and cells.one_id([who, key]))

    return from_records(sheet, responses_in, records)


def _question(record: dict[str, Any]) -> str:
    is_choice = record.get("options") is not None or record.get(_CHOICE) is not None
    return _CHOICE if is_choice else text(record.get("label"))


def _field(record: dict[str, Any], name: str) -> Any:
    return record["meta"][name.removeprefix("meta.")] if name.startswith("meta.") else record[name]
