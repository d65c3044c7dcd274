"""The default method's M step, in which annotators borrow strength from the crowd.

It is NumPy: its many small sums would take JAX longer to compile than a whole fit takes to run.
"""

from typing import NamedTuple

import numpy as np

from blindspot_pp.aggregation.engine.kernel import normalised
from blindspot_pp.aggregation.engine.sweep import Totals
from blindspot_pp.aggregation.problem.fixed import Fixed
from blindspot_pp.aggregation.problem.history import one_coin


class CrowdPriors(NamedTuple):
    """The settings of `Auto` that this step uses."""

    pseudo_labels: float
    crowd_pseudo_labels: float
    credible_skill: float


class Crowd:
    """A sweep's totals, and what they lead one to expect of each annotator.

    An annotator's expected matrix is the crowd's, with the odds of a right label scaled by its
    skill. The crowd's is itself shrunk to one accuracy for all classes.
    """

    def __init__(self, totals: Totals, fixed: Fixed, priors: CrowdPriors) -> None:
        pseudo_labels, crowd_pseudo_labels, credible_skill = priors
        self._fixed, self._pseudo_labels = fixed, pseudo_labels
        self.counts = counts = fixed.counts(np.asarray(totals.labels))
        self.log_prior = fixed.log_prior(normalised(np.asarray(totals.items) + 1))
        self.by_truth = np.einsum("akl->ak", counts)
        self.given = given = np.einsum("akl->al", counts)
        self.n_labels = n_labels = np.einsum("al->a", given)
        n_right, n_classes = np.einsum("akk->a", counts), len(self.log_prior)

        # A row that cannot err says nothing about the others.
        is_free = np.ones_like(self.by_truth) if fixed.exact is None else ~fixed.exact
        free_right = np.sum(np.einsum("akk->ak", counts) * is_free, dtype=float) + pseudo_labels - 1
        coin = free_right / (np.sum(self.by_truth * is_free, dtype=float) + pseudo_labels)
        pooled = np.einsum(
            "akl->kl", counts if fixed.exact is None else counts * is_free[..., None]
        )
        pooled += crowd_pseudo_labels * one_coin(np.array([coin]), n_classes)[0]
        self.matrix, self._is_free = normalised(pooled), is_free

        # Skill is Cohen's kappa against the estimated classes, so a constant label earns none.
        by_chance = np.einsum("al,l->a", given, np.exp(self.log_prior))
        total = n_labels.sum(dtype=float)
        mean = (n_right.sum(dtype=float) + 1) / (total + 2)
        chance = (by_chance.sum(dtype=float) + 1) / (total + 2)
        skill = (n_right - by_chance + pseudo_labels * (mean - chance)) / (
            (n_labels - by_chance).clip(0) + pseudo_labels * (1 - chance)
        )
        self.skill = skill.clip(0, 1).astype(np.float32)
        self.proven_skill = (n_right - by_chance) / ((n_labels - by_chance).clip(0) + 1)
        # A matrix learns from how labels vary, so a source that gives one class, such as a rule,
        # takes the crowd's. It keeps its own if sources that do vary show that it picks blindly.
        n_varied = (n_labels - np.ascontiguousarray(given.T).max(axis=0)).clip(0)
        varied = n_varied / (n_varied + 1)
        can_tell = min(np.average(varied, weights=n_labels) / credible_skill, 1)
        is_blind = np.clip(1 - self.proven_skill / credible_skill, 0, 1) * can_tell
        self.own_weight = varied + (1 - varied) * is_blind
        margin = min(mean, 1 - mean) / 100  # keeps the odds finite
        accuracy = np.clip(chance + (1 - chance) * skill, margin, 1 - margin)
        odds = (accuracy / (1 - accuracy) * (1 - mean) / mean) ** self.own_weight
        self._odds = odds.astype(np.float32)[:, None]

    def strength(self) -> float:
        """How many labels the expected matrices are worth: more, the less annotators stray.

        It is the moment estimate of a Dirichlet-multinomial's concentration.
        """
        expected = self._expected(np.ones_like(self.by_truth))
        variance = 1 - np.einsum("akl,akl->ak", expected, expected)
        expected *= self.by_truth[..., None]
        expected -= self.counts
        own = self.own_weight[:, None]
        squares, n = np.einsum("akl,akl->ak", expected, expected), self.by_truth * own
        weight = self._is_free / (n + self._pseudo_labels) ** 2
        excess = np.sum(weight * (squares * own**2 - n * variance), dtype=float)
        scale = np.sum(weight * variance * n * (n - 1).clip(0), dtype=float)
        return float((scale + 1) / (max(excess, 0) + 1 / self._pseudo_labels))

    def log_table(self, strength: float) -> np.ndarray:
        """The (cell, truth) log of each annotator's counts, shrunk to its expected matrix."""
        total = self.by_truth * self.own_weight[:, None] + np.float32(strength)
        confusion = self._expected(strength / total)
        confusion += self.counts * (self.own_weight[:, None] / total)[..., None]
        return self._fixed.log_table(confusion)

    def shared_bias(self) -> float:
        """How much more often, on average, a class gets another label than its own."""
        rows = normalised(np.einsum("a,akl->kl", self.skill + 1e-3, self.counts))
        return float(np.exp(self.log_prior) @ (rows.max(axis=1) - np.diag(rows)))

    def _expected(self, scale: np.ndarray) -> np.ndarray:
        """The (annotator, truth, label) expected matrices, each row times its `scale`."""
        scale = scale / (1 + np.diag(self.matrix) * (self._odds - 1))
        rows = np.empty_like(self.counts)  # which keeps the sweep's layout
        np.multiply(scale[..., None], self.matrix, out=rows)
        np.einsum("akk->ak", rows)[...] *= self._odds
        return rows
