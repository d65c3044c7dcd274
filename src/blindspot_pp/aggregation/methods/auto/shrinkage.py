"""The default method's M step, in which annotators borrow strength from the crowd.

It is NumPy: its many small sums would take JAX longer to compile than a whole fit takes to run.
"""

from functools import cached_property

import numpy as np

from blindspot_pp.aggregation.engine.kernel import normalised
from blindspot_pp.aggregation.engine.sweep import Totals
from blindspot_pp.aggregation.methods.auto.constants import Constants
from blindspot_pp.aggregation.problem.fixed import Fixed
from blindspot_pp.aggregation.problem.history import one_coin


class Crowd:
    """A sweep's totals, and what they lead one to expect of each annotator.

    An annotator's expected matrix is the crowd's, with the odds of a right label scaled by its
    skill. The crowd's is itself shrunk to one accuracy for all classes.
    """

    def __init__(self, totals: Totals, fixed: Fixed, constants: Constants) -> None:
        self._fixed, self._constants = fixed, constants
        self.counts = fixed.counts(np.asarray(totals.labels))  # (annotator, truth, label)
        self.log_prior = fixed.log_prior(normalised(np.asarray(totals.items) + 1))
        self.given = np.einsum("akl->al", self.counts)
        self.n_labels = np.einsum("al->a", self.given)

        # Skill is Cohen's kappa against the estimated classes, so a constant label earns none.
        n_right, pseudo = np.einsum("akk->a", self.counts), constants.pseudo_labels
        by_chance = np.einsum("al,l->a", self.given, np.exp(self.log_prior))
        total = self.n_labels.sum(dtype=float) + 2
        self._accuracy, self._chance = (
            (n.sum(dtype=float) + 1) / total for n in (n_right, by_chance)
        )
        gained, room = n_right - by_chance, (self.n_labels - by_chance).clip(0)
        self._kappa = (gained + pseudo * (self._accuracy - self._chance)) / (
            room + pseudo * (1 - self._chance)
        )
        self.skill = self._kappa.clip(0, 1).astype(np.float32)
        self.proven_skill = gained / (room + 1)  # without the crowd's credit

    @cached_property
    def own_weight(self) -> np.ndarray:
        """Per annotator, how far its own labels decide its matrix.

        A matrix learns from how labels vary, so a source that gives one class, such as a rule,
        takes the crowd's. It keeps its own if sources that do vary show that it picks blindly.
        """
        credible = self._constants.credible_skill
        n_varied = (self.n_labels - np.ascontiguousarray(self.given.T).max(axis=0)).clip(0)
        varied = n_varied / (n_varied + 1)
        can_tell = min(np.average(varied, weights=self.n_labels) / credible, 1)
        return varied + (1 - varied) * np.clip(1 - self.proven_skill / credible, 0, 1) * can_tell

    def strength(self) -> float:
        """How many labels the expected matrices are worth: more, the less annotators stray.

        It is the moment estimate of a Dirichlet-multinomial's concentration.
        """
        expected = self._expected(np.ones_like(self._by_truth))
        variance = 1 - np.einsum("akl,akl->ak", expected, expected)
        expected *= self._by_truth[..., None]
        expected -= self.counts
        own = self.own_weight[:, None]
        squares, n = np.einsum("akl,akl->ak", expected, expected), self._by_truth * own
        weight = self._is_free / (n + self._constants.pseudo_labels) ** 2
        excess = np.sum(weight * (squares * own**2 - n * variance), dtype=float)
        scale = np.sum(weight * variance * n * (n - 1).clip(0), dtype=float)
        return float((scale + 1) / (max(excess, 0) + 1 / self._constants.pseudo_labels))

    def log_table(self, strength: float) -> np.ndarray:
        """The (cell, truth) log of each annotator's counts, shrunk to its expected matrix."""
        total = self._by_truth * self.own_weight[:, None] + np.float32(strength)
        confusion = self._expected(strength / total)
        confusion += self.counts * (self.own_weight[:, None] / total)[..., None]
        return self._fixed.log_table(confusion)

    def shared_bias(self) -> float:
        """How much more often, on average, a class gets another label than its own."""
        rows = normalised(np.einsum("a,akl->kl", self.skill + 1e-3, self.counts))
        return float(np.exp(self.log_prior) @ (rows.max(axis=1) - np.diag(rows)))

    def _expected(self, scale: np.ndarray) -> np.ndarray:
        """The (annotator, truth, label) expected matrices, each row times its `scale`."""
        scale = scale / (1 + np.diag(self._matrix) * (self._odds - 1))
        rows = np.empty_like(self.counts)  # which keeps the sweep's layout
        np.multiply(scale[..., None], self._matrix, out=rows)
        np.einsum("akk->ak", rows)[...] *= self._odds
        return rows

    @cached_property
    def _matrix(self) -> np.ndarray:
        """The crowd's (truth, label) matrix. A row that cannot err says nothing about others."""
        counts = (
            self.counts if self._fixed.exact is None else self.counts * self._is_free[..., None]
        )
        pooled, pseudo = np.einsum("akl->kl", counts).astype(float), self._constants.pseudo_labels
        accuracy = (np.trace(pooled) + pseudo - 1) / (pooled.sum() + pseudo)
        coin = one_coin(np.array([accuracy]), len(pooled))[0]
        matrix = normalised(pooled + self._constants.crowd_pseudo_labels * coin)
        return np.asfortranarray(matrix, np.float32)  # as the sweep's totals are laid out

    @cached_property
    def _odds(self) -> np.ndarray:
        """(annotator, 1): the odds of a right label, against the crowd's."""
        mean = self._accuracy
        margin = min(mean, 1 - mean) / 100  # keeps the odds finite
        accuracy = np.clip(self._chance + (1 - self._chance) * self._kappa, margin, 1 - margin)
        odds = (accuracy / (1 - accuracy) * (1 - mean) / mean) ** self.own_weight
        return odds.astype(np.float32)[:, None]

    @cached_property
    def _by_truth(self) -> np.ndarray:
        return np.einsum("akl->ak", self.counts)

    @property
    def _is_free(self) -> np.ndarray:
        return np.ones_like(self._by_truth) if self._fixed.exact is None else ~self._fixed.exact
