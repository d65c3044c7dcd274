"""The parts of the model that the user has fixed, as arrays that NumPy or JAX can apply."""

from typing import NamedTuple

import numpy as np

from blindspot_pp.aggregation.engine.kernel import (
    IMPOSSIBLE,
    AnyArray,
    by_annotator,
    by_cell,
    floored_log,
)
from blindspot_pp.aggregation.problem.history import one_coin
from blindspot_pp.aggregation.problem.setting import Setting


class Fixed(NamedTuple):
    """A `Setting` padded to `n_slots` annotators. NaN or None marks what is left to estimate."""

    exact: AnyArray | None  # (annotator, truth): whether this row is "always labelled as itself"
    held_accuracy: AnyArray | None  # (annotator,)
    prior: AnyArray  # (class,)
    pseudo_counts: AnyArray | None  # (annotator, truth, label)

    @classmethod
    def of(cls, setting: Setting) -> "Fixed":
        n_annotators, n_classes = len(setting.annotators), len(setting.classes)

        def padded(values: np.ndarray, spare: float) -> np.ndarray:
            slots = np.full((setting.n_slots, *values.shape[1:]), spare, dtype=np.float32)
            slots[:n_annotators] = values
            return slots

        exact = None
        if setting.safe is not None:
            exact = np.outer(setting.exact_slots, np.arange(n_classes) == setting.safe)
        prior = np.full(n_classes, np.nan) if setting.prior is None else setting.prior
        pseudo_counts = None if setting.pseudo_counts is None else padded(setting.pseudo_counts, 0)
        held = (
            None if np.isnan(setting.held_accuracy).all() else padded(setting.held_accuracy, np.nan)
        )
        return cls(exact, held, prior.astype(np.float32), pseudo_counts)

    def counts(self, labels: AnyArray) -> AnyArray:
        """A sweep's (cell, truth) totals as (annotator, truth, label), with history added."""
        counts = by_annotator(labels, len(self.prior))
        return counts if self.pseudo_counts is None else counts + self.pseudo_counts

    def log_table(self, confusion: AnyArray) -> AnyArray:
        """The (cell, truth) log table of an estimated confusion, with the fixed rows put in."""
        xp, n_classes = confusion.__array_namespace__(), len(self.prior)
        if self.held_accuracy is not None:
            held = one_coin(self.held_accuracy, n_classes)
            confusion = xp.where(xp.isnan(held), confusion, held)
        logs = floored_log(confusion)
        if self.exact is not None:
            certain = np.float32(IMPOSSIBLE) * (1 - np.eye(n_classes, dtype=np.float32))
            logs = xp.where(self.exact[..., None], certain[None], logs)
        return by_cell(logs)

    def log_prior(self, shares: AnyArray) -> AnyArray:
        """The log of the estimated class shares, or of the fixed ones."""
        xp = shares.__array_namespace__()
        return floored_log(xp.where(xp.isnan(self.prior), shares, self.prior))
