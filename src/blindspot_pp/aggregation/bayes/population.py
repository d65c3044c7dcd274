"""The Gibbs sampler's step for the population's weights and the annotators' skills.

The confusion rows are summed out. The skills are then independent of each other, so each takes its
own Metropolis step at the same time. The weights are tied by Gamma(total) / Gamma(total + n) for
each row, which is an integral over a Beta(total, n) variable, and are independent given those.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from blindspot_pp.aggregation.bayes.unknowns import LEAST_PROBABILITY, Unknowns

LogDensity = Callable[[np.ndarray], np.ndarray]

_BEST_RATE = 0.44  # of accepted steps, for a random walk in one dimension
_LONGEST_STRIDE = 5  # a prior that is nearly flat in the log would otherwise lead to an overflow


class Rising(NamedTuple):
    """Rising factorials, of which the labels' likelihood is made once the rows are summed out."""

    counts: np.ndarray  # per factorial, its length
    place: np.ndarray  # the flat position of the value in its base
    rest: np.ndarray  # the rest of its base

    def log_at(self, values: np.ndarray) -> np.ndarray:
        """The log of the product of each value's factorials."""
        base = self.rest + values.take(self.place)
        return _totals(self.place, gammaln(base + self.counts) - gammaln(base), values.shape)


class Metropolis:
    """Random-walk steps in the logs of independent values, each with a stride of its own."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> None:
        self._rng, self._stride, self._n_tuned = rng, np.ones(shape), 0

    def step(self, now: np.ndarray, log_density: LogDensity, tune: bool) -> np.ndarray:
        """`log_density` is that of the logs. Tuning disturbs it, so only the warm-up may `tune`."""
        proposed = now * np.exp(self._stride * self._rng.standard_normal(now.shape))
        gain = log_density(proposed) - log_density(now)
        is_taken = gain > -self._rng.standard_exponential(now.shape)
        if tune:
            self._n_tuned += 1
            self._stride *= np.exp((is_taken - _BEST_RATE) * 2 / self._n_tuned**0.5)
            self._stride = np.minimum(self._stride, _LONGEST_STRIDE)
        return np.where(is_taken, proposed, now)


class Population:
    """The parameters above the confusion rows, in every chain."""

    def __init__(self, rng: np.random.Generator, unknowns: Unknowns, n_chains: int) -> None:
        self._rng, self._unknowns = rng, unknowns
        self.weights = np.tile(unknowns.row_prior / unknowns.rate, (n_chains, 1, 1))
        self.skill = np.full((n_chains, len(unknowns.fixed)), unknowns.skill)
        self._level = self.skill[:, :1]
        self._of_weights, self._of_skill, self._of_level, self._of_scale = (
            Metropolis(rng, x.shape) for x in (self.weights, self.skill, self._level, self._level)
        )

    def step(self, counts: np.ndarray, tune: bool) -> None:
        """One step, given the labels counted in each (chain, free row, label)."""
        unknowns, weights, skill = self._unknowns, self.weights, self.skill
        n_classes = counts.shape[-1]
        n = np.einsum("crl->cr", counts)
        chain, row = np.nonzero(n)
        n, counts, truth = n[chain, row], counts[chain, row], unknowns.truth[row]
        who = chain * skill.shape[1] + unknowns.annotator[row]
        kind = chain * n_classes + truth
        given = np.flatnonzero(counts > 0)
        at, label = np.divmod(given, n_classes)
        counts, entry, who_gave = counts.take(given), kind[at] * n_classes + label, who[at]
        right = label == truth[at]

        total = n_classes + weights.sum(axis=2).take(kind) + skill.take(who)
        log_beta = np.log(np.maximum(self._rng.beta(total, n), LEAST_PROBABILITY))
        rate = unknowns.rate - _totals(kind, log_beta, (*weights.shape[:2], 1))
        entries = Rising(counts, entry, 1 + right * skill.take(who_gave))
        self.weights = weights = self._of_weights.step(
            weights, lambda x: entries.log_at(x) + unknowns.row_prior * np.log(x) - rate * x, tune
        )

        rights = Rising(counts[right], who_gave[right], 1 + weights.take(entry[right]))
        rows = Rising(n, who, n_classes + weights.sum(axis=2).take(kind))
        self._move_skill(lambda x: rights.log_at(x) - rows.log_at(x), tune)

    def _move_skill(self, likelihood: LogDensity, tune: bool) -> None:
        """The skills move, then their mean level: once with them held, once taking them along.

        The first mixes well when annotators give many labels, and the second when they give few.
        """
        skill = self._of_skill.step(
            self.skill, lambda x: likelihood(x) + np.log(x) - x / self._level, tune
        )
        n_annotators, total = skill.shape[1], skill.sum(axis=1, keepdims=True)

        def prior(level: np.ndarray) -> np.ndarray:
            return -(np.log(level / self._unknowns.skill) ** 2) / 2

        level = self._of_level.step(
            self._level, lambda x: prior(x) - n_annotators * np.log(x) - total / x, tune
        )
        relative = skill / level
        self._level = self._of_scale.step(
            level, lambda x: prior(x) + likelihood(relative * x).sum(axis=1, keepdims=True), tune
        )
        self.skill = relative * self._level


def _totals(index: np.ndarray, terms: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.bincount(index, terms, prod(shape)).reshape(shape)
