"""`read_labels`: from files to `Labels`, with an account of what was done on the way."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.checks.spellings import folded
from blindspot_pp.labels.encoding import MAX_CLASSES, NotClassesError
from blindspot_pp.labels.files.cleaning.combining import combine
from blindspot_pp.labels.files.cleaning.counting import count_votes
from blindspot_pp.labels.files.containers.records import as_one_sheet
from blindspot_pp.labels.files.containers.sources import (
    Source,
    each_file,
    naming,
    opened,
    read_sheet,
)
from blindspot_pp.labels.files.formats import FORMATS, format_name, read_responses, recognise
from blindspot_pp.labels.files.options import ALL, Options
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Shape, Sheet
from blindspot_pp.labels.table import Labels, Questions, python_spelling
from blindspot_pp.notices import about_question, counted, listing, warn


@dataclass(frozen=True)
class Reading:
    """What some files hold."""

    labels: Labels
    gold: pd.Series | None
    """Item to class, for the items whose answer an export marks as known."""
    formats: tuple[str, ...]
    groups: Mapping[str, pd.Series] = field(default_factory=dict)
    """What an export says about each item: for Inspect's logs, the `model` that was evaluated."""

    def __str__(self) -> str:
        labels = self.labels
        who = ", pooled" if labels.pooled else f" by {counted(len(labels.annotators), 'annotator')}"
        noun = "value" if labels.classes.dtype.kind == "f" else "class"
        n_labels = next(iter(labels.choices.values()), labels).n_labels  # several choices are one
        first = (
            f"read {counted(n_labels, 'label')} on {counted(len(labels.items), 'item')}"
            f"{who} ({', '.join(self.formats)} format), in "
            f"{counted(len(labels.classes), noun)}: {listing(labels.classes)}"
        )
        return "\n  ".join([first, *labels.notes])


def read_labels(path: Source | Sequence[Source], format: str | None = None, **options: Any) -> Any:
    """Read `Labels` from a file, or from several as one set.

    Args:
        path: A file or a folder, an open file, "-" for standard input, a data frame, or a list of
            these. A file may hold CSV, TSV, JSON, JSON Lines, Parquet, a workbook or a NumPy array,
            and may be gzipped.
        format: A layout or a platform, such as "wide" or "mturk". By default, what the columns
            prove.
        **options: The fields of `Options`, such as `item`, `question`, `classes` and `missing`.

    The result's `notes` say which rows were left out and which spellings were merged. With
    `question="all"` it is `Questions`, which maps each question to its `Labels`.
    """
    settings = Options(format, **options)
    found = Questions({name: one.labels for name, one in read_questions(path, settings).items()})
    return found if settings.wants_several or len(found) > 1 else next(iter(found.values()))


def read_files(sources: Source | Sequence[Source], options: Options) -> Reading:
    """`read_labels` for one question, together with any gold labels that the files hold."""
    first, *others = found = read_questions(sources, options)
    if others:
        raise ValueError(f"this reads one question at a time; choose among {listing(found, 20)}")
    return found[first]


def read_questions(sources: Source | Sequence[Source], options: Options) -> dict[str, Reading]:
    """`read_files` for each question that `options` asks for."""
    files = each_file(sources)
    with python_spelling():
        with _without_garbage_collection():
            formats, by_question, notes = _gather(files, options)
        pa.default_memory_pool().release_unused()
        found = {}
        for name in list(by_question):
            try:
                with about_question(name) if name else nullcontext():
                    found[name] = _reading(by_question.pop(name), options, formats, notes)
                notes = []
            except NotClassesError as error:
                if options.question != ALL or not (found or by_question):
                    raise
                warn(f"left out {error}")
    if options.multi and options.wants_several:
        narrowed = Questions({name: one.labels for name, one in found.items()}).narrowed()
        found = {name: _narrowed(one, narrowed[name]) for name, one in found.items()}
    return found


