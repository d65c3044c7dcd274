"""`read_labels`: from files to `Labels`, with an account of what was done on the way."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.encoding import Coded, encode, encode_labels, recode, sort_order
from blindspot_pp.labels.files import combining
from blindspot_pp.labels.files.answers import Answers
from blindspot_pp.labels.files.cells import SPREADSHEET_ERRORS
from blindspot_pp.labels.files.formats import FORMATS, format_name, recognise
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.sheet import Shape, counted
from blindspot_pp.labels.files.sources import Source, opened, read_sheet
from blindspot_pp.labels.files.spellings import Meanings, read_meanings
from blindspot_pp.labels.layouts import Rows
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import listing


@dataclass(frozen=True)
class Reading:
    """What some files hold."""

    labels: Labels
    gold: pd.Series | None
    """Item to class, for the items whose answer an export marks as known."""
    formats: tuple[str, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        labels = self.labels
        who = "pooled" if labels.pooled else f"by {counted(len(labels.annotators), 'annotator')}"
        first = (
            f"read {counted(labels.n_labels, 'label')} on {counted(len(labels.items), 'item')} "
            f"{who} ({', '.join(self.formats)} format), in "
            f"{counted(len(labels.classes), 'class')}: {listing(labels.classes)}"
        )
        return "\n  ".join([first, *self.notes])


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
        answers = combining.combine(parts)
        del parts
        pa.default_memory_pool().release_unused()
        labels, gold, remarks = _interpret(answers, options)
    except ValueError as error:
        if "--" in str(error):
            error.add_note("In Python, each --option is the keyword of the same name.")
        raise
    every_note = (*(note for found in notes for note in found), *remarks)
    return Reading(labels, gold, tuple(dict.fromkeys(formats)), every_note)


def _read_one(source: Source, options: Options, name_it: bool) -> tuple[str, Answers, list[str]]:
    format = format_name(options.format)
    with opened(source) as file:
        sheet = read_sheet(file, options, Shape() if format is None else FORMATS[format].shape)
        format = format or recognise(sheet, options)
        answers = FORMATS[format].read(sheet, options)
    name, place = file.name, answers.place
    answers = replace(answers, place=lambda row: f"{name}: {place(row)}")
    if options.pooled:
        answers = replace(answers, annotator=None)
    return format, answers, [f"{name}: {note}" if name_it else note for note in sheet.notes]


def _interpret(answers: Answers, options: Options) -> tuple[Labels, pd.Series | None, list[str]]:
    left_out: Counter[str] = Counter()
    answers, is_gold = combining.drop_non_votes(answers, left_out)
    if is_gold is not None and answers.annotator is not None:
        codes, ids = answers.annotator
        answers = replace(answers, annotator=Coded(np.where(is_gold, -1, codes), ids))
    meanings = read_meanings(answers, options)
    multi = options.multi or options.separator is not None
    notes = []
    if meanings.merged:
        more = f" and {len(meanings.merged) - 8} more" * (len(meanings.merged) > 8)
        notes.append(f"merged spellings: {', '.join(meanings.merged[:8])}{more}")

    answered = np.array([choices is not None for choices in meanings.choices] + [False])
    answered = answered[answers.label.codes]
    _check_ids(answers, answers.item, answered, "item")
    gold = None
    if is_gold is not None:
        if not multi:
            gold = _gold(combining.only_rows(answers, is_gold & answered), meanings, notes)
        answers, answered = combining.only_rows(answers, ~is_gold), answered[~is_gold]
    left_out["with no label"] += len(answered) - int(np.count_nonzero(answered))
    answers = combining.only_rows(answers, answered)
    if answers.annotator is not None:
        _check_ids(answers, answers.annotator, True, "annotator")
        if options.repeats == "last":
            earlier = combining.is_superseded(answers.item.codes, answers.annotator.codes)
            left_out["replaced by a later label"] += int(earlier.sum())
            answers = combining.only_rows(answers, ~earlier)
    elif options.repeats == "last":
        raise ValueError("--repeats last needs annotators, but these labels are pooled")

    labels = (_with_choices if multi else _with_one_class)(answers, meanings, options)
    if +left_out:
        reasons = ", ".join(f"{number:,} {why}" for why, number in (+left_out).most_common())
        notes.append(f"left out {counted(left_out.total(), 'row')}: {reasons}")
    if not multi and not labels.pooled and (repeats := _repeats(labels)):
        notes.append(
            f"kept {counted(repeats, 'repeated label')} by the same annotator on the same item; "
            "--repeats last keeps only the last"
        )
    return replace(labels, n_missing=left_out["with no label"]), gold, notes


def _check_ids(answers: Answers, ids: Coded, needed: np.ndarray | bool, role: str) -> None:
    if (nameless := (ids.codes < 0) & needed).any():
        remedy = "fill it in" if role == "item" else "fill it in, or pass --pooled"
        raise ValueError(
            f"{answers.place(int(nameless.argmax()))} has a label but no {role} id "
            f"({counted(int(nameless.sum()), 'such row')} in all); {remedy}"
        )
    if ids.values.inferred_type == "string":
        lost = ids.values.isin(SPREADSHEET_ERRORS)
        if lost.any() and (rows := np.append(lost, False)[ids.codes]).any():
            raise ValueError(
                f"{answers.place(int(rows.argmax()))} has the spreadsheet error "
                f"{listing(ids.values[lost], 1)} for its {role} id; correct it"
            )


def _gold(known: Answers, meanings: Meanings, notes: list[str]) -> pd.Series | None:
    pairs = pd.DataFrame({"item": known.item.codes, "class": _class_codes(known, meanings)})
    pairs = pairs.drop_duplicates()
    disputed = pairs["item"].duplicated(keep=False)
    if disputed.any():
        items = known.item.values[pairs["item"][disputed].unique()]
        notes.append(f"the gold labels of {listing(items)} disagree, and are not used")
    pairs = pairs[~disputed]
    items = known.item.values[pairs["item"]].rename("item")
    return pd.Series(meanings.classes[pairs["class"]], items, name="gold") if len(pairs) else None


def _class_codes(answers: Answers, meanings: Meanings) -> np.ndarray:
    return recode(answers.label.codes, [cell[0] if cell else -1 for cell in meanings.choices])


def _with_one_class(answers: Answers, meanings: Meanings, options: Options) -> Labels:
    item = answers.item if answers.in_order else _sorted(answers.item)
    label = Coded(_class_codes(answers, meanings), meanings.classes)
    declared = options.classes is not None or answers.classes is not None
    if not declared and len(label.codes) < 2 * len(label.values):
        encode_labels(_categorical(label))  # refuses labels that hardly repeat
    annotator = answers.annotator and encode(_categorical(answers.annotator))
    if answers.count is None:
        return Labels.from_rows(Rows(item, annotator, label, weights=answers.weights))
    # Counted rows must be distinct, which those of two files need not be.
    counts = pd.Series(answers.count).groupby([item.codes, label.codes]).sum()
    items, classes = (counts.index.get_level_values(level).to_numpy() for level in (0, 1))
    return Labels.from_rows(
        Rows(Coded(items, item.values), None, Coded(classes, label.values), counts.to_numpy())
    )


def _with_choices(answers: Answers, meanings: Meanings, options: Options) -> Labels:
    if answers.count is not None or answers.weights is not None:
        raise ValueError("--multi needs one row per answer, which a table of counts does not have")
    classes = meanings.classes.tolist()
    lists = ([classes[code] for code in dict.fromkeys(cell or ())] for cell in meanings.choices)
    # One more row for each item, with no label, so that every item keeps its place.
    every_item = np.arange(len(answers.item.values))

    def padded(column: Coded) -> np.ndarray:
        return np.append(column.codes, np.full(len(every_item), -1))

    table = {
        "item": _categorical(Coded(np.append(answers.item.codes, every_item), answers.item.values)),
        "label": np.fromiter([*lists, None], dtype=object)[padded(answers.label)],
    }
    if answers.annotator is not None:
        table["annotator"] = _categorical(
            Coded(padded(answers.annotator), answers.annotator.values)
        )
    return Labels.from_long(pd.DataFrame(table), multi=True, classes=classes)


def _categorical(column: Coded) -> pd.Categorical:
    return pd.Categorical.from_codes(column.codes, column.values, validate=False)


def _sorted(ids: Coded) -> Coded:
    if ids.values.is_monotonic_increasing:
        return ids
    order = sort_order(ids.values)
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.arange(len(order))
    return Coded(rank[ids.codes], ids.values[order])


def _repeats(labels: Labels) -> int:
    """How many labels an annotator gave to an item beyond the first."""
    annotator = labels.annotator
    again = np.append(False, annotator[1:] == annotator[:-1])
    again[labels.offsets[labels.offsets < len(again)]] = False
    extra = 0 if labels.count is None else int(labels.count.sum()) - len(labels.count)
    return int(np.count_nonzero(again)) + extra
