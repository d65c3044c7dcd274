"""Finds labels that cannot support the model, or that contradict the constraint."""

import numpy as np

from blindspot_pp.aggregation.problem import Problem
from blindspot_pp.notices import listing, warn

_CLEAR_Z = 5.0
_CLEAR_RATE_RATIO = 0.75


def warn_if_unidentified(problem: Problem) -> None:
    """Agreement between labels on one item is the only source of accuracy, but for gold."""
    setting = problem.setting
    if problem.gold is not None or setting.pseudo_counts is not None or len(setting.classes) == 1:
        return
    most = problem.labels.per_item.max()
    remedy = "so the probabilities rest on assumptions; add labels, gold= or history="
    if most == 1:
        warn(f"no item has more than one label: accuracy cannot be learned, {remedy}")
    elif most == 2 and setting.safe is None:
        warn(f"no item has more than two labels: accuracy cannot be fully learned, {remedy}")


def check_constraint(problem: Problem) -> None:
    """Refuse gold labels that the constraint rules out, and warn if the labels reject it."""
    labels, setting = problem.labels, problem.setting
    several = np.count_nonzero(setting.exact) > 1
    if setting.safe is None or (problem.gold is None and not several):
        return
    exact = setting.exact[labels.annotator] * (1 if labels.count is None else labels.count)
    item, n_items = labels.item, len(labels.items)
    n_unsafe = np.bincount(item, exact * (labels.label != setting.safe), n_items)
    safe_class = listing([setting.classes[setting.safe]])
    if (
        problem.gold is not None
        and (clash := (problem.gold == setting.safe) & (n_unsafe > 0)).any()
    ):
        raise ValueError(
            f"gold gives the safe class {safe_class} to {listing(labels.items[clash])}, which the "
            "constraint rules out because of their other labels; correct the gold labels, or "
            "constrain only the annotators that are exact"
        )
    weights = 1 if labels.weights is None else labels.weights
    if several and _rejects_safe_row(np.bincount(item, exact, n_items), n_unsafe, weights):
        warn(
            f"the labels reject the constraint: annotators seem to mislabel some {safe_class} "
            "items, and each such slip forces an item out of that class. The constraint is for "
            "exact feedback; for an ordinary crowd leave it off"
        )


def _rejects_safe_row(n: np.ndarray, n_unsafe: np.ndarray, weights: np.ndarray | int) -> bool:
    """Whether a label is far less often unsafe when few of the item's other labels are.

    Under the constraint one unsafe label settles the class, so the number of them says nothing
    about the next label. Slips on safe items break that.
    """

    def rate_given(most_others_unsafe: bool) -> tuple[float, float]:
        def counted(others_unsafe: np.ndarray) -> np.ndarray:
            return (others_unsafe > 0) & ((2 * others_unsafe > n - 1) == most_others_unsafe)

        unsafe = np.sum(weights * n_unsafe * counted(n_unsafe - 1))
        total = unsafe + np.sum(weights * (n - n_unsafe) * counted(n_unsafe))
        rate = (unsafe + 1) / (total + 2)
        return rate, rate * (1 - rate) / (total + 1)

    (low, low_variance), (high, high_variance) = rate_given(False), rate_given(True)
    is_clear = high - low > _CLEAR_Z * np.sqrt(low_variance + high_variance)
    return bool(is_clear and low < _CLEAR_RATE_RATIO * high)
