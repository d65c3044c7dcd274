"""Samples the same posterior as NUTS, at a cost per step that follows the number of labels.

Each step draws every item's class in one sweep for all chains, then the parameters given those
classes, which is conjugate but for the population.
"""

from itertools import accumulate
from typing import NamedTuple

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
from blindspot_pp.aggregation.kernel import AnyArray
from blindspot_pp.aggregation.patterns import Patterns
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.aggregation.sweep import Tiled
from blindspot_pp.progress import progress


class Drawing(NamedTuple):
    """Parameters under which each item takes one class at random in each chain."""

    table: AnyArray  # (cell, truth x chain)
    log_prior: AnyArray  # (truth, chain)
    salt: AnyArray  # (chain,): fresh random bits for this sweep

    def judge(self, evidence: Array, gold: Array) -> tuple[Array, Array]:
        odds = joint_by_draw(evidence, self.log_prior, gold)
        below = list(accumulate(odds))
        threshold = _uniform(self.salt, gold) * below.pop()
        drawn = sum((total <= threshold for total in below), jnp.zeros(threshold.shape, int))
        # Neither branch changes anything, but without one XLA repeats the draw for every class.
        drawn = lax.cond(self.salt[0] > 0, jnp.positive, jnp.abs, drawn)
        is_drawn = drawn.T[:, None] == jnp.arange(len(odds))[None, :, None]
        shares = is_drawn.reshape(len(gold), -1).astype(evidence.dtype)
        return shares, jnp.zeros(len(gold), evidence.dtype)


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
        self._tiled = Tiled(_one_by_one(patterns, rng), setting.n_cells)
        self._n_slots, self._unknowns, self._rng = setting.n_slots, unknowns, rng
        self._state = Draws(start.shares, unknowns.confusion(start.rows))
        self._population = Population.typical(unknowns, len(start.shares))

    def sample(self, warmup: int, draws: int, thin: int) -> Draws:
        """Draws with the axes (chain, draw), `thin` steps apart, after `warmup` more steps."""
        kept = Draws(*(np.empty((len(x), draws, *x.shape[1:]), np.float32) for x in self._state))
        with progress("Sampling by Gibbs steps", warmup + draws * thin) as advance:
            for step in range(-warmup, draws * thin):
                self._step()
                if step >= 0 and step % thin == thin - 1:
                    kept.prior[:, step // thin], kept.confusion[:, step // thin] = self._state
                advance()
        return kept

    def _step(self) -> None:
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
            self._population = self._population.next(rng, unknowns, counts)
            concentration = unknowns.concentration(self._population.weights, self._population.skill)
        rows = dirichlet(rng, concentration + counts)
        self._state = Draws(shares, unknowns.confusion(rows))


def _one_by_one(patterns: Patterns, rng: np.random.Generator) -> Patterns:
    """Each item as a pattern of its own, with a random negative tag in place of "no gold"."""
    repeats = patterns.weight.astype(np.intp)
    start, size, gold = (a.repeat(repeats) for a in (patterns.start, patterns.size, patterns.gold))
    gold = np.where(gold < 0, rng.integers(-(2**15), 0, len(gold), dtype=np.int16), gold)
    return patterns._replace(start=start, size=size, gold=gold, weight=np.ones(len(gold)))


def _uniform(salt: Array, tags: Array) -> Array:
    """(chain, item) numbers in [0, 1). The items' tags tell one tile from another.

    MurmurHash3's finaliser does the mixing: `jax.random` would take longer than the whole sweep.
    """

    def mixed(bits: Array) -> Array:
        for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
            bits = (bits ^ (bits >> shift)) * jnp.uint32(factor)
        return bits

    place = jnp.arange(len(tags), dtype=jnp.uint32)
    tile = mixed(tags.astype(jnp.uint32) + (place << 16)).sum(dtype=jnp.uint32)
    bits = mixed(mixed(tile + place)[None] + salt[:, None])
    return (bits >> 8).astype(jnp.float32) / 2**24
