"""The step that all learners share. A learner holds only settings; its methods are pure."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from blindspot_pp.arguments import require_within
from blindspot_pp.domains.q_learning import Memory, pick
from blindspot_pp.teaching.repair import REPaIR
from blindspot_pp.teaching.tally import Tally

LARGEST = 1e30
"""Rewards and weights stay below this, which leaves float32 room to add them up."""


@dataclass(frozen=True, kw_only=True)
class QLearning:
    """Boltzmann exploration on the Q values, with no teacher. The other learners extend it.

    Feedback only ever steers the choice of action: Q values learn from reward alone. The default
    settings are the published ones. Our choices: tables start at 0, and a step that only hits the
    step limit still looks ahead.

    Args:
        step_size: Alpha, how far a Q value moves towards its target.
        discount: Gamma.
        temperature: Tau, in units of reward. An action that is better by this much is e times
            as likely.
        repair: A filter to put in front of the learner.
    """

    step_size: float = 0.4
    discount: float = 1.0
    temperature: float = 0.3
    repair: REPaIR | None = None

    def __post_init__(self) -> None:
        require_within("step_size", self.step_size, 0, 1)
        require_within("discount", self.discount, 0, 1)
        require_within("temperature", self.temperature, 1 / LARGEST, LARGEST)
        if not isinstance(self.repair, REPaIR | None):
            raise TypeError(f"repair is {self.repair!r}; give REPaIR() or None")

    def asks(self, row: Memory, legal: Array) -> Array | bool:
        """Whether the learner wants the next action watched."""
        return False

    def chances(self, row: Memory, q: Array, legal: Array, attended: Array) -> Array:
        """The probability of each action."""
        return self._boltzmann(q, legal)

    def start(self, n_observations: int, n_actions: int, n_teachers: int) -> Memory:
        pairs = (n_observations, n_actions)
        memory = Memory({}, {"episode": jnp.int32(0)}).with_tables(
            feedback=Tally.none(*pairs, teachers=n_teachers)
        )
        if self.repair is None:
            return memory
        return memory.with_tables(
            held=Tally.none(*pairs, teachers=n_teachers),
            in_episode=jnp.zeros(pairs, bool),
            best_return=jnp.full(pairs, -jnp.inf, jnp.float32),
        )

    def act(
        self, row: Memory, q: Array, legal: Array, attended: Array, draw: Array
    ) -> tuple[Memory, Array]:
        """Choose an action by a uniform `draw`, and remember having taken it."""
        action = pick(self.chances(row, q, legal, attended), draw)
        return self._note(row, jnp.arange(q.size) == action, legal, attended), action

    def observe(self, row: Memory, action: Array, reward: Array, following: Array) -> Memory:
        """`following` is the next observation, or `END`."""
        return row

    def hear(self, row: Memory, action: Array, teacher: Array | int, sign: Array) -> Memory:
        table = "feedback" if self.repair is None else "held"
        return row.with_tables(**{table: row.tables[table].add(action, teacher, sign)})

    def end_episode(self, memory: Memory, q: Array, earned: Array) -> Memory:
        memory = memory.with_counters(episode=memory.counters["episode"] + 1)
        if self.repair is None:
            return memory
        held, visited, best = (memory.tables[k] for k in ("held", "in_episode", "best_return"))
        best = jnp.where(visited, jnp.maximum(best, earned), best)
        return memory.with_tables(
            feedback=memory.tables["feedback"].then(self.repair.filter(held, best)),
            held=jax.tree.map(jnp.zeros_like, held),
            in_episode=jnp.zeros_like(visited),
            best_return=best,
        )

    def _note(self, row: Memory, taken: Array, legal: Array, attended: Array) -> Memory:
        if self.repair is None:
            return row
        return row.with_tables(in_episode=row.tables["in_episode"] | taken)

    def _boltzmann(self, values: Array, among: Array, log_weights: Array | float = 0.0) -> Array:
        # Subtracting before dividing keeps the best action's term finite at any temperature.
        values = jnp.where(among, values, -jnp.inf)
        return jax.nn.softmax((values - values.max()) / self.temperature + log_weights)


@dataclass(frozen=True, kw_only=True)
class Pupil(QLearning):
    """A learner that takes whatever attention it can get."""

    def asks(self, row: Memory, legal: Array) -> Array | bool:
        return True
