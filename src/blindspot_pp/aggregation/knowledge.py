"""The parts of the model that the user has fixed, as arrays that a jitted step can apply."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from blindspot_pp.aggregation.history import one_coin
from blindspot_pp.aggregation.kernel import IMPOSSIBLE, by_annotator, by_cell
from blindspot_pp.aggregation.setting import Setting

# An estimate of zero is only a guess, so it must lose to the constraint and to gold labels.
_LEAST_ESTIMATE = 1e-30


class Knowledge(NamedTuple):
    """A `Setting` padded to `n_slots` annotators. NaN marks what is free to be estimated."""

    exact: Array  # (annotator, truth): whether this row is "always labelled as itself"
    held_accuracy: Array  # (annotator,)
    prior: Array  # (class,)
    pseudo_counts: Array | None  # (annotator, truth, label)

    @classmethod
    def of(cls, setting: Setting) -> "Knowledge":
        n_annotators, n_classes = len(setting.annotators), len(setting.classes)

        def padded(values: np.ndarray, spare: float) -> np.ndarray:
            slots = np.full((setting.n_slots, *values.shape[1:]), spare, dtype=np.float32)
            slots[:n_annotators] = values
            return slots

        exact = np.zeros((setting.n_slots, n_classes), dtype=bool)
        if setting.safe is not None:
            exact[:, setting.safe] = setting.exact_slots
        prior = np.full(n_classes, np.nan) if setting.prior is None else setting.prior
        pseudo_counts = None if setting.pseudo_counts is None else padded(setting.pseudo_counts, 0)
        held = padded(setting.held_accuracy, np.nan)
        return jax.device_put(cls(exact, held, prior.astype(np.float32), pseudo_counts))

    def counts(self, labels: Array) -> Array:
        """A sweep's (cell, truth) totals as (annotator, truth, label), with history added."""
        counts = by_annotator(labels, len(self.prior))
        return counts if self.pseudo_counts is None else counts + self.pseudo_counts

    def log_table(self, confusion: Array) -> Array:
        """The (cell, truth) log table of an estimated confusion, with the fixed rows put in."""
        n_classes = len(self.prior)
        held = one_coin(self.held_accuracy, n_classes)
        estimated = floored_log(jnp.where(jnp.isnan(held), confusion, held))
        certain = jnp.where(jnp.eye(n_classes, dtype=bool), 0, IMPOSSIBLE)
        return by_cell(jnp.where(self.exact[..., None], certain[None], estimated))

    def log_prior(self, shares: Array) -> Array:
        """The log of the estimated class shares, or of the fixed ones."""
        return floored_log(jnp.where(jnp.isnan(self.prior), shares, self.prior))


def floored_log(probability: Array) -> Array:
    return jnp.log(jnp.maximum(probability, _LEAST_ESTIMATE))


def normalised(counts: Array) -> Array:
    """Shares along the last axis. With nothing counted, the shares are equal."""
    total = counts.sum(axis=-1, keepdims=True)
    return jnp.where(total > 0, counts / jnp.where(total > 0, total, 1), 1 / counts.shape[-1])


def allowed_by(gold: Array, n_classes: int) -> Array:
    """(item, class): every class for most items, and only its own for a gold item."""
    return (gold[:, None] < 0) | (gold[:, None] == jnp.arange(n_classes, dtype=gold.dtype)[None])
