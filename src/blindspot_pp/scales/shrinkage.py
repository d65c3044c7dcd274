"""Shrinks each annotator towards the crowd, as far as the marginal likelihood asks."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

_STEPS = 30
_PRIOR_COUNTS = np.geomspace(2, 512, 17)[:, None]


class Shrunk(NamedTuple):
    values: np.ndarray
    variances: np.ndarray
    mean: float
    variance: float
    """Of the annotators' true values around their `mean`."""


def shrink_means(estimate: np.ndarray, precision: np.ndarray, usual: float) -> Shrunk:
    """The normal-normal model. One made-up annotator, `usual` from the mean, keeps it proper."""
    variance = usual**2
    for _ in range(_STEPS):
        trust = precision / (precision + 1 / variance)
        centre = np.average(estimate, weights=trust + 1e-12)
        deviation = trust * (estimate - centre)
        before, variance = variance, (deviation @ deviation + usual**2) / (trust.sum() + 1)
        if abs(variance - before) < 1e-4 * variance:
            break
    return Shrunk(centre + deviation, (1 - trust) * variance, float(centre), float(variance))


def shrink_variances(squares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Variances from sums of `squares`, under a scaled inverse chi-squared prior."""
    prior = _PRIOR_COUNTS
    typical = np.full_like(prior, squares.sum() / freedom.sum())
    for _ in range(4):
        trust = freedom / (freedom + prior)
        variances = (prior * typical + squares) / (prior + freedom)
        typical = np.sum(squares / variances / (freedom + prior), 1, keepdims=True) * typical
        typical /= trust.sum(1, keepdims=True)
    total = prior * typical + squares
    evidence = gammaln((prior + freedom) / 2) - gammaln(prior / 2)
    evidence += (prior * np.log(prior * typical) - (prior + freedom) * np.log(total)) / 2
    evidence = evidence.sum(axis=1)
    return np.average(total / (prior + freedom), 0, np.exp(evidence - evidence.max()))
