"""REPaIR: judge feedback by the best return of any episode in which its pair was taken."""

from dataclasses import dataclass
from math import isclose

import jax.numpy as jnp
from jax import Array

from blindspot_pp.arguments import require_within
from blindspot_pp.notices import warn
from blindspot_pp.teaching.tally import Tally


@dataclass(frozen=True)
class REPaIR:
    """A filter for any learner, as in `PolicyShaping(repair=REPaIR())`.

    Feedback is held until the episode ends. It is then kept if its trust is at least `t_max`,
    inverted if it is at most `t_min`, and discarded otherwise. Where states repeat within an
    episode this can do great harm, even with a correct teacher.

    As in public implementations, trust is the pair's best return scaled to 0-1, or the rest of 1
    for a disapproval. The thresholds are ours, as is that feedback is kept while all best returns
    are equal.
    """

    t_min: float = 0.05
    t_max: float = 0.5

    def __post_init__(self) -> None:
        require_within("t_min", self.t_min, 0, 1)
        require_within("t_max", self.t_max, 0, 1)
        if self.t_min >= self.t_max:
            raise ValueError(f"t_min is {self.t_min}; give less than t_max, which is {self.t_max}")
        if isclose(self.t_min + self.t_max, 1):
            warn(
                f"t_min {self.t_min} and t_max {self.t_max} sum to 1, so the filter ignores "
                "whether the teacher approved; lower either to let the teacher count"
            )

    def filter(self, held: Tally, best_return: Array) -> Tally:
        """`best_return` is minus infinity for the pairs that were never taken."""
        taken = best_return > -jnp.inf
        low, high = jnp.where(taken, best_return, jnp.inf).min(), best_return.max()

        def verdict(trust: Array) -> Array:
            """+1 to keep, -1 to invert, 0 to discard."""
            keep = (trust >= self.t_max) | (high <= low)
            return jnp.where(keep, 1, jnp.where(trust <= self.t_min, -1, 0))

        spread = jnp.where(high > low, high - low, 1)
        known = jnp.where(taken, best_return, 0)
        return held.resigned(-verdict((high - known) / spread), verdict((known - low) / spread))
