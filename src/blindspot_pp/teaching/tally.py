"""Any amount of feedback, summarised in a fixed size without losing what the learners need."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

RATE = 0.4
"""How far one feedback moves TAMER's model towards its sign."""


class Tally(NamedTuple):
    """Feedback on some pairs: the actions of one observation, or those of all."""

    down: Array  # (..., action, teacher) count
    up: Array  # (..., action, teacher) count
    model: Array  # (..., action) TAMER's H, a running average of the signs in their order

    @classmethod
    def none(cls, *pairs: int, teachers: int) -> "Tally":
        counts = (*pairs, teachers)
        return cls(*(jnp.zeros(shape, jnp.float32) for shape in (counts, counts, pairs)))

    @property
    def net(self) -> Array:
        """Approvals minus disapprovals, over all teachers."""
        return (self.up - self.down).sum(axis=-1)

    @property
    def given(self) -> Array:
        return (self.up + self.down).sum(axis=-1)

    def add(self, action: Array, teacher: Array | int, sign: Array) -> "Tally":
        """One more feedback, on one observation's actions. `sign` may be 0, or a share of ±1."""
        n_actions, n_teachers = self.up.shape
        taken = (jnp.arange(n_actions) == action) & (sign != 0)
        cell = taken[:, None] & (jnp.arange(n_teachers) == teacher)[None]
        rate = 1 - (1 - RATE) ** jnp.abs(sign)
        model = jnp.where(taken, self.model + rate * (jnp.sign(sign) - self.model), self.model)
        down, up = jnp.maximum(-sign, 0), jnp.maximum(sign, 0)
        return Tally(self.down + jnp.where(cell, down, 0), self.up + jnp.where(cell, up, 0), model)

    def revised(self, pair: tuple[Array, Array], teacher: Array, down: Array, up: Array) -> "Tally":
        """With one pair's counts changed by these amounts. H takes their mean, in no order."""
        downs, ups = self.down.at[(*pair, teacher)].add(down), self.up.at[(*pair, teacher)].add(up)
        row = Tally(downs[pair], ups[pair], self.model[pair])
        mean = row.net / jnp.maximum(row.given, 1e-6) * (1 - (1 - RATE) ** row.given)
        return Tally(downs, ups, self.model.at[pair].set(mean))

    def then(self, later: "Tally") -> "Tally":
        """This feedback followed by `later`."""
        model = (1 - RATE) ** later.given * self.model + later.model
        return Tally(self.down + later.down, self.up + later.up, model)

    def resigned(self, down: Array, up: Array) -> "Tally":
        """As if each pair's disapprovals had had the sign `down` and its approvals the sign `up`.

        Signs are -1, +1, or 0 for feedback that was never given.
        """

        def signed(sign: int) -> Array:
            return self.down * (down == sign)[..., None] + self.up * (up == sign)[..., None]

        new = Tally(signed(-1), signed(1), self.model)
        # Order matters only while both signs remain; a run of one sign has a closed form.
        one_sign = jnp.sign(new.net) * (1 - (1 - RATE) ** new.given)
        return new._replace(model=jnp.where(down * up == -1, up * self.model, one_sign))
