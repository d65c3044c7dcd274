"""Samples the same posterior as NUTS, at a cost per step that follows the number of labels.

Each step draws every item's class in one sweep for all chains, then the parameters given those
classes, which is conjugate but for the population.
"""

from itertools import accumulate

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from blindspot_pp.aggregation.bayes.averaging import joint_by_draw
from blindspot_pp.aggregation.bayes.population import Population
from blindspot_pp.aggregation.bayes.unknowns import (
    Draws,
    Start,
    Unknowns,
    dirichlet,
    side_by_side,
)
from blindspot_pp.aggregation.engine.kernel import AnyArray
from blindspot_pp.aggregation.engine.parameters import Items, Parameters
from blindspot_pp.aggregation.engine.patterns import Patterns
from blindspot_pp.aggregation.engine.sweep import Tiled
from blindspot_pp.aggregation.problem.setting import Setting
from blindspot_pp.progress import progress


class Drawing(Parameters):
    """Parameters under which each item takes one class at random in each chain."""

    log_prior: AnyArray  # (truth, chain), as the table is (cell, truth x chain)
    salt: AnyArray  # (chain,): fresh random bits for this sweep

    def posterior(self, items: Items) -> tuple[Array, Array]:
        odds = joint_by_draw(items, self.log_prior)
        below = list(accumulate(odds))
        threshold = _uniform(self.salt, items.position) * below.pop()
        drawn = sum((total <= threshold for total in below), jnp.zeros(threshold.shape, int))
        # Neither branch changes anything, but without one XLA repeats the draw for every class.
        drawn = lax.cond(self.salt[0] > 0, jnp.positive, jnp.abs, drawn)
        is_drawn = drawn.T[:, None] == jnp.arange(len(odds))[None, :, None]
        shares = is_drawn.reshape(len(is_drawn), -1).astype(odds.dtype)
        return shares, jnp.zeros(len(shares), shares.dtype)


class Chains:
    """The state of all chains, which can be run on for as long as needed."""

    def __init__(
        self,
        patterns: Patterns,
        setting: Setting,
        unknowns: Unknowns,
        start: Start,
        rng: np.random.Generator,
    ) -> None:
        self._tiled = Tiled(patterns.one_by_one(), setting.n_cells, start.shares.size)
        self._n_slots, self._unknowns, self._rng = setting.n_slots, unknowns, rng
        self._state = Draws(start.shares, unknowns.confusion(start.rows))
        self._population = Population(rng, unknowns, len(start.shares))

    def sample(self, warmup: int, draws: int, thin: int) -> Draws:
        """Draws with the axes (chain, draw), `thin` steps apart, after `warmup` more steps."""
        kept = Draws(*(np.empty((len(x), draws, *x.shape[1:]), np.float32) for x in self._state))
        with progress("Sampling by Gibbs steps", warmup + draws * thin) as advance:
            for step in range(-warmup, draws * thin):
                self._step(is_warmup=step < 0)
                if step >= 0 and step % thin == thin - 1:
                    kept.prior[:, step // thin], kept.confusion[:, step // thin] = self._state
                advance()
        return kept

    def _step(self, is_warmup: bool) -> None:
        unknowns, rng = self._unknowns, self._rng
        shares = self._state.prior
        n_chains, n_classes = shares.shape
        salt = rng.integers(2**32, size=n_chains, dtype=np.uint32)
        totals = self._tiled.totals(Drawing(*side_by_side(self._state, self._n_slots), salt))
        labels = np.asarray(totals.labels).reshape(-1, n_classes, n_classes, n_chains)
        counts = labels[unknowns.annotator, :, unknowns.truth].transpose(2, 0, 1) + unknowns.history

        if unknowns.fixed_shares is None:
            items = np.asarray(totals.items).reshape(n_classes, n_chains).T
            shares = dirichlet(rng, unknowns.share_prior + items)
        concentration = unknowns.row_prior[unknowns.truth]
        if unknowns.has_population:
            self._population.step(counts, tune=is_warmup)
            concentration = unknowns.concentration(self._population.weights, self._population.skill)
        rows = dirichlet(rng, concentration + counts)
        self._state = Draws(shares, unknowns.confusion(rows))


def _uniform(salt: Array, position: Array) -> Array:
    """(chain, item) numbers in [0, 1).

    MurmurHash3's finaliser does the mixing: `jax.random` would take longer than the whole sweep.
    """

    def mixed(bits: Array) -> Array:
        for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
            bits = (bits ^ (bits >> shift)) * jnp.uint32(factor)
        return bits

    bits = mixed(mixed(position.astype(jnp.uint32))[None] + salt[:, None])
    return (bits >> 8).astype(jnp.float32) / 2**24
