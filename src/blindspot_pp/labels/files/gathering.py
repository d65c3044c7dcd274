"""Gathers `Responses` from the columns or the records of a sheet."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.encoding import Coded
from blindspot_pp.labels.files.cleaning.cells import code_cells, code_ids, column_of, tidy
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet
from blindspot_pp.notices import listing
from blindspot_pp.progress import progress

_RECORDS_PER_STEP = 1000


class Response(NamedTuple):
    """One answer from a nested export."""

    row: int
    item: Any
    annotator: Any
    label: Any
    left_out: str | None = None
    key: Any = None
    content: Any = None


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
        None if content is None else code_cells(content),
    )


def from_records(
    sheet: Sheet, responses_in: Callable[[int, Any], Iterable[Response]], records: Any
) -> Responses:
    """Gather the answers in each record of a nested export."""
    found = each_record(sheet, responses_in, records)
    if not found:
        raise ValueError("there are no labels: no record has an answer")
    rows, item, annotator, label, left_out, key, content = zip(*found, strict=True)
    reasons = np.array(left_out, dtype=object)
    return from_columns(
        sheet,
        column_of(item),
        column_of(annotator) if any(who is not None for who in annotator) else None,
        column_of(label),
        left_out={why: reasons == why for why in dict.fromkeys(left_out) if why},
        key=column_of(key),
        content=column_of(content),
        rows=rows,
    )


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


def choose_question(questions: Sequence[str], options: Options, prefix: str = "") -> str:
    """The question that was asked for, with or without its prefix, or else the only one."""
    wanted = options.question or options.label
    if wanted is None and len(questions) == 1:
        return questions[0]
    if not questions:
        raise ValueError("there are no labels: no question with a class for an answer was found")
    if wanted is None:
        raise ValueError(
            f"it answers several questions ({listing(questions, 20)}), and each is aggregated by "
            "itself; choose one with --question"
        )
    names = {question.casefold(): question for question in questions}
    for name in wanted, wanted.casefold().removeprefix(prefix.casefold()):
        if name in questions or name.casefold() in names:
            return name if name in questions else names[name.casefold()]
    raise ValueError(f"no question is called {wanted!r}; it has {listing(questions, 20)}")
