"""Policy Shaping that learns how often each teacher is right, by one-coin Dawid-Skene.

Each (observation, action) pair is an item, bad (class 0) or good (class 1), and each feedback is
a label. Labels alone cannot tell right teachers from wrong ones: turning every class and every
reliability around fits them equally well. The learner's own estimates of return break that tie,
as the items' prior.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap

from blindspot_pp.aggregation.engine import kernel
from blindspot_pp.domains import END
from blindspot_pp.domains.q_learning import Memory
from blindspot_pp.teaching.learner import Pupil
from blindspot_pp.teaching.tally import Tally

_STRANGER = 0.7  # the reliability of a teacher who has not yet given feedback
_PRIOR_ODDS = 3.0  # returns alone move a pair's log odds by less than this
_NEGLIGIBLE = 0.1  # a gap in return counts for little below this share of the whole range
# A confused teacher repeats the same mistake, so no amount of feedback makes a pair certain.
# Without this floor, reward could never overrule such a teacher.
_DOUBT = 0.01


@dataclass(frozen=True, kw_only=True)
class ReliabilityShaping(Pupil):
    """Weigh each teacher by an estimated reliability, which is updated after every episode.

    A teacher who is right half the time is ignored, and one who is mostly wrong is read in
    reverse. There is nothing to tune.
    """

    def start(self, n_observations: int, n_actions: int, n_teachers: int) -> Memory:
        memory = super().start(n_observations, n_actions, n_teachers)
        pairs = (n_observations, n_actions)
        memory = memory.with_tables(
            legal=jnp.ones(pairs, bool),
            tried=jnp.zeros(pairs, bool),
            reward=jnp.zeros(pairs, jnp.float32),
            following=jnp.full(pairs, END, jnp.int32),
        )
        return memory.with_counters(reliability=jnp.full(n_teachers, _STRANGER, jnp.float32))

    def chances(self, row: Memory, q: Array, legal: Array, attended: Array) -> Array:
        evidence = _evidence(row.tables["feedback"], row.counters["reliability"])
        good = kernel.posterior(evidence, 0.0)[0][:, 1]
        return self._boltzmann(q, legal, jnp.log(_DOUBT + (1 - 2 * _DOUBT) * good))

    def observe(self, row: Memory, action: Array, reward: Array, following: Array) -> Memory:
        taken = jnp.arange(row.tables["tried"].size) == action
        latest: dict = {"tried": True, "reward": reward, "following": following}
        return row.with_tables(**{k: jnp.where(taken, v, row.tables[k]) for k, v in latest.items()})

    def end_episode(self, memory: Memory, q: Array, earned: Array) -> Memory:
        @sequential_vmap  # XLA sums over short axes four times as fast one run at a time
        def updated(tables: dict, q: Array, reliability: Array) -> Array:
            # A pair's own Q value sinks from its start at 0 with every use, which would count
            # against whatever the teacher recommends. Looking one step ahead avoids that.
            value = jnp.where(tables["legal"], q, -jnp.inf).max(axis=1)
            ahead = jnp.where(tables["following"] == END, 0, value[tables["following"]])
            prior = prior_from_returns(tables["reward"] + self.discount * ahead, tables["tried"])
            return refit(tables["feedback"], prior, reliability)

        memory = super().end_episode(memory, q, earned)
        reliability = updated(memory.tables, q, memory.counters["reliability"])
        return memory.with_counters(reliability=reliability)

    def _note(self, row: Memory, taken: Array, legal: Array, attended: Array) -> Memory:
        return super()._note(row, taken, legal, attended).with_tables(legal=legal)


def prior_from_returns(returns: Array, tried: Array) -> Array:
    """The chance that each pair is good, by its return against the others of its observation.

    So a wasted step looks bad, however good the episode it was part of.
    """
    returns = jnp.where(tried, returns, 0)
    mean = returns.sum(axis=1, keepdims=True) / jnp.maximum(tried.sum(axis=1, keepdims=True), 1)
    lead = jnp.where(tried, returns - mean, 0)
    scale = jnp.ptp(lead, axis=1, keepdims=True) + _NEGLIGIBLE * jnp.ptp(returns)
    return jax.nn.sigmoid(_PRIOR_ODDS * lead / jnp.where(scale > 0, scale, 1))


def refit(feedback: Tally, prior: Array, reliability: Array) -> Array:
    """Two EM steps, from the last estimate or its mirror image, whichever is likelier."""
    cells, counts = _labels(feedback)
    log_prior = jnp.log(jnp.stack([1 - prior.ravel(), prior.ravel()], axis=1))

    def maximise(proba: Array) -> Array:
        totals = jnp.zeros((len(cells), 2), proba.dtype)
        totals = kernel.accumulate(totals, proba, jnp.broadcast_to(cells, counts.shape), counts)
        confusion = kernel.by_annotator(totals, 2)
        right, given = jnp.trace(confusion, axis1=1, axis2=2), confusion.sum(axis=(1, 2))
        # The cap only matters after millions of labels, when float32 would round to 1.
        return jnp.where(given > 0, jnp.minimum((1 + right) / (2 + given), 1 - 1e-6), _STRANGER)

    evidence = _evidence(feedback, reliability)
    proba, fit = kernel.posterior(evidence, log_prior)
    mirrored, mirrored_fit = kernel.posterior(evidence[:, ::-1], log_prior)
    reliability = maximise(jnp.where((mirrored_fit - fit).sum() > 1e-3, mirrored, proba))
    return maximise(kernel.posterior(_evidence(feedback, reliability), log_prior)[0])


def _labels(feedback: Tally) -> tuple[Array, Array]:
    """The kernel's cells and counts: one slot per teacher and sign, the same for every pair."""
    counts = jnp.stack([feedback.down, feedback.up], axis=-1).reshape(feedback.model.size, -1).T
    return jnp.arange(len(counts))[:, None], counts


def _evidence(feedback: Tally, reliability: Array) -> Array:
    confusion = jax.vmap(lambda c: jnp.array([[c, 1 - c], [1 - c, c]]))(reliability)
    return kernel.evidence(jnp.log(kernel.by_cell(confusion)), *_labels(feedback))
