"""What every method is, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from blindspot_pp.aggregation.engine.iteration import Run
from blindspot_pp.aggregation.engine.parameters import Parameters
from blindspot_pp.aggregation.engine.sweep import Sweeps
from blindspot_pp.aggregation.problem.problem import Problem
from blindspot_pp.aggregation.problem.setting import Setting
from blindspot_pp.arguments import require_whole, require_within
from blindspot_pp.notices import warn


@dataclass(frozen=True, eq=False)
class Fit:
    """A method's answer as plain arrays, in the order of the problem's ids."""

    proba: np.ndarray
    """(item, class). NaN for an item with no label. It has no rows if they are on a cluster."""
    prior: np.ndarray
    """(class,)"""
    confusion: np.ndarray
    """(annotator, truth, label)"""
    counts: np.ndarray
    """(annotator, truth, label): the expected number of such labels in the data."""
    parameters: Parameters
    """Scores new labels. Its table has `n_slots` annotators; spare ones stand for the unseen."""
    converged: bool
    n_iter: int
    log_likelihood: float
    details: dict[str, Any] = field(default_factory=dict)
    """What only this method has, as values that the file format holds."""


class Method(ABC):
    """A way to aggregate: a small frozen dataclass that holds its own settings."""

    name: ClassVar[str]
    learns_accuracy: ClassVar[bool] = True
    is_corrected: ClassVar[bool] = False
    """Whether known answers correct its fit afterwards, or else enter it as certain items."""

    @abstractmethod
    def fit(self, problem: Problem) -> Fit: ...


class SweepMethod(Method):
    """A method that sees labels only through sweeps, and so also runs across a cluster."""

    @abstractmethod
    def fit_sweeps(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Fit:
        """Fit from `start`, or else from the vote."""

    def fit(self, problem: Problem) -> Fit:
        return self.fit_sweeps(problem.tiled, problem.setting, problem.start)


@dataclass(frozen=True)
class IterativeMethod(SweepMethod):
    """Alternates a sweep (the E step) with its own M step."""

    max_iter: int
    tol: float

    def __post_init__(self) -> None:
        require_whole("max_iter", self.max_iter, 1)
        require_within("tol", self.tol, 0, np.inf)

    def warn_unless_converged(self, run: Run) -> None:
        if self.tol and not run.converged:
            warn(
                f"the {self.name} fit did not converge in {self.max_iter} iterations; for more, "
                f"pass method={type(self).__name__}(max_iter={10 * self.max_iter})"
            )


def conclude(run: Run, sweeps: Sweeps, setting: Setting, model: Any = None) -> Fit:
    """Sweep once more, for the answers.

    `model` has a (cell, truth) log `table` and a `log_prior`. Without one, the sweep's totals
    describe the annotators.
    """
    totals, proba = sweeps.shares(run.parameters)
    counts = setting.unpadded(totals.labels)
    if model is None:
        confusion, prior = counts + np.finfo(np.float32).tiny, np.asarray(totals.items)
    else:
        confusion = np.exp(setting.unpadded(model.table))
        prior = np.exp(np.asarray(model.log_prior))
    return Fit(
        proba=proba,
        prior=prior / prior.sum(dtype=float) if setting.prior is None else setting.prior,
        confusion=confusion,
        counts=counts,
        parameters=run.parameters,
        converged=run.converged,
        n_iter=run.n_iter,
        log_likelihood=np.nan if model is None else float(totals.score),
    )
