"""What the platforms that export one column per question have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import choose_question
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.sheet import Sheet, is_aside
from blindspot_pp.notices import listing


def prefixed(sheet: Sheet, prefix: str) -> dict[str, str]:
    """The columns that start with `prefix`, by the rest of their names."""
    start = prefix.casefold()
    return {name[len(prefix) :]: name for name in sheet.names if name.casefold().startswith(start)}


def choose_answered(
    sheet: Sheet,
    questions: Mapping[str, Sequence[pa.ChunkedArray]],
    options: Options,
    prefix: str,
    suffix: str = "",
) -> str:
    """The question asked for, or else the only one that has answers and is no comment box."""
    if (asked := options.question or options.label) is not None:
        asked = asked.removesuffix(suffix)
        return choose_question(list(questions), replace(options, question=asked), prefix)
    answered = [name for name, columns in questions.items() if any(map(cells.has_values, columns))]
    chosen = choose_question([name for name in answered if not is_aside(name)] or answered, options)
    if others := [name for name in answered if name != chosen]:
        sheet.notes.append(f"read the question {chosen!r}, not {listing(others)}")
    return chosen
