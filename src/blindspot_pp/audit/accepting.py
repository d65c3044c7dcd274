"""The least confidence at which unchecked answers can be used with a bound on their error."""

import math
from typing import NamedTuple

import numpy as np

from blindspot_pp.audit.bounds import cases_needed, upper_bound

# A sequence of tests ends at its first failure, which one early mistake can cause. So there are
# several, from different starts, and they share the risk equally.
_SEQUENCES = 3


class Acceptance(NamedTuple):
    threshold: float
    """Items at least this confident are accepted. Infinite if none is."""
    least_error: float
    """If none is, the smallest error, in whole per cent, at which some would be."""
    audit_needed: int | None
    """If none is, about how large an audit would do if its share of mistakes stayed the same."""


def acceptance(
    confidence: np.ndarray, wrong: np.ndarray, weights: np.ndarray, error: float, level: float
) -> Acceptance:
    """Test ever lower thresholds on a random sample, each until one fails.

    `confidence` and `wrong` come from fits that have not seen the item's answer, and `weights`
    count the items that each stands for.
    """
    n_checked = len(weights)
    if not weights.any():
        return Acceptance(np.inf, 1.0, None)
    order = np.flatnonzero(weights)[np.argsort(-confidence[weights > 0], kind="stable")]
    confidence, wrong, weights = confidence[order], wrong[order], weights[order]
    ends = np.flatnonzero(np.diff(confidence, append=-1))  # equally sure items go together
    above = np.cumsum(weights)[ends]
    seen = np.cumsum(weights * wrong)[ends] / above
    n = above**2 / np.cumsum(weights**2)[ends]  # Kish's effective size
    each = 1 - (1 - level) / _SEQUENCES
    bound = upper_bound(seen * n, n, each)
    if_flawless = upper_bound(0, n, each)

    def starts(error: float) -> np.ndarray:
        # They must not depend on the mistakes. The first is the earliest that could pass.
        first = np.append(if_flawless[:-1] <= error, True).argmax()
        sizes = np.linspace(above[first], above[-1], _SEQUENCES, endpoint=False)
        return np.searchsorted(above, sizes)

    passed = np.append(bound <= error, False)
    reached = [start + passed[start:].argmin() - 1 for start in starts(error) if passed[start]]
    if reached:
        last = max(reached)
        return Acceptance(0.0 if last == len(ends) - 1 else confidence[ends[last]], error, None)
    looser = np.arange(math.floor(100 * error) + 1, 101) / 100
    least_error = next((e for e in looser if (bound[starts(e)] <= e).any()), 1.0)
    needed = [
        math.ceil(n_checked * cases / n[start])
        for start in starts(error)
        if (cases := cases_needed(error, each, seen[start]))
    ]
    return Acceptance(np.inf, float(least_error), min(needed, default=None))
