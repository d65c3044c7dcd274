"""Vote shares: the answer of the majority method, and where the other methods start."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from blindspot_pp.aggregation.engine.iteration import Run
from blindspot_pp.aggregation.engine.kernel import IMPOSSIBLE, normalised
from blindspot_pp.aggregation.engine.parameters import Items, Parameters
from blindspot_pp.aggregation.engine.sweep import Sweeps
from blindspot_pp.aggregation.methods.base import Fit, SweepMethod, conclude
from blindspot_pp.aggregation.problem.setting import Setting
from blindspot_pp.notices import warn


class Votes(Parameters, kind="votes"):
    """Parameters under which each label is one vote for its own class."""

    @classmethod
    def of(cls, setting: Setting, constrained: bool) -> "Votes":
        return cls(jnp.asarray(vote_table(setting, constrained)))

    def posterior(self, items: Items) -> tuple[Array, Array]:
        odds = jnp.exp(items.log_prior - items.log_prior.max(axis=1, keepdims=True))
        votes = jnp.maximum(items.evidence, 0) * odds
        votes = jnp.where(votes.any(axis=1, keepdims=True), votes, odds)
        return normalised(votes), jnp.zeros(len(votes), votes.dtype)


@dataclass(frozen=True)
class Majority(SweepMethod):
    """Vote shares. Gold labels and the constraint hold, but annotators are not weighed."""

    name: ClassVar[str] = "majority"
    learns_accuracy: ClassVar[bool] = False

    def fit_sweeps(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Fit:
        if setting.pseudo_counts is not None:
            warn("history is not used: a majority vote gives every annotator the same weight")
        return conclude(Run(Votes.of(setting, constrained=True), True, 0), sweeps, setting)


def vote_table(setting: Setting, constrained: bool, weight: np.ndarray | None = None) -> np.ndarray:
    """The (cell, class) votes of a label: its annotator's `weight`."""
    n_classes = len(setting.classes)
    weight = np.ones(setting.n_slots) if weight is None else weight
    table = np.multiply.outer(weight, np.eye(n_classes), dtype=np.float32)
    if constrained and setting.safe is not None:
        unsafe_label = np.arange(n_classes) != setting.safe
        table[..., setting.safe][np.outer(setting.exact_slots, unsafe_label)] = IMPOSSIBLE
    return table.reshape(-1, n_classes)
