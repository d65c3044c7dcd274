"""Amazon Mechanical Turk batch results: one row per assignment."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from blindspot_pp.labels.checks.spellings import folded, unticked
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.exports.columns import choose_answered, prefixed
from blindspot_pp.labels.files.gathering import each_record, from_columns
from blindspot_pp.labels.files.options import ALL, Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet

Columns = dict[str, pa.ChunkedArray]

_MOST_SKIPPED = 0.2  # of the forms, in which no radio button is pressed


def read(sheet: Sheet, options: Options) -> dict[str, Responses]:
    inputs = prefixed(sheet, "Input.")
    questions = _chosen_answers(sheet, inputs, options)
    return {name: _responses(sheet, inputs, slots, options) for name, slots in questions.items()}


def _responses(
    sheet: Sheet, inputs: dict[str, str], answers: Columns, options: Options
) -> Responses:
    item = cells.stacked([_item(sheet, inputs, slot, options) for slot in answers])
    content = None
    left_out = {}

    def per_slot(column: pa.ChunkedArray | None) -> Any:
        return None if column is None else cells.stacked([column] * len(answers))

    if (status := per_slot(sheet.optional("AssignmentStatus"))) is not None:
        left_out["rejected"] = cells.is_one_of(status, "rejected")
    if len(answers) > 1:
        sheet.notes.append(f"each HIT holds {len(answers)} items, paired by their numbers")
        shown = cells.stacked([_inputs(sheet, inputs, slot) for slot in answers])
        left_out["with no input"] = is_empty = cells.code_cells(shown).codes < 0
        item = pc.if_else(is_empty, None, item)  # the last HIT of a batch may not be full
    elif inputs and options.item is None:
        content = cells.joined([sheet.column(name) for name in sorted(inputs.values())])
    if (key := sheet.optional("AssignmentId")) is not None and len(answers) > 1:
        slots = (pa.chunked_array([pa.repeat(slot, len(key))]) for slot in answers)
        key = cells.stacked([cells.keyed(key, slot) for slot in slots])
    responses = from_columns(
        sheet,
        item,
        per_slot(sheet.column(*(several(options.annotator) or ["WorkerId"]))),
        cells.stacked(list(answers.values())),
        left_out=left_out,
        key=key,
        content=content,
        rows=np.tile(np.arange(len(item) // len(answers)), len(answers)),
    )
    return replace(responses, is_form=True)


def _chosen_answers(sheet: Sheet, inputs: dict[str, str], options: Options) -> dict[str, Columns]:
    """The answers to each question, by slot: an item's number in its HIT, or "" for a whole HIT."""
    asked = [
        re.sub(r"(?i)^answer\.|\.label$", "", q) for q in several(options.question or options.label)
    ]
    wanted = set(map(str.casefold, asked))
    fields = _answer_fields(sheet, wanted, options.multi)
    slots = _slots(fields, inputs)
    in_slots = {name for names in slots.values() for name in names.values()}
    questions = {stem: {n: fields[name] for n, name in by.items()} for stem, by in slots.items()}
    for name, column in fields.items():
        if name not in in_slots or name.casefold() in wanted:
            questions[name] = {"": column}
    columns = {name: list(by_slot.values()) for name, by_slot in questions.items()}
    if asked and options.question != ALL:
        options = replace(options, question=asked)
    return {name: questions[name] for name in choose_answered(sheet, columns, options, "")}


def _item(sheet: Sheet, inputs: dict[str, str], slot: str, options: Options) -> pa.ChunkedArray:
    if options.item is None:
        return _inputs(sheet, inputs, slot, "") if slot else sheet.column("HITId")
    spellings = list(product(("", "Input."), (slot, f"_{slot}", "")))
    return cells.joined(
        [sheet.column(*(a + name + b for a, b in spellings)) for name in several(options.item)]
    )


def _inputs(sheet: Sheet, inputs: dict[str, str], *slots: str) -> pa.ChunkedArray:
    """The inputs of these slots together. Those with no number are shown with every item."""
    names = sorted((name for name in inputs if _split(name)[1] in slots), key=_split)
    return cells.joined([sheet.column(inputs[name]) for name in names])


