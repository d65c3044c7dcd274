"""The least confidence at which unchecked answers can be used with a bound on their error."""

import math
from typing import NamedTuple

import numpy as np

from blindspot_pp.audit.bounds import cases_needed, upper_bound

# A sequence of tests ends at its first failure, which one early mistake can cause. So there are
# several, from different starts, and they share the risk equally.
_SEQUENCES = 3
_ROUNDING = 5e-7  # of single precision


class Acceptance(NamedTuple):
    threshold: float
    """Items at least this confident are accepted. Infinite if none is."""
    least_error: float
    """If none is, the smallest error, in whole per cent, at which some would be."""
    audit_needed: int | None
    """If none is, about how large an audit would do if its share of mistakes stayed the same."""


def acceptance(
    confidence: np.ndarray,
    wrong: np.ndarray,
    final: np.ndarray,
    weights: np.ndarray,
    error: float,
    level: float,
) -> Acceptance:
    """Test ever lower thresholds on a random sample, each until one fails.

    `confidence` and `wrong` come from fits that have not seen the item's answer. `final` is its
    confidence under the fit whose answers are to be accepted, and only sets the threshold's scale.
    `weights` count the items that each stands for.
    """
    n_checked = len(weights)
    if not weights.any():
        return Acceptance(np.inf, 1.0, None)
    order = np.flatnonzero(weights)[np.argsort(-confidence[weights > 0], kind="stable")]
    confidence, wrong, final, weights = (a[order] for a in (confidence, wrong, final, weights))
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

    def threshold_for(error: float) -> float:
        passed = np.append(bound <= error, False)
        reached = [start + passed[start:].argmin() - 1 for start in starts(error) if passed[start]]
        return _keeping(final, ends[max(reached)] + 1) if reached else np.inf

    if np.isfinite(threshold := threshold_for(error)):
        return Acceptance(threshold, error, None)
    looser = np.arange(math.floor(100 * error) + 1, 101) / 100
    least_error = next((e for e in looser if np.isfinite(threshold_for(e))), 1.0)
    needed = [
        math.ceil(n_checked * cases / n[start])
        for start in starts(error)
        if (cases := cases_needed(error, each, seen[start]))
    ]
    return Acceptance(np.inf, float(least_error), min(needed, default=None))


def _keeping(final: np.ndarray, n: int) -> float:
    """The lowest threshold that keeps at most `n` of the sample.

    Items with the same labels are equally sure in the final fit, but not across held-out fits. If
    the tests passed only some of them, none may be accepted.
    """
    if n == len(final):
        return 0.0
    ordered = np.sort(final)[::-1]
    gaps = np.flatnonzero(ordered[:n] - ordered[1 : n + 1] > 2 * _ROUNDING)
    return float(ordered[gaps[-1]] - _ROUNDING) if len(gaps) else np.inf
