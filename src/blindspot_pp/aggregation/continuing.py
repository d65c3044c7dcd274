"""Carries a fit over to new labels: to score them, or to fit again from where it ended."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.answers import Answers
from blindspot_pp.aggregation.api import solve
from blindspot_pp.aggregation.combining import combine, numbered_on, pooled
from blindspot_pp.aggregation.problem import Problem
from blindspot_pp.aggregation.result import Result
from blindspot_pp.aggregation.setting import Setting, check_size, known_classes
from blindspot_pp.aggregation.sweep import Parameters
from blindspot_pp.labels.inputs import as_labels
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import listing, warn


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Answers):
    """What an earlier fit makes of new labels."""

    data: Labels
    """The labels that were scored."""
    _proba: np.ndarray
    _prior: np.ndarray
    gold: None = None

    @property
    def _shares(self) -> tuple[np.ndarray, np.ndarray]:
        return self._proba, self._prior


def predict(result: Result, labels: Any) -> Prediction:
    """One sweep over `labels`, with the parameters of `result`."""
    new = _read(result, labels)
    check_size(new)
    if not new.pooled and not new.annotators.isin(result.data.annotators).any():
        warn(
            f"the fit knows none of these annotators ({listing(new.annotators, 3)}), so all are "
            "taken to be as reliable as the crowd; check that the ids have the same type and "
            f"spelling as {listing(result.data.annotators, 3)}"
        )
    problem = _carried_over(result, new)
    parameters: Any = problem.start
    if new.pooled and hasattr(parameters, "repeat_correlation"):  # many voices, not one repeated
        parameters = parameters._replace(repeat_correlation=np.zeros((), np.float32))
    _, proba = problem.tiled.shares(parameters, len(new.classes))
    return Prediction(new, proba, result.fit.prior)


def update(result: Result, labels: Any, gold: Any) -> Result:
    """Fit the earlier labels and `labels` together, starting from the parameters of `result`."""
    old, new = result.data, _read(result, labels)
    has_ids = hasattr(labels, "columns") or hasattr(labels, "items")
    data = combine(old, new if has_ids else numbered_on(old, new))
    check_size(data)
    known = None if gold is None else known_classes(gold, data.items, data.classes, "gold")
    if result.gold is not None:
        earlier = _taken(result.gold, old.items.get_indexer(data.items), -1)
        known = earlier if known is None else np.where(known >= 0, known, earlier)
    return solve(replace(_carried_over(result, data), gold=known), result.method)


def slots_of(setting: Setting, annotators: pd.Index) -> np.ndarray:
    """Each annotator's slot in a fit's table. One that the fit has not met gets a spare slot."""
    position = setting.annotators.get_indexer(annotators)
    return np.where(position < 0, len(setting.annotators), position)


def _read(result: Result, labels: Any) -> Labels:
    if isinstance(labels, Labels) and labels.choices:
        raise ValueError(
            "these labels have several choices per answer, but the fit was of one choice per "
            "answer; read them without multi=True, or aggregate them anew"
        )
    new = as_labels(labels, result.data.classes)
    return pooled(new) if result.data.pooled else new


def _carried_over(result: Result, labels: Labels) -> Problem:
    """`labels` with the setting and the parameters of `result`, lined up with their annotators."""
    old = result.setting
    position = old.annotators.get_indexer(labels.annotators)
    counts = old.pseudo_counts
    setting = replace(
        old,
        annotators=labels.annotators,
        pooled=labels.pooled,
        exact=_taken(old.exact, position, old.exact_strangers),
        held_accuracy=_taken(old.held_accuracy, position, np.nan),
        pseudo_counts=None if counts is None else _taken(counts, position, 0),
    )
    slots = np.full(setting.n_slots, len(old.annotators))
    slots[: len(position)] = slots_of(old, labels.annotators)
    return Problem(labels, setting, start=_with_slots(result.fit.parameters, slots, old.n_slots))


def _with_slots(parameters: Parameters, slots: np.ndarray, n_slots: int) -> Parameters:
    table = np.asarray(parameters.table)
    n_columns = table.shape[1]
    moved = table.reshape(n_slots, -1, n_columns)[slots].reshape(-1, n_columns)
    return parameters._replace(table=moved)  # type: ignore[attr-defined]


def _taken(values: np.ndarray, position: np.ndarray, absent: Any) -> np.ndarray:
    taken = values[position]
    taken[position < 0] = absent
    return taken
