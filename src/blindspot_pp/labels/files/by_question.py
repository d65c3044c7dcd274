"""Splits a file of known answers, such as gold or an audit, among the questions that it names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from blindspot_pp.labels.checks.spellings import folded
from blindspot_pp.labels.columns import QUESTION_NAMES, is_truth, plain_name
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.containers.sources import File, Source, opened, read_sheet
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.sheet import Shape, Sheet
from blindspot_pp.notices import listing, warn


def split_by_question(
    source: Source, questions: Sequence[str], is_every: bool
) -> dict[str, Source]:
    """For each question that the file answers, its part, which any reader of files takes.

    The file has a column of questions, or a column of answers for each. `is_every` says that the
    labels have no other questions.
    """
    with opened(source) as file:
        sheet = read_sheet(file, Options(), Shape())
        parts = _by_row(sheet, questions, is_every) or _by_column(sheet, questions)
        if parts is None and len(questions) > 1:
            raise ValueError(
                f"it must say which question each answer is to ({listing(questions)}); give it a "
                "column called question"
            )
        if parts is None:
            return {questions[0]: file}
        # A question whose answers are all still empty has none.
        filled = {name: part for name, part in parts.items() if _has_answers(part)} or parts
        return {name: File(file.name, part) for name, part in filled.items()}


def _by_row(sheet: Sheet, questions: Sequence[str], is_every: bool) -> dict[str, Sheet] | None:
    for column in (name for name in sheet.names if plain_name(name) in QUESTION_NAMES):
        codes, values = cells.code_cells(sheet.column(column))
        forms = np.array([*map(folded, values.tolist()), ""])
        rows = {name: np.flatnonzero(forms[codes] == folded(name)) for name in questions}
        if not any(map(len, rows.values())):
            continue  # it holds the items' ids or text
        unknown = ~np.isin(forms[:-1], list(map(folded, questions)))
        if is_every and unknown.any():
            warn(f"left out the known answers to {listing(values[unknown])}, which the labels lack")
        names = [name for name in sheet.names if name != column]
        return {name: _part(sheet, names, some) for name, some in rows.items() if len(some)}
    return None


def _by_column(sheet: Sheet, questions: Sequence[str]) -> dict[str, Sheet] | None:
    own = {name: column for name in questions if (column := sheet.find(name))}
    if not own or any(map(is_truth, sheet.names)) or len(sheet.names) < 2:
        return None
    rest, rows = (
        [name for name in sheet.names if name not in own.values()],
        np.arange(len(sheet.read(0))),
    )
    return {
        name: replace(_part(sheet, [*rest, column], rows), names=[*rest, "truth"])
        for name, column in own.items()
    }


def _part(sheet: Sheet, names: list[str], rows: np.ndarray) -> Sheet:
    return Sheet(
        names,
        lambda index: sheet.read(sheet.names.index(names[index])).take(rows),
        lambda row: sheet.place(int(rows[row])),
        sheet.kind,
    )


def _has_answers(sheet: Sheet) -> bool:
    return all(cells.has_values(sheet.column(name)) for name in filter(is_truth, sheet.names))
