"""When to ask, so as to stay within a query budget."""

from dataclasses import dataclass

import numpy as np

from blindspot_pp.classifier.detector.model import ALMOST_SURE, Fit
from blindspot_pp.classifier.detector.noise import known_blind, n_visits


@dataclass(frozen=True)
class QueryRates:
    """How often a threshold asks, on future steps like those that the feedback came from."""

    probability: np.ndarray  # rising
    share_from: np.ndarray  # of the steps at each probability or above, and a last 0
    known_share: float  # of the labelled steps, at observations known to be blind spots

    @classmethod
    def of(cls, fit: Fit) -> "QueryRates":
        visits = n_visits(fit.counts)
        share = visits / visits.sum()
        # An observation met once stands for those not met yet, which have no label of their own.
        probability = np.where(visits > 1, fit.posterior, fit.prior)
        falling = np.argsort(-probability)
        from_top = np.append(0, visits[falling].cumsum()) / visits.sum()
        return cls(probability[falling[::-1]], from_top[::-1], share[known_blind(fit.counts)].sum())

    def rate(self, threshold: float) -> float:
        return float(self.share_from[self.probability.searchsorted(threshold, side="right")])

    def threshold(self, budget: float) -> float:
        """The lowest threshold within the budget, but never one that passes a known blind spot."""
        dropped = len(self.share_from) - self.share_from[::-1].searchsorted(budget, side="right")
        return min(float(self.probability[dropped - 1]), ALMOST_SURE) if dropped else 0.0
