"""Argilla 2 records, nested or flattened."""

from collections.abc import Iterator
from typing import Any

from blindspot_pp.labels.checks.spellings import folded
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import Response, choose_question, each_record, from_records
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet

_USERS = ".responses.users"


def proves(sheet: Sheet) -> bool:
    nested = "responses" in sheet.names and "id" in sheet.names
    return sheet.kind == "typed" and (nested or any(n.endswith(_USERS) for n in sheet.names))


def read(sheet: Sheet, options: Options) -> Responses:
    fields = several(options.item) or ["id"]
    answer_fields = [name for name in sheet.names if "responses" in name]
    records = sheet.records("id", "fields", "metadata", *fields, *answer_fields)
    flat = [name.removesuffix(_USERS) for name in sheet.names if name.endswith(_USERS)]
    nested = each_record(sheet, lambda _, record: (record.get("responses") or {}).keys(), records)
    question = choose_question(list(dict.fromkeys(flat + nested)), options)

    def responses_in(row: int, record: dict[str, Any]) -> Iterator[Response]:
        values = {**(record.get("metadata") or {}), **(record.get("fields") or {}), **record}
        item = cells.one_id([values[name] for name in fields])
        responses = _responses(record, question)
        if not responses:
            yield Response(row, item, None, None)
        for value, user, status in responses:
            why = None if status in (None, "submitted") else folded(status)
            if why not in (None, "submitted", "draft", "discarded"):
                raise ValueError(f"a status is {status!r}, not submitted, draft or discarded")
            label = value if options.multi else cells.only_choice(value)
            key = cells.one_id([record.get("id"), user])  # a user responds once to a record
            yield Response(row, item, user, label, None if why == "submitted" else why, key)

    if question not in flat:
        sheet.notes.append("nested records may hold drafts; a flattened export marks them")
    return from_records(sheet, responses_in, records)


def _responses(record: dict[str, Any], question: str) -> list[tuple[Any, Any, Any]]:
    """The value, user and status of each response."""
    if (values := record.get(f"{question}.responses")) is not None:
        statuses = record.get(f"{question}.responses.status") or [None] * len(values)
        return list(zip(values, record[question + _USERS], statuses, strict=True))
    nested = (record.get("responses") or {}).get(question) or ()
    return [(response["value"], response["user_id"], response.get("status")) for response in nested]
