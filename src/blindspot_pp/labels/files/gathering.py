"""Gathers `Responses` from the columns or the records of a sheet."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.columns import is_aside
from blindspot_pp.labels.encoding import Coded, is_fixed_by, own_order
from blindspot_pp.labels.files.cleaning.cells import code_cells, code_ids, column_of, tidy
from blindspot_pp.labels.files.options import ALL, Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet
from blindspot_pp.notices import listing
from blindspot_pp.progress import progress

_RECORDS_PER_STEP = 1000


class Response(NamedTuple):
    """What one annotator said about one item, in a nested export."""

    row: int
    item: Any
    annotator: Any
    answers: Mapping[str, Any]
    """The label, by question."""
    left_out: str | None = None
    key: Any = None
    content: Any = None
    model: Any = None
    stamps: Mapping[str, Any] = MappingProxyType({})


def from_columns(
    sheet: Sheet,
    item: pa.ChunkedArray,
    annotator: pa.ChunkedArray | None,
    label: pa.ChunkedArray,
    *,
    left_out: Mapping[str, np.ndarray] | None = None,
    key: pa.ChunkedArray | None = None,
    content: pa.ChunkedArray | None = None,
    rows: Sequence[int] | np.ndarray | None = None,
) -> Responses:
    """Code the columns. `rows` gives each answer's row in the sheet, if they do not line up."""
    with ThreadPoolExecutor(1) as pool:
        labels = pool.submit(code_labels, label, sheet)
        annotators = pool.submit(
            lambda: None if annotator is None else code_ids(annotator, sheet.kind)
        )
        items = code_ids(item, sheet.kind)
    reasons = None
    if left_out:
        codes = np.select(list(left_out.values()), range(len(left_out)), -1)
        reasons = Coded(codes, pd.Index(list(left_out)))
    place = sheet.place
    return Responses(
        items,
        annotators.result(),
        labels.result(),
        place if rows is None else lambda row: place(int(rows[row])),
        reasons,
        None if key is None else code_cells(key),
        content=None if content is None else code_cells(content),
        classes=declared_order([label]),
    )


def from_records(
    sheet: Sheet, found: list[Response], options: Options, *, is_form: bool = False
) -> dict[str, Responses]:
    """The responses to each question that is wanted.

    A form shows all its questions, so one that it does not mention was left empty. Elsewhere, it
    was not asked.
    """

    def gather(question: str) -> Responses:
        some = found if is_form else [one for one in found if question in one.answers]
        rows, item, who, answers, left_out, key, content, model, stamps = zip(*some, strict=True)
        reasons = np.array(left_out, dtype=object)
        responses = from_columns(
            sheet,
            column_of(item),
            column_of(who) if any(one is not None for one in who) else None,
            column_of([answer.get(question) for answer in answers]),
            left_out={why: reasons == why for why in dict.fromkeys(left_out) if why},
            key=column_of(key),
            content=column_of(content),
            rows=rows,
        )
        kinds = dict.fromkeys(chain.from_iterable(stamps))
        return replace(
            responses,
            model=code_cells(column_of(model)) if any(model) else None,
            stamps={kind: code_cells(column_of([s.get(kind) for s in stamps])) for kind in kinds},
            is_form=is_form,
        )

    asked = list(dict.fromkeys(chain.from_iterable(one.answers for one in found)))
    return {name: gather(name) for name in choose_questions(sheet, asked, options)}


def each_record(sheet: Sheet, read: Callable[[int, Any], Iterable[Any]], records: Any) -> list[Any]:
    """All that `read` finds in the records. A record of the wrong shape is named by its place."""
    found: list[Any] = []
    with progress("Reading", len(records)) as advance:
        for row, record in enumerate(records):
            try:
                found.extend(read(row, record))
            except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
                problem = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise ValueError(f"{sheet.place(row)} does not fit the format: {problem}") from None
            if row % _RECORDS_PER_STEP == 0:
                advance(_RECORDS_PER_STEP)
    return found


def code_labels(column: pa.ChunkedArray, sheet: Sheet) -> Coded:
    codes, values = code_cells(column)
    if sheet.kind == "text":
        values = pd.Index(tidy(pa.array(values, pa.string())).to_pandas())
    return Coded(codes, values)


def declared_order(columns: Sequence[pa.ChunkedArray]) -> list[Any] | None:
    """The classes that an ordered Categorical declares, in Parquet or in a frame."""
    order = own_order(c.to_pandas() for c in columns if getattr(c.type, "ordered", False))
    return None if order is None else order.tolist()


def choose_questions(
    sheet: Sheet,
    questions: Sequence[str],
    options: Options,
    likely: Sequence[str] | None = None,
    prefix: str = "",
) -> list[str]:
    """The questions that were asked for, with or without their prefix, or else the only likely one.

    By default, a question is likely unless it is named like a comment box.
    """
    wanted = [] if options.question == ALL else several(options.question or options.label)
    if wanted:
        return [_named(str(name), questions, prefix) for name in wanted]
    if likely is None:
        likely = [name for name in questions if not is_aside(name)] or questions
    if not likely:
        raise ValueError("there are no labels: no question with a class for an answer was found")
    if len(likely) > 1 and options.question != ALL:
        raise ValueError(
            f"it answers several questions ({listing(likely, 20)}), and each is aggregated by "
            f"itself; choose one with --question, or pass --question {ALL}"
        )
    if others := [name for name in questions if name not in likely]:
        read = "question" + "s" * (len(likely) > 1)
        sheet.notes.append(f"read the {read} {listing(likely)}, not {listing(others)}")
    return list(likely)


def answer_columns(sheet: Sheet, fields: Sequence[str], item: pa.ChunkedArray) -> list[str]:
    """The columns on which annotators differ. An item's own data is the same for everyone."""
    items = code_cells(item).codes
    return [name for name in fields if not is_fixed_by(items, code_cells(sheet.column(name)).codes)]


def _named(wanted: str, questions: Sequence[str], prefix: str) -> str:
    names = {question.casefold(): question for question in questions}
    for name in wanted, wanted.casefold().removeprefix(prefix.casefold()):
        if name in questions or name.casefold() in names:
            return name if name in questions else names[name.casefold()]
    raise ValueError(f"no question is called {wanted!r}; it has {listing(questions, 20)}")
