"""Vote shares: the answer of the majority method, and where the other methods start."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from blindspot_pp.aggregation.kernel import IMPOSSIBLE
from blindspot_pp.aggregation.knowledge import allowed_by, normalised
from blindspot_pp.aggregation.setting import Setting


class Votes(NamedTuple):
    """Parameters under which each label is one vote for its own class."""

    table: Array

    @classmethod
    def of(cls, setting: Setting, constrained: bool) -> "Votes":
        return cls(jnp.asarray(vote_table(setting, constrained)))

    def judge(self, evidence: Array, gold: Array) -> tuple[Array, Array]:
        allowed = allowed_by(gold, evidence.shape[1])
        votes = jnp.where(gold[:, None] < 0, jnp.maximum(evidence, 0), allowed)
        return normalised(votes), jnp.zeros(len(gold), evidence.dtype)


def vote_table(
    setting: Setting, constrained: bool, weight: np.ndarray | None = None, doubt: float = 0.0
) -> np.ndarray:
    """The (cell, class) votes of a label: its annotator's `weight`, less `doubt` spread evenly."""
    n_classes = len(setting.classes)
    one_vote = (1 - doubt) * np.eye(n_classes) + doubt / n_classes
    weight = np.ones(setting.n_slots) if weight is None else weight
    table = np.multiply.outer(weight, one_vote, dtype=np.float32)
    if constrained and setting.safe is not None:
        unsafe_label = np.arange(n_classes) != setting.safe
        table[..., setting.safe][np.outer(setting.exact_slots, unsafe_label)] = IMPOSSIBLE
    return table.reshape(-1, n_classes)
