"""The default method."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp

from blindspot_pp.aggregation.em import DawidSkene
from blindspot_pp.aggregation.knowledge import Knowledge, normalised
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.aggregation.sweep import Parameters, Sweeps, Totals
from blindspot_pp.aggregation.swept import Estimate, Iterated


@dataclass(frozen=True)
class Auto(Iterated):
    """Dawid-Skene with a prior that favours the diagonal and keeps class shares off 0 and 1."""

    name: ClassVar[str] = "auto"
    max_iter: int = 1000
    tol: float = 1e-7

    def estimate(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Estimate:
        return self.iterate(_most_probable, sweeps, setting, start)


def _most_probable(totals: Totals, known: Knowledge) -> DawidSkene:
    n_classes = len(known.prior)
    confusion = normalised(known.counts(totals.labels) + (1 / n_classes + jnp.eye(n_classes))[None])
    return DawidSkene(known.log_table(confusion), known.log_prior(normalised(totals.items + 1)))
