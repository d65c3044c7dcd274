"""The formats by name, and which one a file's columns prove."""

from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

from blindspot_pp.labels.columns import usual_column
from blindspot_pp.labels.files.containers.sources import File, read_sheet
from blindspot_pp.labels.files.exports import argilla, label_studio, mturk, prodigy, toloka
from blindspot_pp.labels.files.layouts import long, matrices, wide
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Shape, Sheet
from blindspot_pp.notices import listing

_COLUMN_OPTIONS = ("item", "annotator", "label", "question", "weights")
_ANY_COLUMNS = ("item", "annotator", "label", "question")
_FIXED_ANNOTATOR = ("item", "label", "question")


class Format(NamedTuple):
    read: Callable[[Sheet, Options], Responses]
    takes: tuple[str, ...]
    """The options about columns that apply to it."""
    proves: Callable[[Sheet], bool] | None = None
    shape: Shape = Shape()


FORMATS = {
    "long": Format(long.read_long, _ANY_COLUMNS),
    "wide": Format(wide.read_wide, ("item", "annotator", "weights")),
    "grouped": Format(wide.read_grouped, ("item", "annotator", "weights")),
    "counts": Format(matrices.read_counts, ("item",)),
    "mturk": Format(mturk.read, _ANY_COLUMNS, mturk.proves),
    "toloka": Format(toloka.read, _ANY_COLUMNS, toloka.proves),
    "label-studio": Format(label_studio.read, _FIXED_ANNOTATOR, label_studio.proves),
    "prodigy": Format(prodigy.read, _ANY_COLUMNS, prodigy.proves),
    "argilla": Format(argilla.read, _FIXED_ANNOTATOR, argilla.proves),
    "snorkel": Format(
        matrices.read_snorkel, ("item", "annotator"), shape=Shape(header=False, delimiters=",;\t ")
    ),
    "mace": Format(
        matrices.read_mace, (), shape=Shape(header=False, delimiters=",;\t", blank_lines_count=True)
    ),
    "get-another-label": Format(
        long.read_get_another_label, (), shape=Shape(header=False, delimiters="\t", quoted=False)
    ),
}
_SHORT_NAMES = {"gal": "get-another-label", "count": "counts"}
# A user may well name these, but the kind of file is known from its contents.
_FILE_KINDS = ("auto", "csv", "tsv", "parquet", "json", "jsonl", "xlsx")


def read_responses(file: File, options: Options) -> tuple[str, Responses, list[str]]:
    """The file's format, its responses, and notes on the choices made in reading it."""
    name = _format_name(options.format)
    sheet = read_sheet(file, options, Shape() if name is None else FORMATS[name].shape)
    name = name or _recognise(sheet, options)
    for option in _COLUMN_OPTIONS:
        if getattr(options, option) is not None and option not in FORMATS[name].takes:
            raise ValueError(f"--{option} does not apply to the {name} format")
    return name, replace(FORMATS[name].read(sheet, options), unended=sheet.unended), sheet.notes


def _format_name(asked: str | None) -> str | None:
    """The name in `FORMATS`, however it was spaced, or None to go by the columns."""
    bare = "".join(filter(str.isalnum, str(asked).casefold()))
    if asked is None or bare in _FILE_KINDS:
        return None
    for name in FORMATS:
        if bare.startswith(name.replace("-", "")):  # label-studio-json is label-studio
            return name
    if bare in _SHORT_NAMES:
        return _SHORT_NAMES[bare]
    hint = "".join(f". Did you mean {name!r}?" for name in get_close_matches(bare, FORMATS, 1))
    raise ValueError(f"unknown format {asked!r}; choose from {listing(FORMATS, 20)}{hint}")


def _recognise(sheet: Sheet, options: Options) -> str:
    for name, candidate in FORMATS.items():
        if candidate.proves is not None and candidate.proves(sheet):
            return name
    if long.is_long(sheet, options):
        return "long"
    if (layout := wide.layout_by_item(sheet, options)) is not None:
        return layout
    if any(usual_column([name], "annotator") for name in sheet.names):
        return "long"  # which says what it lacks
    raise ValueError(
        f"the columns {listing(sheet.names, 20)} do not show how to read it; name those of a long "
        f"table with --item, --annotator and --label, or choose a --format: {', '.join(FORMATS)}"
    )
