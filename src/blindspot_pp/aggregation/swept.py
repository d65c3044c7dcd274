"""Methods that need only sweeps over the labels, and so also run across a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from blindspot_pp.aggregation.knowledge import Knowledge
from blindspot_pp.aggregation.problem import Fit, Problem
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.aggregation.sweep import Parameters, Sweeps, Totals
from blindspot_pp.aggregation.votes import Votes
from blindspot_pp.notices import warn
from blindspot_pp.progress import progress


class Estimate(NamedTuple):
    """Where a method ended. Without a model of its own, its totals describe the annotators."""

    parameters: Parameters
    converged: bool
    n_iter: int
    model: Any = None  # anything with a (cell, truth) log `table` and a `log_prior`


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

        def by_annotator(table: Any) -> np.ndarray:
            slots = np.asarray(table).reshape(-1, n_classes, n_classes)
            return slots[: len(setting.annotators)].swapaxes(1, 2)

        counts = by_annotator(totals.labels)
        if estimate.model is None:
            confusion, prior = counts + np.finfo(np.float32).tiny, np.asarray(totals.items)
        else:
            confusion = np.exp(by_annotator(estimate.model.table))
            prior = np.exp(np.asarray(estimate.model.log_prior))
        return Fit(
            proba=proba,
            prior=prior / prior.sum(dtype=float) if setting.prior is None else setting.prior,
            confusion=confusion,
            counts=counts,
            parameters=estimate.parameters,
            converged=estimate.converged,
            n_iter=estimate.n_iter,
            log_likelihood=np.nan if estimate.model is None else float(totals.score),
        )


@dataclass(frozen=True)
class Majority(SweptMethod):
    """Vote shares. Gold labels and the constraint hold, but annotators are not weighed."""

    name: ClassVar[str] = "majority"

    def estimate(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Estimate:
        if setting.pseudo_counts is not None:
            warn("history is not used: a majority vote gives every annotator the same weight")
        return Estimate(Votes.of(setting, constrained=True), converged=True, n_iter=0)


@dataclass(frozen=True)
class Iterated(SweptMethod):
    """Alternates a sweep (the E step) with the method's own M step."""

    max_iter: int
    tol: float

    def __post_init__(self) -> None:
        if not isinstance(self.max_iter, int | np.integer) or self.max_iter < 1:
            raise ValueError(f"max_iter must be a whole number, 1 or more; got {self.max_iter!r}")
        if not self.tol >= 0:
            raise ValueError(f"tol must be 0 or more; got {self.tol!r}")

    def iterate(
        self,
        maximise: Callable[[Totals, Knowledge], Any],
        sweeps: Sweeps,
        setting: Setting,
        start: Parameters | None,
    ) -> Estimate:
        """Repeat until the expected counts move by less than `tol` per label."""
        known = Knowledge.of(setting)
        parameters = Votes.of(setting, constrained=False) if start is None else start
        previous, change, n_iter = None, np.inf, 0
        with progress(f"Fitting {self.name}", None if self.tol else self.max_iter) as advance:
            while n_iter < self.max_iter and change >= self.tol:
                totals = sweeps.totals(parameters)
                parameters, moved = _step(maximise, totals, previous or totals, known)
                previous, change = totals, np.inf if previous is None else float(moved)
                n_iter += 1
                advance()
        converged = change < (self.tol or type(self).tol)
        if self.tol and not converged:
            warn(
                f"the {self.name} fit did not converge in {n_iter} iterations; for more, pass "
                f"method={type(self).__name__}(max_iter={10 * n_iter})"
            )
        return Estimate(parameters, converged, n_iter, parameters)


@partial(jax.jit, static_argnums=0)
def _step(
    maximise: Callable[[Totals, Knowledge], Any], totals: Totals, previous: Totals, known: Knowledge
) -> tuple[Any, Array]:
    # This chi-square distance tracks the gain in log-likelihood per label, but unlike a difference
    # of two log-likelihoods it is not drowned by float32 rounding.
    now, before = totals.labels, previous.labels
    moved = jnp.sum((now - before) ** 2 / (now + before + 1e-30)) / now.sum()
    return maximise(totals, known), moved
