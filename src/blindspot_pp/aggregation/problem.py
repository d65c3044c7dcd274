"""What a method is given (`Problem`) and what it gives back (`Fit`)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from blindspot_pp.aggregation.patterns import find_patterns
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.aggregation.sweep import Parameters, Tiled
from blindspot_pp.labels.table import Labels


@dataclass(frozen=True, eq=False)
class Problem:
    """Labels, and what else is known about them."""

    labels: Labels
    setting: Setting
    gold: np.ndarray | None = None
    """Per item, the position of its known class, or -1."""
    start: Parameters | None = None
    """An earlier fit's parameters, to start from instead of the vote."""

    @cached_property
    def tiled(self) -> Tiled:
        return Tiled(find_patterns(self.labels, self.gold), self.setting.n_cells)


@dataclass(frozen=True, eq=False)
class Fit:
    """A method's answer as plain arrays, in the order of the problem's ids."""

    proba: np.ndarray
    """(item, class). NaN for an item with no label."""
    prior: np.ndarray
    """(class,)"""
    confusion: np.ndarray
    """(annotator, truth, label)"""
    counts: np.ndarray
    """(annotator, truth, label): the expected number of such labels in the data."""
    parameters: Parameters
    """Scores new labels. Its table has `n_slots` annotators; the spare ones are strangers."""
    converged: bool
    n_iter: int
    log_likelihood: float
    posterior: Any = None
    """Draws, from a method that samples."""
    echoes: tuple[np.ndarray, np.ndarray] | None = None
    """Annotators compared in pairs and how far each pair errs together, if the method looked."""


@runtime_checkable
class Method(Protocol):
    """A way to aggregate: a small frozen object that holds its own settings."""

    name: ClassVar[str]

    def fit(self, problem: Problem) -> Fit: ...
