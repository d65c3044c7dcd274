"""Turns evidence that assumes independent labels into probabilities that can be believed."""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from blindspot_pp.aggregation.engine.kernel import IMPOSSIBLE, AnyArray, posterior
from blindspot_pp.aggregation.engine.parameters import Items, Parameters
from blindspot_pp.aggregation.methods.auto.dependence import effective_count


class Tempered(Parameters, kind="tempered"):
    """Dawid-Skene whose log posterior is flattened more, the more evidence went into it.

    An item's *range* adds up how far each of its labels, and the prior, could move the log odds,
    in units of a typical label. The temperature grows more slowly than the range does, so a
    label never moves two classes' odds against its own evidence. The table's last
    column is the range.
    """

    log_prior: AnyArray
    prior_range: AnyArray
    overlap: AnyArray  # from 0, for labels that are independent, to 1
    exponent: AnyArray
    repeat_correlation: AnyArray

    def posterior(self, items: Items) -> tuple[Array, Array]:
        extra_range = jnp.maximum(items.evidence[:, -1:] + self.prior_range - 1, 0)
        temperature = (1 + self.overlap * extra_range) ** self.exponent
        joint = (items.evidence[:, :-1] + self.log_prior[None]) / temperature
        return posterior(joint, items.log_prior)

    def effective_count(self, count: AnyArray) -> AnyArray:
        return effective_count(count, self.repeat_correlation)

    def for_pooled(self) -> Self:
        return replace(self, repeat_correlation=np.zeros((), np.float32))

    def next_label_weight(self, n_labels: AnyArray) -> AnyArray:
        return 1 / (1 + self.overlap * n_labels)


def tempered(
    table: np.ndarray,
    log_prior: np.ndarray,
    weight: np.ndarray,
    n_labels: np.ndarray,
    *,
    overlap: float,
    exponent: float,
    repeat_correlation: float,
) -> Tempered:
    """From the (cell, truth) log confusion, and each cell's weight and number of labels."""
    # A class that the constraint rules out stays ruled out at any temperature.
    ranges = table.max(axis=1) - table.min(axis=1, where=table > IMPOSSIBLE / 2, initial=0)
    counted = n_labels * weight * ranges
    typical = (counted * ranges**2).sum() / counted.sum() if counted.any() else 1.0
    typical = np.sqrt(typical)
    columns = np.column_stack([table, ranges / typical]) * weight[:, None]
    fields = columns, log_prior, np.ptp(log_prior) / typical, overlap, exponent, repeat_correlation
    return Tempered(*(np.asarray(field, dtype=np.float32) for field in fields))