def _answer_fields(sheet: Sheet, wanted: set[str], multi: bool) -> Columns:
    """Each field of the form, however the form reported it."""
    fields = {name: sheet.column(column) for name, column in prefixed(sheet, "Answer.").items()}
    if (packed := fields.pop("taskAnswers", None)) is not None:
        forms = each_record(sheet, _unpacked, packed.to_pylist())
        names = dict.fromkeys(name for form in forms for name in form)
        fields |= {name: cells.column_of([form.get(name) for form in forms]) for name in names}
    found: Columns = {}
    groups: dict[str, Columns] = defaultdict(dict)
    for name, column in fields.items():
        column = cells.as_text(column)
        group, _, choice = name.partition(".")
        if choice.casefold() not in ("", "label") and _is_button(column):
            groups[group][choice] = column
        else:
            found[re.sub(r"(?i)\.(labels?|on)$", "", name)] = _tidied(column)
    lone = {name: next(iter(group.items())) for name, group in groups.items() if len(group) == 1}
    unasked = {name: button for name, button in lone.items() if name.casefold() not in wanted}
    for radios in _radio_sets({name: column for name, (_, column) in unasked.items()}):
        choices, columns = zip(*(lone.pop(name) for name in radios), strict=True)
        classes = choices if len(set(choices)) == len(choices) else radios
        groups["/".join(radios)] = dict(zip(classes, columns, strict=True))
    found |= {name: _pressed(group, multi) for name, group in groups.items() if len(group) > 1}
    return found | {name: _ticked(*button) for name, button in lone.items()}


def _radio_sets(buttons: Columns) -> Iterator[list[str]]:
    """Radio buttons that each have a name of their own: never two at once, and seldom none."""
    left = {name: cells.is_one_of(column, "true") for name, column in buttons.items()}
    while left:
        names: list[str] = []
        is_answered: Any = False
        for name, is_pressed in left.items():
            if not (is_answered & is_pressed).any():
                names.append(name)
                is_answered = is_answered | is_pressed
        is_shown = np.any([cells.code_cells(buttons[name]).codes >= 0 for name in names], axis=0)
        is_set = len(names) > 1 and is_answered[is_shown].mean() >= 1 - _MOST_SKIPPED
        if is_set:
            yield names
        for name in names if is_set else names[:1]:
            del left[name]


def _ticked(choice: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A box by itself says its value or the opposite."""
    if choice.casefold() == "on":
        return column
    return cells.mapped(column, lambda cell: choice if folded(cell) == "true" else unticked(choice))


def _unpacked(_: int, cell: str) -> Iterator[dict[str, Any]]:
    form: dict[str, Any] = {}
    for name, value in (json.loads(cell)[0] if cell else {}).items():
        is_group = isinstance(value, dict)
        form |= {f"{name}.{key}": v for key, v in value.items()} if is_group else {name: value}
    yield form


def _is_button(column: pa.ChunkedArray) -> bool:
    values = {value.strip().casefold() for value in pc.unique(column).to_pylist()}
    return bool(values - {""}) and values <= {"true", "false", ""}


def _pressed(buttons: Columns, multi: bool) -> pa.ChunkedArray:
    """Radio buttons and check boxes have a column each, true where pressed."""
    pressed = zip(*(cells.is_one_of(column, "true") for column in buttons.values()), strict=True)
    chosen = [[name for name, on in zip(buttons, row, strict=True) if on] for row in pressed]
    is_shown = np.any([cells.code_cells(column).codes >= 0 for column in buttons.values()], axis=0)
    is_empty = np.array([not names for names in chosen])
    # Where many press none, these are check boxes, and none is an answer.
    has_boxes = multi or is_empty[is_shown].mean() > _MOST_SKIPPED
    is_none = is_empty & is_shown & has_boxes
    labels = (
        names if none else cells.only_choice(names)
        for names, none in zip(chosen, is_none, strict=True)
    )
    return cells.column_of(list(labels))


def _tidied(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(column, "{}"), "", column)  # how MTurk writes an empty field


def _slots(fields: Columns, inputs: dict[str, str]) -> dict[str, dict[str, str]]:
    """For each question that a HIT asks of several numbered inputs, its field for each number."""
    numbered: dict[str, dict[str, str]] = defaultdict(dict)
    for name in fields:
        stem, number = _split(name)
        if number:
            numbered[stem or "answer"][number] = name
    numbers = {_split(name)[1] for name in inputs} - {""}
    return {
        stem: names
        for stem, names in numbered.items()
        if len(names) > 1 and set(names) == numbers and stem not in fields
    }


def _split(name: str) -> tuple[str, str]:
    stem = name.rstrip("0123456789")
    return stem.rstrip("_- "), name[len(stem) :]
