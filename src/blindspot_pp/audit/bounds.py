"""One-sided promises about a rate, from cases that were checked.

Each holds with probability `level` over the draw of the cases, which must be independent.
"""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike


def upper_bound(failures: ArrayLike, n: ArrayLike, level: float) -> np.ndarray:
    """Clopper and Pearson's bound on a rate. The counts may be effective ones, with fractions."""
    successes = np.subtract(n, failures)
    bound = scipy.special.betaincinv(np.add(failures, 1), np.maximum(successes, 1e-12), level)
    return np.where(successes > 0, bound, 1.0)


def cases_needed(rate: float, level: float, seen: float = 0.0) -> int | None:
    """How many cases show that a rate is at most `rate`, if the share `seen` of them fail.

    None if no number would do.
    """
    if seen >= rate:
        return None
    # The bound falls as the cases grow, so double, then halve.
    low, high = 0, 1
    while upper_bound(seen * high, high, level) > rate:
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        enough = upper_bound(seen * middle, middle, level) <= rate
        low, high = (low, middle) if enough else (middle, high)
    return high


def allowed_failures(n: int, rate: float, level: float) -> int:
    """The most failures in `n` cases that show a rate of at most `rate`, or -1 if none do."""
    failures = np.arange(math.floor(n * rate) + 1)
    return int(np.count_nonzero(upper_bound(failures, n, level) <= rate)) - 1


def miss_threshold(scores: ArrayLike, rate: float, level: float) -> float | None:
    """The highest threshold that at most `rate` of new cases score under.

    None if there are fewer scores than `cases_needed`. Tied scores only make it safer.
    """
    ordered = np.sort(np.asarray(scores, dtype=float))
    allowed = allowed_failures(len(ordered), rate, level)
    return None if allowed < 0 else float(ordered[min(allowed, len(ordered) - 1)])
