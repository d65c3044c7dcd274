"""Turns evidence that assumes independent labels into probabilities that can be believed."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from blindspot_pp.aggregation.em import DawidSkene
from blindspot_pp.aggregation.kernel import IMPOSSIBLE, AnyArray


class Tempered(NamedTuple):
    """Dawid-Skene whose log posterior is flattened more, the more evidence went into it.

    An item's *volume* adds up how far each of its labels, and the prior, could move the log odds,
    in units of a typical label. The temperature grows more slowly than the volume does, so a
    label never moves two classes' odds against its own evidence.
    """

    table: AnyArray  # (cell, truth + 1): the label's evidence, then its volume
    log_prior: AnyArray
    prior_volume: AnyArray
    overlap: AnyArray  # from 0, for labels that are independent, to 1
    exponent: AnyArray
    repeat_correlation: AnyArray

    def judge(self, evidence: Array, gold: Array) -> tuple[Array, Array]:
        extra_volume = jnp.maximum(evidence[:, -1:] + self.prior_volume - 1, 0)
        temperature = (1 + self.overlap * extra_volume) ** self.exponent
        joint = (evidence[:, :-1] + self.log_prior[None]) / temperature
        return DawidSkene(self.table, jnp.zeros_like(self.log_prior)).judge(joint, gold)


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
    volume = table.max(axis=1) - table.min(axis=1, where=table > IMPOSSIBLE / 2, initial=0)
    heard = n_labels * weight * volume
    typical = (heard * volume**2).sum() / heard.sum() if heard.any() else 1.0
    typical = np.sqrt(typical)
    columns = np.column_stack([table, volume / typical]) * weight[:, None]
    fields = columns, log_prior, np.ptp(log_prior) / typical, overlap, exponent, repeat_correlation
    return Tempered(*(np.asarray(field, dtype=np.float32) for field in fields))
