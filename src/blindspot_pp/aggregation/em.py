"""Maximum-likelihood Dawid-Skene."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from blindspot_pp.aggregation.kernel import IMPOSSIBLE, posterior
from blindspot_pp.aggregation.knowledge import Knowledge, allowed_by, normalised
from blindspot_pp.aggregation.problem import Fit
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.aggregation.sweep import Parameters, Sweeps, Totals
from blindspot_pp.aggregation.swept import Estimate, Iterated
from blindspot_pp.aggregation.votes import Votes
from blindspot_pp.notices import listing, warn

_VANISHED_ITEMS = 0.05


class DawidSkene(NamedTuple):
    """Parameters under which an item's labels are independent, given its class."""

    table: Array  # (cell, truth): log confusion
    log_prior: Array

    def judge(self, evidence: Array, gold: Array) -> tuple[Array, Array]:
        allowed = allowed_by(gold, len(self.log_prior))
        return posterior(evidence, jnp.where(allowed, self.log_prior[None], IMPOSSIBLE))


@dataclass(frozen=True)
class EM(Iterated):
    """Dawid-Skene by maximum likelihood, started from the vote, with one matrix per annotator.

    It stops once an iteration gains about `tol` in log-likelihood per label, or after `max_iter`
    iterations. `tol=0` runs every iteration.
    """

    name: ClassVar[str] = "em"
    max_iter: int = 1000
    tol: float = 1e-9

    def estimate(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Estimate:
        start = start or Votes.of(setting, constrained=False)
        known = jax.device_put(Knowledge.of(setting))
        return self.iterate(lambda totals: _most_likely(totals, known), sweeps, start)

    def conclude(
        self, estimate: Estimate, totals: Totals, proba: np.ndarray, setting: Setting
    ) -> Fit:
        fit = super().conclude(estimate, totals, proba, setting)
        was_given = fit.counts.sum(axis=(0, 1)) > 0
        vanished = was_given & (np.asarray(totals.items) < _VANISHED_ITEMS)
        if vanished.any() and setting.prior is None:
            warn(
                f"the fit is degenerate: no item ends in class {listing(setting.classes[vanished])}"
                ', though that label occurs; use method="auto", or fix the shares with prior='
            )
        return fit


@jax.jit
def _most_likely(totals: Totals, known: Knowledge) -> DawidSkene:
    counts = known.counts(totals.labels)
    is_stranger = counts.sum(axis=(1, 2), keepdims=True) == 0
    confusion = normalised(jnp.where(is_stranger, counts.sum(axis=0, keepdims=True), counts))
    return DawidSkene(known.log_table(confusion), known.log_prior(normalised(totals.items)))
