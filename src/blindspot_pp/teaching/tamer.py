"""TAMER+RL: a model of the teacher's feedback steers the choice, less with every episode.

The rules come from public implementations, not from a paper. The starting weights and the decay are
ours, as is that the model H moves 0.4 of the way to each feedback.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from blindspot_pp.arguments import require_within
from blindspot_pp.domains.q_learning import Memory, best, evenly
from blindspot_pp.teaching.learner import LARGEST, Pupil


@dataclass(frozen=True, kw_only=True)
class _Tamer(Pupil):
    weight: float
    decay: float = 0.98
    _HEAVIEST: ClassVar[float] = LARGEST

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("weight", self.weight, 0, self._HEAVIEST)
        require_within("decay", self.decay, 0, 1)

    def _weight_now(self, row: Memory) -> Array:
        return jnp.float32(self.weight) * jnp.float32(self.decay) ** row.counters["episode"]


@dataclass(frozen=True, kw_only=True)
class ActionBiasing(_Tamer):
    """Act on Q + w H, where w starts at `weight` and is multiplied by `decay` per episode."""

    weight: float = 10.0

    def chances(self, row: Memory, q: Array, legal: Array, attended: Array) -> Array:
        return self._boltzmann(q + self._weight_now(row) * row.tables["feedback"].model, legal)


@dataclass(frozen=True, kw_only=True)
class ControlSharing(_Tamer):
    """Where there is feedback, take the teacher's favourite action with chance w.

    The chance starts at `weight` and is multiplied by `decay` per episode.
    """

    weight: float = 1.0
    _HEAVIEST: ClassVar[float] = 1.0

    def chances(self, row: Memory, q: Array, legal: Array, attended: Array) -> Array:
        model = row.tables["feedback"].model
        share = self._weight_now(row) * (legal & (model != 0)).any()
        return share * evenly(best(model, legal)) + (1 - share) * self._boltzmann(q, legal)
