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
        n_classes = len(setting.classes)
        table = np.tile(np.eye(n_classes, dtype=np.float32), (setting.n_slots, 1, 1))
        if constrained and setting.safe is not None:
            exact = np.full(setting.n_slots, setting.exact.all())
            exact[: len(setting.exact)] = setting.exact
            unsafe_label = np.arange(n_classes) != setting.safe
            table[..., setting.safe][np.outer(exact, unsafe_label)] = IMPOSSIBLE
        return cls(jnp.asarray(table.reshape(-1, n_classes)))

    def judge(self, evidence: Array, gold: Array) -> tuple[Array, Array]:
        allowed = allowed_by(gold, evidence.shape[1])
        votes = jnp.where(gold[:, None] < 0, jnp.maximum(evidence, 0), allowed)
        return normalised(votes), jnp.zeros(len(gold), evidence.dtype)
