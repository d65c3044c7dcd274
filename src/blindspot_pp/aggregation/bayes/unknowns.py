"""Which parameters are left to sample, and their priors, in the form that both samplers use."""

from typing import Any, NamedTuple

import numpy as np

from blindspot_pp.aggregation.bayes.priors import Priors
from blindspot_pp.aggregation.engine.kernel import IMPOSSIBLE, floored_log
from blindspot_pp.aggregation.problem.fixed import Fixed
from blindspot_pp.aggregation.problem.setting import Setting

LEAST_PROBABILITY = 1e-30


class Draws(NamedTuple):
    """Values of the parameters, with any leading axes such as (chain, draw)."""

    prior: np.ndarray  # (..., class)
    confusion: np.ndarray  # (..., annotator, truth, label)

    def spread(self, n: int) -> tuple[np.ndarray, ...]:
        """The chains and positions of `n` evenly spaced draws."""
        shape = self.prior.shape[:2]
        return np.unravel_index(np.arange(n) * (shape[0] * shape[1]) // n, shape)


class Unknowns(NamedTuple):
    """A `Setting` and `Priors` as arrays. A *row* is one annotator's labels for one true class."""

    share_prior: Any  # (class,): Dirichlet concentration
    fixed_shares: Any  # (class,), or None if they are sampled
    row_prior: Any  # (truth, label): a lone source's concentration, or the weights' Gamma shape
    rate: Any  # the weights' Gamma rate
    skill: Any  # the median of the annotators' mean skill
    fixed: Any  # (annotator, truth, label): the rows that are held, and zeros elsewhere
    annotator: Any  # (free row,)
    truth: Any  # (free row,)
    history: Any  # (free row, label): labels counted from earlier work

    @classmethod
    def of(cls, setting: Setting, priors: Priors) -> "Unknowns":
        n_classes = len(setting.classes)
        free = np.full((setting.n_slots, n_classes, n_classes), np.nan, np.float32)
        fixed = np.exp(setting.unpadded(Fixed.of(setting).log_table(free)), dtype=float)
        annotator, truth = np.nonzero(np.isnan(fixed[..., 0]))
        history = np.zeros_like(fixed) if setting.pseudo_counts is None else setting.pseudo_counts
        return cls(
            priors.on_shares(n_classes),
            setting.prior,
            *priors.on_rows(n_classes),
            priors.skill,
            np.nan_to_num(fixed),
            annotator,
            truth,
            history[annotator, truth].astype(float),
        )

    @property
    def size(self) -> int:
        """How many numbers are free among the class shares and the confusion matrices."""
        return (len(self.truth) + (self.fixed_shares is None)) * (len(self.share_prior) - 1)

    @property
    def has_population(self) -> bool:
        """Whether there are several annotators, who then learn from each other."""
        return len(self.fixed) > 1

    def concentration(self, weights: Any, skill: Any) -> Any:
        """The Dirichlet prior of each (..., free row, label), given the population."""
        is_right = self.truth[:, None] == np.arange(len(self.share_prior))[None]
        return 1 + weights[..., self.truth, :] + is_right * skill[..., self.annotator, None]

    def confusion(self, rows: np.ndarray) -> np.ndarray:
        """Whole matrices (..., annotator, truth, label) from the (..., free row, label) rows."""
        confusion = np.empty((*rows.shape[:-2], *self.fixed.shape), rows.dtype)
        confusion[...] = self.fixed
        confusion[..., self.annotator, self.truth, :] = np.maximum(rows, LEAST_PROBABILITY)
        return confusion


class Start(NamedTuple):
    """Where each chain begins."""

    shares: np.ndarray  # (chain, class)
    rows: np.ndarray  # (chain, free row, label)


def side_by_side(draws: Draws, n_slots: int) -> tuple[np.ndarray, np.ndarray]:
    """Several draws for one sweep: a log table (cell, truth x draw) and prior (truth, draw)."""
    n_draws, n_annotators, n_classes, _ = draws.confusion.shape
    table = np.zeros((n_slots, n_classes, n_classes, n_draws), np.float32)
    with np.errstate(divide="ignore"):
        logs = np.log(draws.confusion, dtype=np.float32)
    table[:n_annotators] = np.maximum(logs, IMPOSSIBLE).transpose(1, 3, 2, 0)
    log_prior = floored_log(draws.prior.T.astype(np.float32))
    return table.reshape(n_slots * n_classes, -1), log_prior


def dirichlet(rng: np.random.Generator, concentration: np.ndarray) -> np.ndarray:
    """One draw for each concentration along the last axis."""
    gammas = np.maximum(rng.standard_gamma(concentration), LEAST_PROBABILITY)
    return gammas / np.einsum("...k->...", gammas)[..., None]
