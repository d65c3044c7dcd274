"""Joins the responses of several files, and keeps only the rows that count."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.spellings import text
from blindspot_pp.labels.encoding import Coded
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.cleaning.installs import by_install
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.responses import GOLD, Responses
from blindspot_pp.notices import listing

_PER_ROW = ("item", "annotator", "label", "left_out", "key", "content", "model")


def combine(files: Mapping[str, Responses], options: Options, notes: list[str]) -> Responses:
    """One set of responses. Items and annotators are the same where their ids are."""
    parts = list(files.values())
    if len(parts) == 1 and not parts[0].stamps:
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

    def stack(columns: list[Coded | None]) -> Any:
        blanks = (Coded(np.full(size, -1, np.int32), pd.Index([])) for size in sizes)
        filled = [column or blank for column, blank in zip(columns, blanks, strict=True)]
        return cells.concatenate(filled) if any(columns) else None

    stacked = {name: stack([getattr(part, name) for part in parts]) for name in _PER_ROW}
    responses = Responses(**stacked, place=place, is_form=all(part.is_form for part in parts))
    _check_platform_ids(responses, starts)
    if stamped := [part.stamps for part in parts if part.stamps]:
        kind = next(kind for kind in stamped[0] if all(kind in others for others in stamped))
        stamps = {kind: stack([part.stamps.get(kind) for part in parts])}
        file = Coded(np.repeat(np.arange(len(parts)), sizes), pd.Index(files))
        responses = by_install(replace(responses, stamps=stamps), file, options, notes)
    if any(part.count is not None for part in parts):
        counts = [
            np.ones(n, int) if p.count is None else p.count
            for p, n in zip(parts, sizes, strict=True)
        ]
        responses = replace(responses, count=np.concatenate(counts))
    if all(part.classes is not None for part in parts):
        classes = {text(one): one for part in parts for one in part.classes or ()}
        responses = replace(responses, classes=list(classes.values()))
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(len(p.item.values), int) if p.weights is None else p.weights for p in parts]
        )
        if len(weights) > len(responses.item.values):
            raise ValueError("grouped files combine only if no item id is in two of them")
        responses = replace(responses, weights=weights)
    in_order = all(part.in_order for part in parts) or responses.weights is not None
    return replace(responses, in_order=in_order, unended=sum((p.unended for p in parts), ()))


def only_rows(responses: Responses, kept: np.ndarray) -> Responses:
    """The same items, with fewer rows."""
    if kept.all():
        return responses
    columns: dict[str, Any] = {
        name: Coded(column.codes[kept], column.values)
        for name in _PER_ROW
        if (column := getattr(responses, name)) is not None
    }
    return replace(
        responses,
        **columns,
        count=None if responses.count is None else responses.count[kept],
        place=lambda row: responses.place(int(np.flatnonzero(kept)[row])),
    )


def is_superseded(*columns: np.ndarray) -> np.ndarray:
    """Per row, whether a later row has the same codes."""
    return pd.DataFrame(dict(enumerate(columns)), copy=False).duplicated(keep="last").to_numpy()


def drop_non_votes(responses: Responses, left_out: Counter[str]) -> tuple[Responses, np.ndarray]:
    """Drop the rows that are neither votes nor gold, counting them, and say which are gold."""
    reasons = responses.left_out
    is_gold = np.zeros(len(responses.item.codes), dtype=bool)
    if reasons is not None and GOLD in reasons.values:
        is_gold = reasons.codes == reasons.values.get_loc(GOLD)
    kept = (responses.item.codes >= 0) | (responses.label.codes >= 0)  # a blank row holds nothing
    if responses.key is not None:
        columns = (responses.key, responses.item, responses.annotator)
        doubled = is_superseded(*(column.codes for column in columns if column), is_gold)
        doubled = doubled & (responses.key.codes >= 0) & kept
        left_out["exported twice"] += int(np.count_nonzero(doubled & ~is_gold))
        kept &= ~doubled
    if reasons is not None:
        unwanted = kept & (reasons.codes >= 0) & ~is_gold
        left_out.update(dict(reasons.values[reasons.codes[unwanted]].value_counts().items()))
        kept &= ~unwanted
    return only_rows(responses, kept), is_gold[kept]


def _numbered_on(parts: list[Responses]) -> list[Responses]:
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


def _check_platform_ids(responses: Responses, starts: np.ndarray) -> None:
    """A platform gives an item a new id in each batch or project, and may use an id again."""
    if responses.content is None:
        return
    rows = np.flatnonzero(responses.content.codes >= 0)
    pairs = pd.DataFrame({
        "item": responses.item.codes[rows],
        "content": responses.content.codes[rows],
        "file": np.searchsorted(starts, rows, side="right"),
    }).drop_duplicates(["item", "content"])  # fmt: skip
    for column, problem in (
        ("content", "shows the same data under different ids"),
        ("item", "gives one id to different data"),
    ):
        torn = pairs[pairs.groupby(column)["file"].transform("nunique") > 1]
        if len(torn):
            both = torn[torn[column] == torn[column].iloc[0]].drop_duplicates("file").index[:2]
            first, second = (responses.place(int(rows[index])) for index in both)
            raise ValueError(
                f"the platform {problem} ({first} and {second}), such as "
                f"{listing([responses.content.values[torn['content'].iloc[0]]])}; name the field "
                "that identifies an item in every file with --item"
            )
