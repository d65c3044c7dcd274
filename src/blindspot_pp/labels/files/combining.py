"""Joins the answers of several files, and keeps only the rows that count."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.encoding import Coded
from blindspot_pp.labels.files import cells
from blindspot_pp.labels.files.answers import GOLD, Answers
from blindspot_pp.notices import listing

_PER_ROW = ("item", "annotator", "label", "left_out", "key", "content")


def combine(parts: Sequence[Answers]) -> Answers:
    """One set of answers. Items and annotators are the same where their ids are."""
    if len(parts) == 1:
        return parts[0]
    if len({part.annotator is None for part in parts}) > 1:
        raise ValueError("only some of the files name annotators; to combine them, pass --pooled")
    if any(part.numbered for part in parts):
        parts = _numbered_on(parts)
    sizes = [len(part.item.codes) for part in parts]
    starts = np.cumsum([0, *sizes])

    def place(row: int) -> str:
        file = int(np.searchsorted(starts, row, side="right")) - 1
        return parts[file].place(row - int(starts[file]))

    def stack(name: str) -> Any:
        columns = [getattr(part, name) for part in parts]
        blanks = (Coded(np.full(size, -1, np.int32), pd.Index([])) for size in sizes)
        filled = [column or blank for column, blank in zip(columns, blanks, strict=True)]
        return cells.concatenate(filled) if any(columns) else None

    answers = Answers(**{name: stack(name) for name in _PER_ROW}, place=place)
    _check_platform_ids(answers, starts)
    if any(part.count is not None for part in parts):
        counts = [
            np.ones(n, int) if p.count is None else p.count
            for p, n in zip(parts, sizes, strict=True)
        ]
        answers = replace(answers, count=np.concatenate(counts))
    if all(part.classes is not None for part in parts):
        answers = replace(answers, classes=answers.label.values.tolist())
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(len(p.item.values), int) if p.weights is None else p.weights for p in parts]
        )
        if len(weights) > len(answers.item.values):
            raise ValueError("grouped files combine only if no item id is in two of them")
        answers = replace(answers, weights=weights)
    in_order = all(part.in_order for part in parts) or answers.weights is not None
    return replace(answers, in_order=in_order)


def only_rows(answers: Answers, kept: np.ndarray) -> Answers:
    """The same items, with fewer rows."""
    if kept.all():
        return answers
    columns = {name: getattr(answers, name) for name in _PER_ROW}
    return replace(
        answers,
        **{
            name: column and Coded(column.codes[kept], column.values)
            for name, column in columns.items()
        },
        count=None if answers.count is None else answers.count[kept],
        place=lambda row: answers.place(int(np.flatnonzero(kept)[row])),
    )


def is_superseded(*columns: np.ndarray) -> np.ndarray:
    """Per row, whether a later row has the same codes."""
    return pd.DataFrame(dict(enumerate(columns)), copy=False).duplicated(keep="last").to_numpy()


def drop_non_votes(answers: Answers, left_out: Counter[str]) -> tuple[Answers, np.ndarray | None]:
    """Drop the rows that are neither votes nor gold, counting them, and say which are gold."""
    reasons = answers.left_out
    is_gold = None
    if reasons is not None and GOLD in reasons.values:
        is_gold = reasons.codes == reasons.values.get_loc(GOLD)
    kept = (answers.item.codes >= 0) | (answers.label.codes >= 0)  # a blank row holds nothing
    if answers.key is not None and answers.annotator is not None:
        columns = [answers.key.codes, answers.item.codes, answers.annotator.codes]
        doubled = is_superseded(*columns, *([] if is_gold is None else [is_gold]))
        doubled = doubled & (answers.key.codes >= 0) & kept
        left_out["exported twice"] += int(
            (doubled if is_gold is None else doubled & ~is_gold).sum()
        )
        kept &= ~doubled
    if reasons is not None:
        unwanted = kept & (reasons.codes >= 0) & (True if is_gold is None else ~is_gold)
        left_out.update(dict(reasons.values[reasons.codes[unwanted]].value_counts().items()))
        kept &= ~unwanted
    return only_rows(answers, kept), None if is_gold is None else is_gold[kept]


def _numbered_on(parts: Sequence[Answers]) -> list[Answers]:
    """Files without item ids follow one another, if they have the same annotators."""
    annotators = {part.annotator and frozenset(part.annotator.values) for part in parts}
    if len(annotators) > 1 or not all(part.numbered for part in parts):
        raise ValueError(
            "without item ids it is not known whether these files hold the same items; give each "
            "a column of ids, and name it with --item"
        )
    starts = np.cumsum([0, *(len(part.item.values) for part in parts)])
    return [
        replace(part, item=Coded(part.item.codes, part.item.values + start))
        for part, start in zip(parts, starts, strict=False)
    ]


def _check_platform_ids(answers: Answers, starts: np.ndarray) -> None:
    """A platform gives an item a new id in each batch or project, and may use an id again."""
    if answers.content is None:
        return
    rows = np.flatnonzero(answers.content.codes >= 0)
    pairs = pd.DataFrame({
        "item": answers.item.codes[rows],
        "content": answers.content.codes[rows],
        "file": np.searchsorted(starts, rows, side="right"),
    }).drop_duplicates(["item", "content"])  # fmt: skip
    for column, problem in (
        ("content", "shows the same data under different ids"),
        ("item", "gives one id to different data"),
    ):
        torn = pairs[pairs.groupby(column)["file"].transform("nunique") > 1]
        if len(torn):
            both = torn[torn[column] == torn[column].iloc[0]].drop_duplicates("file").index[:2]
            first, second = (answers.place(int(rows[index])) for index in both)
            raise ValueError(
                f"the platform {problem} ({first} and {second}), such as "
                f"{listing([answers.content.values[torn['content'].iloc[0]]])}; name the field "
                "that identifies an item in every file with --item"
            )
