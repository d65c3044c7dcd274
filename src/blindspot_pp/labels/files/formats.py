"""The formats by name, and which one a file's columns prove."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import NamedTuple

from blindspot_pp.labels.columns import usual_column
from blindspot_pp.labels.files import long, wide
from blindspot_pp.labels.files.answers import Answers
from blindspot_pp.labels.files.exports import argilla, label_studio, mturk, prodigy, toloka
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.sheet import Shape, Sheet
from blindspot_pp.notices import listing


class Format(NamedTuple):
    read: Callable[[Sheet, Options], Answers]
    proves: Callable[[Sheet], bool] | None = None
    shape: Shape = Shape()


FORMATS = {
    "long": Format(long.read_long),
    "wide": Format(wide.read_wide),
    "grouped": Format(wide.read_grouped),
    "counts": Format(wide.read_counts),
    "mturk": Format(mturk.read, mturk.proves),
    "toloka": Format(toloka.read, toloka.proves),
    "label-studio": Format(label_studio.read, label_studio.proves),
    "prodigy": Format(prodigy.read, prodigy.proves),
    "argilla": Format(argilla.read, argilla.proves),
    "snorkel": Format(wide.read_snorkel, shape=Shape(header=False, delimiters=",;\t ")),
    "mace": Format(wide.read_mace, shape=Shape(False, ",;\t", blank_lines_count=True)),
    "get-another-label": Format(long.read_get_another_label, shape=Shape(False, "\t", False)),
}
_SHORT_NAMES = {"gal": "get-another-label", "count": "counts"}
# A user may well name these, but the kind of file is known from its contents.
_FILE_KINDS = ("auto", "csv", "tsv", "parquet", "json", "jsonl", "xlsx")


def format_name(asked: str | None) -> str | None:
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


def recognise(sheet: Sheet, options: Options) -> str:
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