def _gather(
    files: list[Source], options: Options
) -> tuple[tuple[str, ...], dict[str, dict[str, Responses]], list[str]]:
    """The formats, each question's responses by file, and notes on how the files were read."""
    formats, notes = [], []
    by_question: dict[str, dict[str, Responses]] = defaultdict(dict)
    answers: dict[str, set[str]] = defaultdict(set)
    for name, format, sheet in _sheets(files, options):
        with naming(name):
            found = read_responses(format, sheet, options)
        for question, responses in found.items():
            answers[question].update(map(folded, responses.label.values[:MAX_CLASSES].tolist()))
            # Files may call their one question by different names.
            parts = by_question[question if options.wants_several or len(found) > 1 else ""]
            responses = replace(responses, place=partial(_in_file, name, responses.place))
            if options.pooled:
                responses = replace(responses, annotator=None)
            parts[f"{name} ({len(parts) + 1})" if name in parts else name] = responses
        formats.append(format)
        notes += [f"{name}: {note}" if len(files) > 1 else note for note in sheet.notes]
    rivals = [classes for classes in answers.values() if len(classes) > 1]
    if "" in by_question and any(classes.isdisjoint(rivals[0]) for classes in rivals):
        raise ValueError(
            f"the files answer different questions ({listing(answers, 20)}); pass --question "
            f"{ALL} to aggregate each by itself"
        )
    if "" in by_question and len(answers) > 1 and len(set(formats)) == 1 and formats[0] != "long":
        warn(
            f"the files call their question {listing(answers)}, and are read as one; if these "
            f"differ, pass --question {ALL}"
        )
    return tuple(dict.fromkeys(formats)), by_question, notes


def _sheets(files: list[Source], options: Options) -> Iterator[tuple[str, str, Sheet]]:
    """Each file's name, format and sheet. Those that make sense only together come as one."""
    asked = format_name(options.format)
    together: dict[str, list[list[tuple[str, Sheet]]]] = defaultdict(lambda: [[]])
    seen: set[str] = set()
    for source in files:
        with opened(source) as file:
            sheet = read_sheet(file, options, Shape() if asked is None else FORMATS[asked].shape)
            name, format = file.name, asked or recognise(sheet, options)
        del file
        # Label Studio's storage has a file per record, and an id that recurs starts another export.
        is_stored = format == "label-studio" and sheet.is_one_object and "id" in sheet.names
        if is_stored and (id := str(sheet.nested("id"))) in seen:
            together[format].append([])
            seen.clear()
        if is_stored:
            seen.add(id)
        if is_stored or FORMATS[format].as_one:
            together[format][-1].append((name, sheet))
        else:
            yield name, format, sheet
    for format, sets in together.items():
        for sheets in sets:
            more = f" and {counted(len(sheets) - 1, 'more file')}" if len(sheets) > 1 else ""
            yield sheets[0][0] + more, format, as_one_sheet(sheets)


def _reading(
    files: dict[str, Responses], options: Options, formats: tuple[str, ...], notes: list[str]
) -> Reading:
    notes = list(notes)
    responses = combine(files, options, notes)
    files.clear()
    labels, gold = count_votes(responses, options, notes)
    if responses.model is None:
        return Reading(labels, gold, formats)
    (item, items), (model, models) = responses.item, responses.model
    by_item = pd.Series(models[model[model >= 0]], items[item[model >= 0]], name="model")
    return Reading(labels, gold, formats, {"model": by_item[~by_item.index.duplicated()]})


def _narrowed(reading: Reading, labels: Labels) -> Reading:
    gold = reading.gold
    if gold is not None and not labels.choices:
        gold = gold[gold.map(len) == 1].map(lambda choices: choices[0])
    return replace(reading, labels=labels, gold=gold)


def _in_file(name: str, place: Callable[[int], str], row: int) -> str:
    return f"{name}: {place(row)}"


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
