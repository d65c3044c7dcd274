"""Methods that need only sweeps over the labels, and so also run across a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from blindspot_pp.aggregation.kernel import by_annotator
from blindspot_pp.aggregation.problem import Fit, Problem
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.aggregation.sweep import Parameters, Sweeps, Totals
from blindspot_pp.aggregation.votes import Votes
from blindspot_pp.arguments import require_whole
from blindspot_pp.notices import warn
from blindspot_pp.progress import progress

_SETTLED = 1e-8  # what counts as converged when every iteration was asked for


class Estimate(NamedTuple):
    """Where a method ended. Without a model of its own, its totals describe the annotators."""

    parameters: Parameters
    converged: bool
    n_iter: int
    model: Any = None  # anything with a (cell, truth) log `table` and a `log_prior`
    log_likelihood: float | None = None  # if the last sweep does not give it
    echoes: tuple[np.ndarray, np.ndarray] | None = None


class SweptMethod(ABC):
    """Estimates parameters from sums, then judges every item in one last sweep."""

    name: ClassVar[str]

    @abstractmethod
    def estimate(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Estimate:
        """Fit the parameters, from `start` or else from the vote."""

    def fit(self, problem: Problem) -> Fit:
        setting = problem.setting
        estimate = self.estimate(problem.tiled, setting, problem.start)
        totals, proba = problem.tiled.shares(estimate.parameters, len(setting.classes))
        return self.conclude(estimate, totals, proba, setting)

    def conclude(
        self, estimate: Estimate, totals: Totals, proba: np.ndarray, setting: Setting
    ) -> Fit:
        """The fit that an estimate and its last sweep amount to."""
        n_classes = len(setting.classes)

        def unpadded(table: Any) -> np.ndarray:
            return by_annotator(np.asarray(table), n_classes)[: len(setting.annotators)]

        counts = unpadded(totals.labels)
        if estimate.model is None:
            confusion, prior = counts + np.finfo(np.float32).tiny, np.asarray(totals.items)
        else:
            confusion = np.exp(unpadded(estimate.model.table))
            prior = np.exp(np.asarray(estimate.model.log_prior))
        stated = estimate.log_likelihood
        return Fit(
            proba=proba,
            prior=prior / prior.sum(dtype=float) if setting.prior is None else setting.prior,
            confusion=confusion,
            counts=counts,
            parameters=estimate.parameters,
            converged=estimate.converged,
            n_iter=estimate.n_iter,
            log_likelihood=float(totals.score) if stated is None else stated,
            echoes=estimate.echoes,
        )


@dataclass(frozen=True)
class Majority(SweptMethod):
    """Vote shares. Gold labels and the constraint hold, but annotators are not weighed."""

    name: ClassVar[str] = "majority"

    def estimate(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Estimate:
        if setting.pseudo_counts is not None:
            warn("history is not used: a majority vote gives every annotator the same weight")
        return Estimate(Votes.of(setting, constrained=True), True, n_iter=0, log_likelihood=np.nan)


@dataclass(frozen=True)
class Iterated(SweptMethod):
    """Alternates a sweep (the E step) with the method's own M step."""

    max_iter: int
    tol: float

    def __post_init__(self) -> None:
        require_whole("max_iter", self.max_iter, 1)
        if not self.tol >= 0:
            raise ValueError(f"tol must be 0 or more; got {self.tol!r}")

    def iterate(
        self, maximise: Callable[[Totals], Any], sweeps: Sweeps, start: Parameters
    ) -> Estimate:
        """Repeat a sweep and `maximise` until the totals move by less than `tol` per label."""
        parameters, previous, change, n_iter = start, None, np.inf, 0
        with progress(f"Fitting {self.name}", None if self.tol else self.max_iter) as advance:
            while n_iter < self.max_iter and change >= self.tol:
                totals = sweeps.totals(parameters)
                parameters, counts = maximise(totals), np.asarray(totals.labels)
                previous, change = counts, np.inf if previous is None else _moved(counts, previous)
                n_iter += 1
                advance()
        return Estimate(parameters, change < (self.tol or _SETTLED), n_iter, parameters)

    def conclude(
        self, estimate: Estimate, totals: Totals, proba: np.ndarray, setting: Setting
    ) -> Fit:
        if self.tol and not estimate.converged:
            warn(
                f"the {self.name} fit did not converge in {self.max_iter} iterations; for more, "
                f"pass method={type(self).__name__}(max_iter={10 * self.max_iter})"
            )
        return super().conclude(estimate, totals, proba, setting)


def _moved(now: np.ndarray, before: np.ndarray) -> float:
    """A chi-square distance that tracks the gain in log-likelihood per label.

    Unlike a difference of two log-likelihoods, it is not drowned by float32 rounding.
    """
    return float(((now - before) ** 2 / (now + before + 1e-30)).sum() / now.sum())
