"""`read_labels`: from files to `Labels`, with an account of what was done on the way."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.files.cleaning import combining
from blindspot_pp.labels.files.cleaning.counting import count_votes
from blindspot_pp.labels.files.containers.sources import Source, opened
from blindspot_pp.labels.files.formats import read_responses
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing


@dataclass(frozen=True)
class Reading:
    """What some files hold."""

    labels: Labels
    gold: pd.Series | None
    """Item to class, for the items whose answer an export marks as known."""
    formats: tuple[str, ...]

    def __str__(self) -> str:
        labels = self.labels
        who = ", pooled" if labels.pooled else f" by {counted(len(labels.annotators), 'annotator')}"
        first = (
            f"read {counted(labels.n_labels, 'label')} on {counted(len(labels.items), 'item')}"
            f"{who} ({', '.join(self.formats)} format), in "
            f"{counted(len(labels.classes), 'class')}: {listing(labels.classes)}"
        )
        return "\n  ".join([first, *labels.notes])


def read_labels(
    path: Source | Sequence[Source], format: str | None = None, **options: Any
) -> Labels:
    """Read labels from a file, or from several as one set.

    Args:
        path: A path, an open file, "-" for standard input, or a list of these. It may hold CSV,
            TSV, JSON, JSON Lines, Parquet, a workbook or a NumPy array, and may be gzipped.
        format: "long", "wide", "grouped", "counts", "mturk", "toloka", "label-studio", "prodigy",
            "argilla", "snorkel", "mace" or "get-another-label". By default, what the columns prove.
        **options: The fields of `Options`, such as `item`, `question`, `classes` and `missing`.

    The result's `notes` say which rows were left out and which spellings were merged.
    """
    return read_files(path, Options(format, **options)).labels


def read_files(sources: Source | Sequence[Source], options: Options) -> Reading:
    """`read_labels`, together with any gold labels that the files hold."""
    sources = list(sources) if isinstance(sources, list | tuple) else [sources]  # type: ignore[list-item]
    paths = [Path(s).resolve() for s in sources if isinstance(s, str | os.PathLike)]
    if not sources or len(set(paths)) < len(paths):
        raise ValueError(
            f"give each file once, and at least one; got [{listing(map(str, sources))}]"
        )
    try:
        formats, parts, notes = zip(
            *(_read_one(s, options, len(sources) > 1) for s in sources), strict=True
        )
        responses = combining.combine(parts)
        del parts
        pa.default_memory_pool().release_unused()
        labels, gold, remarks = count_votes(responses, options)
    except ValueError as error:
        if "--" in str(error):
            error.add_note("In Python, each --option is the keyword of the same name.")
        raise
    every_note = (*(note for found in notes for note in found), *remarks)
    return Reading(replace(labels, notes=every_note), gold, tuple(dict.fromkeys(formats)))


def _read_one(source: Source, options: Options, name_it: bool) -> tuple[str, Responses, list[str]]:
    with _without_garbage_collection(), opened(source) as file:
        format, responses, notes = read_responses(file, options)
    name, place = file.name, responses.place
    responses = replace(responses, place=lambda row: f"{name}: {place(row)}")
    if options.pooled:
        responses = replace(responses, annotator=None)
    return format, responses, [f"{name}: {note}" if name_it else note for note in notes]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Parsed records hold no cycles, and searching them for some doubles the time to read JSON."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
