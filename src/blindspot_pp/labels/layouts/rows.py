"""`Rows`, which every layout is reduced to."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.classes import Given, Meanings, Rules, read_meanings
from blindspot_pp.labels.encoding import (
    Coded,
    encode_answers,
)
from blindspot_pp.notices import listing

Classes = Iterable[Hashable] | None


class Rows(NamedTuple):
    """One row per label, in any order."""

    item: Coded
    annotator: Coded | None
    label: Coded
    times: np.ndarray | None = None  # per row
    weights: np.ndarray | None = None  # per item
    ordered: bool = False
    notes: tuple[str, ...] = ()
    choices: Meanings | None = None
    """For several choices per answer, what each label cell names. `label` then codes the cells."""


def choice_rows(rows: Rows, meanings: Meanings) -> tuple[Rows, Iterator[tuple[Hashable, Rows]]]:
    """Rows of the choices made, and for each class the rows of its yes/no problem.

    An empty list says no to every class, while a missing cell is no answer.
    """
    if rows.times is not None or rows.weights is not None:
        raise ValueError("--multi needs one row per answer, which a table of counts does not have")
    said = np.full((len(meanings.classes), len(meanings.choices) + 1), -1, dtype=np.int8)
    for cell, held in enumerate(meanings.choices):
        if held is not None:
            said[:, cell] = 0
            said[list(held), cell] = 1
    plain = rows._replace(choices=None)

    def per_class() -> Iterator[tuple[Hashable, Rows]]:
        for choice, by_cell in zip(meanings.classes.tolist(), said, strict=True):
            yes_or_no = Coded(by_cell[rows.label.codes], pd.Index([False, True]))
            yield choice, Rows(rows.item, rows.annotator, yes_or_no)

    picked = [np.flatnonzero(by_cell[rows.label.codes] > 0) for by_cell in said]
    answer = np.concatenate(picked)
    picks = plain._replace(
        item=Coded(rows.item.codes[answer], rows.item.values),
        annotator=rows.annotator and Coded(rows.annotator.codes[answer], rows.annotator.values),
        label=Coded(np.repeat(np.arange(len(said)), list(map(len, picked))), meanings.classes),
    )
    return picks, per_class()


def by_class(given: Given, classes: Classes, notes: list[str], has_gaps: bool) -> Coded:
    """Text goes through the checks on its spelling, as it does in a file."""
    if given.label.values.inferred_type != "string" or not len(given.label.values):
        return encode_answers(given.label, classes, has_gaps=has_gaps)
    return read_meanings(given, Rules(classes, keep_types=True), notes).of(given.label.codes)


def distinct_ids(ids: pd.Index, role: str = "item") -> pd.Index:
    if ids.has_duplicates:
        raise ValueError(
            f"the {role} ids {listing(ids[ids.duplicated()].unique())} occur more than once; "
            "make them distinct, or give repeated labels as a long table"
        )
    if ids.nlevels == 1 and ids.hasnans:
        raise ValueError(f"an {role} has no id; fill it in")
    return ids
