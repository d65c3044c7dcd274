"""Each item's class probabilities, averaged over draws of the parameters."""

from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array

from blindspot_pp.aggregation.bayes.unknowns import Draws, side_by_side
from blindspot_pp.aggregation.engine.kernel import AnyArray
from blindspot_pp.aggregation.engine.parameters import Items, Parameters
from blindspot_pp.aggregation.engine.patterns import Patterns
from blindspot_pp.aggregation.engine.sweep import Tiled
from blindspot_pp.aggregation.problem.setting import Setting

_DRAWS_PER_SWEEP = 20
_FEWEST_DRAWS, _MOST_DRAWS = 100, 400
_WORK = 1e8  # entries x classes x draws


class Averaging(Parameters):
    """Parameters under which an item's shares are the mean of those of several draws."""

    log_prior: AnyArray  # (truth, draw), as the table is (cell, truth x draw)

    def posterior(self, items: Items) -> tuple[Array, Array]:
        odds = joint_by_draw(items, self.log_prior)
        shares = (odds / reduce(jnp.add, odds)[None]).mean(axis=1).T
        return shares, jnp.zeros(len(shares), shares.dtype)


def joint_by_draw(items: Items, log_prior: Array) -> Array:
    """(truth, draw, item) odds, at most 1. With items last, XLA works on many at a time."""
    joint = items.evidence.T.reshape(*log_prior.shape, -1) + log_prior[..., None]
    joint += items.log_prior.T[:, None]
    return jnp.exp(joint - reduce(jnp.maximum, joint)[None])


def average(patterns: Patterns, setting: Setting, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (item, class), and the expected counts (annotator, truth, label)."""
    n_patterns, n_classes = len(patterns.size), len(setting.classes)
    tiled = Tiled(patterns._replace(of_item=np.arange(n_patterns)), setting.n_cells, n_classes)
    n_draws = np.clip(_WORK / (patterns.size.sum() * n_classes), _FEWEST_DRAWS, _MOST_DRAWS)
    n_sweeps = int(n_draws) // _DRAWS_PER_SWEEP
    proba, labels = np.zeros((n_patterns + 1, n_classes)), np.zeros((setting.n_cells, n_classes))
    chosen = draws.spread(n_sweeps * _DRAWS_PER_SWEEP)
    for places in np.split(np.array(chosen), n_sweeps, axis=1):
        some = Draws(*(values[tuple(places)] for values in draws))
        totals, shares = tiled.shares(Averaging(*side_by_side(some, setting.n_slots)))
        proba[:-1] += shares
        labels += np.asarray(totals.labels)
    proba[-1] = np.nan
    by_item = (proba / n_sweeps).astype(np.float32).take(patterns.of_item, axis=0)
    return by_item, setting.unpadded(labels / n_sweeps)
