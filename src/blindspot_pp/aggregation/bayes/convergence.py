"""Whether chains have run long enough to be believed.

The tests hold these figures to ArviZ's. We do not call it: its import takes 0.7 s and its
statistics three times as long, where a whole small fit takes 0.15 s.
"""

from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.special import ndtri

from blindspot_pp.aggregation.bayes.unknowns import Draws, Unknowns

MOST_R_HAT = 1.05
LEAST_ESS = 100
_MOST_DIVERGENT = 0.005
_MOST_WATCHED = 64


class Diagnostics(NamedTuple):
    """The worst figures among the class shares and the confusion entries with the most labels."""

    sampler: str
    """"nuts" or "gibbs"."""
    r_hat: float
    """Rank-normalised split R-hat. It is near 1 when the chains agree."""
    ess: float
    """The bulk effective sample size: how many independent draws these are worth."""
    divergences: int
    """Draws at which NUTS lost its path. Gibbs steps have none."""
    n_draws: int
    """Over all chains."""

    @property
    def is_mixed(self) -> bool:
        return self.r_hat <= MOST_R_HAT and self.ess >= LEAST_ESS

    @property
    def is_smooth(self) -> bool:
        return self.divergences <= _MOST_DIVERGENT * self.n_draws

    @property
    def ok(self) -> bool:
        return self.is_mixed and self.is_smooth

    def __str__(self) -> str:
        text = f"R-hat {self.r_hat:.2f}, effective sample size {self.ess:,.0f}"
        return text + f", {self.divergences:,} divergences" * (self.sampler == "nuts")


def watched(unknowns: Unknowns, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """The (annotator, truth, label) of the free entries with the most of the given counts."""
    free = counts[unknowns.annotator, unknowns.truth]
    row, label = np.unravel_index(np.argsort(-free, axis=None)[:_MOST_WATCHED], free.shape)
    return unknowns.annotator[row], unknowns.truth[row], label


def diagnose(
    sampler: str, draws: Draws, entries: tuple[np.ndarray, ...], divergences: int = 0
) -> Diagnostics:
    annotator, truth, label = entries
    values = np.concatenate([draws.prior, draws.confusion[..., annotator, truth, label]], axis=-1)
    n_chains, length, _ = values.shape
    n_draws = n_chains * length
    values = values.reshape(n_draws, -1).T
    values = values[values.min(axis=1) < values.max(axis=1)]
    if not len(values):  # everything is held, so any number of draws is enough
        return Diagnostics(sampler, 1.0, float(max(n_draws, LEAST_ESS)), divergences, n_draws)
    scores = np.empty(values.shape)
    by_rank = ndtri((np.arange(n_draws) + 5 / 8) / (n_draws + 1 / 4))
    np.put_along_axis(scores, values.argsort(axis=1), by_rank[None], axis=1)
    chains = scores.T.reshape(n_chains, length, -1)
    halves = chains[:, length % 2 :].reshape(2 * n_chains, length // 2, -1)
    ess = effective_sample_size(halves)
    ess = np.where(ess > 0, ess, n_draws)  # draws that alternate can give a negative estimate
    r_hat = split_gelman_rubin(chains)
    return Diagnostics(sampler, float(r_hat.max()), float(ess.min()), divergences, n_draws)
