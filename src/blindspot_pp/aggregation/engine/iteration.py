"""Alternates sweeps with a method's own step, until they settle."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from blindspot_pp.aggregation.engine.parameters import Parameters
from blindspot_pp.aggregation.engine.sweep import Sweeps, Totals
from blindspot_pp.progress import progress

_SETTLED = 1e-8  # what counts as converged when every iteration was asked for
_CACHED_NUMBERS = 1 << 16  # temporaries of this size stay in a core's own cache


class Run(NamedTuple):
    """Where an iteration ended."""

    parameters: Any
    converged: bool
    n_iter: int


def iterate(
    maximise: Callable[[Totals], Parameters],
    sweeps: Sweeps,
    start: Parameters,
    max_iter: int,
    tol: float,
) -> Run:
    """Repeat a sweep and `maximise` until the totals move by less than `tol` per label."""
    parameters, previous, change, n_iter = start, None, np.inf, 0
    with progress("Fitting", None if tol else max_iter) as advance:
        while n_iter < max_iter and change >= tol:
            totals = sweeps.totals(parameters)
            parameters, counts = maximise(totals), np.asarray(totals.labels)
            n_iter += 1
            if previous is not None and (tol or n_iter == max_iter):
                change = _moved(counts, previous)
            previous = counts
            advance()
    return Run(parameters, change < (tol or _SETTLED), n_iter)


def _moved(now: np.ndarray, before: np.ndarray) -> float:
    """A chi-square distance that tracks the gain in log-likelihood per label.

    Unlike a difference of two log-likelihoods, it is not drowned by float32 rounding.
    """
    n_parts = 1 + now.size // _CACHED_NUMBERS
    parts = zip(np.array_split(now, n_parts), np.array_split(before, n_parts), strict=True)
    return float(sum(((a - b) ** 2 / (a + b + 1e-30)).sum() for a, b in parts) / now.sum())
