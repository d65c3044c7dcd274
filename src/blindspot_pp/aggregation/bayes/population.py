"""The Gibbs sampler's step for the population's weights and the annotators' skills.

The confusion rows are summed out, which leaves Gamma(total) / Gamma(total + n) for each row. That
is an integral over a Beta(total, n) variable. Given those variables, the weights are independent of
each other, and so are the skills, so each takes its own Metropolis step at the same time.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from blindspot_pp.aggregation.bayes.unknowns import LEAST_PROBABILITY, Unknowns


class Likelihood(NamedTuple):
    """What the labels say about some values, given the Beta variables and all other values."""

    rate: np.ndarray  # shaped like the values
    counts: np.ndarray  # only those above 0
    place: np.ndarray  # per count, its value's flat position
    rest: np.ndarray  # per count, the rest of its concentration

    def at(self, values: np.ndarray) -> np.ndarray:
        concentration = self.rest + values.take(self.place)
        terms = gammaln(concentration + self.counts) - gammaln(concentration)
        return _totals(self.place, terms, values.shape) - self.rate * values


class Population(NamedTuple):
    """The parameters above the confusion rows, in every chain."""

    weights: np.ndarray  # (chain, truth, label)
    skill: np.ndarray  # (chain, annotator)
    level: np.ndarray  # (chain, 1): the mean skill

    @classmethod
    def typical(cls, unknowns: Unknowns, n_chains: int) -> "Population":
        weights = np.tile(unknowns.row_prior / unknowns.rate, (n_chains, 1, 1))
        skill = np.full((n_chains, len(unknowns.fixed)), unknowns.skill)
        return cls(weights, skill, skill[:, :1])

    def next(
        self, rng: np.random.Generator, unknowns: Unknowns, counts: np.ndarray
    ) -> "Population":
        """One step, given the labels counted in each (chain, free row, label)."""
        weights, skill, level = self
        n_classes = counts.shape[-1]
        n = np.einsum("crl->cr", counts)
        chain, row = np.nonzero(n)
        counts, truth = counts[chain, row], unknowns.truth[row]
        who = chain * skill.shape[1] + unknowns.annotator[row]
        kind = chain * n_classes + truth
        total = n_classes + weights.sum(axis=2).take(kind) + skill.take(who)
        rate = -np.log(np.maximum(rng.beta(total, n[chain, row]), LEAST_PROBABILITY))

        given = np.flatnonzero(counts > 0)
        at, label = np.divmod(given, n_classes)
        counts, entry, who_gave = counts.take(given), kind[at] * n_classes + label, who[at]
        right = label == truth[at]
        by_kind = _totals(kind, rate, (*weights.shape[:2], 1))
        seen = Likelihood(by_kind, counts, entry, 1 + right * skill.take(who_gave))
        weights = _gamma_step(rng, weights, seen, unknowns.row_prior, unknowns.rate)

        by_annotator = _totals(who, rate, skill.shape)
        seen = Likelihood(
            by_annotator, counts[right], who_gave[right], 1 + weights.take(entry[right])
        )
        skill = _gamma_step(rng, skill, seen, 1, 1 / level)
        return Population(weights, *_level_step(rng, skill, level, seen, unknowns.skill))


def _level_step(
    rng: np.random.Generator, skill: np.ndarray, level: np.ndarray, seen: Likelihood, median: float
) -> tuple[np.ndarray, np.ndarray]:
    """The level moves once with the skills held, and once taking them along.

    The first mixes well when annotators give many labels, and the second when they give few.
    """
    n_annotators, total = skill.shape[1], skill.sum(axis=1, keepdims=True)
    step = 2 / np.sqrt(n_annotators)

    def prior(level: np.ndarray) -> np.ndarray:
        return -(np.log(level / median) ** 2) / 2

    level = _metropolis(rng, level, lambda x: prior(x) - n_annotators * np.log(x) - total / x, step)
    relative = skill / level
    level = _metropolis(
        rng, level, lambda x: prior(x) + seen.at(relative * x).sum(axis=1, keepdims=True), 2 * step
    )
    return relative * level, level


def _gamma_step(
    rng: np.random.Generator,
    values: np.ndarray,
    seen: Likelihood,
    shape: np.ndarray | float,
    rate: np.ndarray,
) -> np.ndarray:
    """A step for values with a Gamma prior."""
    step = 2 / np.sqrt(np.maximum(shape, 0.5) + _totals(seen.place, None, values.shape))
    return _metropolis(rng, values, lambda x: seen.at(x) + shape * np.log(x) - rate * x, step)


def _metropolis(
    rng: np.random.Generator,
    now: np.ndarray,
    log_density: Callable[[np.ndarray], np.ndarray],
    step: np.ndarray | float,
) -> np.ndarray:
    """A step in the log of each value. `log_density` is that of the logs."""
    proposed = now * np.exp(step * rng.standard_normal(now.shape))
    gain = log_density(proposed) - log_density(now)
    return np.where(gain > -rng.standard_exponential(now.shape), proposed, now)


def _totals(index: np.ndarray, terms: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    return np.bincount(index, terms, prod(shape)).reshape(shape)
