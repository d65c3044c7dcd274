"""Measures which labels err together, from their residuals about each item's class.

A label's residual for class k is whether it names k, less how often its annotator names k on that
class's items. Given the class, independent labels have uncorrelated residuals. Every measure here
is a sum over items, so it can be taken a partition at a time.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from blindspot_pp.aggregation.engine.parameters import Parameters
from blindspot_pp.aggregation.engine.patterns import Patterns
from blindspot_pp.aggregation.engine.sweep import Sweeps

# Hard items alone leave pairs of annotators about this correlated; above the next they are copies.
_ORDINARY_CORRELATION, _COPY_CORRELATION = 0.3, 0.85
_CLEAR_Z = 3.0
# Outvoting one dissenter is no sign of error: a pair must also depart from others who agree.
_FEWEST_DEPARTURES = 2
# The busiest annotators are compared in pairs, as many as this much work allows.
_PAIR_WORK, _FEWEST_COMPARED, _MOST_COMPARED = 2e7, 16, 128
# Repeats count as copies until they are seen to vary.
_REPEAT_PSEUDO_VARIANCE = 0.5
# Chance alone gives n independent labels a squared correlation of up to about this much over n.
_CHANCE_SQUARED = 0.5
# Items with few labels cannot show a correlation, and then a mild one for real crowds is assumed.
_TYPICAL_CORRELATION, _TYPICAL_PSEUDO_LABELS = 0.002, 100


@dataclass(frozen=True, eq=False)
class Dependence:
    """Labels that repeat another voice: their own annotator's, or that of one it errs with."""

    compared: np.ndarray
    """The annotators that were compared in pairs."""
    together: np.ndarray
    """(compared, compared): from 0 for an ordinary pair to 1 for copies."""
    weight: np.ndarray
    """Per annotator slot, its share of a voice."""
    repeat_correlation: float

    @classmethod
    def none(cls, n_slots: int) -> "Dependence":
        return cls(np.zeros(0, dtype=int), np.zeros((0, 0)), np.ones(n_slots), 0.0)

    def __bool__(self) -> bool:
        return bool(self.together.any() or self.repeat_correlation)


class Residuals:
    """The residuals of all labels, about the classes that some parameters give the items."""

    def __init__(self, sweeps: Sweeps, parameters: Parameters) -> None:
        self._sweeps, self._parameters = sweeps, parameters
        totals = sweeps.totals(parameters)
        n_classes = len(totals.items)
        counts = np.asarray(totals.labels).reshape(-1, n_classes, n_classes)
        per_class = np.einsum("alk->ak", counts)
        recall = np.einsum("akk->ak", counts) / np.maximum(per_class, 1e-30)
        self._by_cell = (np.eye(n_classes, dtype=np.float32) - recall[:, None]).reshape(
            -1, n_classes
        )
        self._n_labels = per_class.sum(axis=1)
        self._n_items = float(np.sum(np.asarray(totals.items)))

    def dependence(self) -> Dependence:
        n_slots, n_classes = len(self._n_labels), self._by_cell.shape[1]
        n_active = np.count_nonzero(self._n_labels)
        if n_active < 2:  # a single source's repeats are all the evidence there is
            return Dependence.none(n_slots)
        affordable = np.clip(
            _PAIR_WORK / self._n_items / n_classes, _FEWEST_COMPARED, _MOST_COMPARED
        )
        busiest = np.argsort(-self._n_labels.round(), kind="stable")
        compared = np.sort(busiest[: min(n_active, int(affordable))])
        column = np.full(n_slots, -1, dtype=np.int32)
        column[compared] = np.arange(len(compared))
        sums = self._sweeps.measure(
            self._parameters, partial(_dependence_sums, self._by_cell, column)
        )
        products, squares, shared, opposed, repeat_products, repeat_squares, n_repeats = sums

        excess = products / np.sqrt(squares * squares.T + 1e-30) - _ORDINARY_CORRELATION
        together = np.minimum(excess / (_COPY_CORRELATION - _ORDINARY_CORRELATION), 1)
        together[excess * np.sqrt(shared) < _CLEAR_Z] = 0
        together[opposed < _FEWEST_DEPARTURES] = 0
        np.fill_diagonal(together, 0)
        weight = np.ones(n_slots)
        own_items = np.maximum(self._n_labels[compared], np.diag(shared)).clip(1)
        weight[compared] = 1 / (1 + (together * shared).sum(axis=1) / own_items)

        varied = (repeat_squares - repeat_products) / (repeat_squares + _REPEAT_PSEUDO_VARIANCE)
        repeats = float(np.clip(1 - varied, 0, 1)) if n_repeats else 0.0
        return Dependence(compared, together, weight, repeats)

    def correlation(self, skill: np.ndarray, dependence: Dependence) -> tuple[float, float]:
        """The correlation left between an item's labels once dependence is discounted.

        It comes as what the labels show, and as what is likely where they can show little.
        """
        n_classes = self._by_cell.shape[1]
        # Skill weighs the residuals, so that noise from spammers does not hide the rest.
        residual = self._by_cell * np.repeat(skill, n_classes)[:, None]
        weight = np.repeat(dependence.weight, n_classes).astype(np.float32)[:, None]
        table = np.hstack([weight * residual, weight * residual**2, weight])
        products, squares, telling = self._sweeps.measure(
            self._parameters, partial(_item_sums, table, dependence.repeat_correlation)
        )
        measured = products / squares if products > 0 and squares > 0 else 0
        if measured:  # independent labels should give 0, and a clear correlation lose little
            measured *= max(1 - (_CHANCE_SQUARED / self._n_labels.sum() / measured**2) ** 2, 0)
        telling = telling / (telling + _TYPICAL_PSEUDO_LABELS)
        shown = float(telling * measured)
        return shown, shown + float(1 - telling) * _TYPICAL_CORRELATION


def effective_count(count: Any, repeat_correlation: Any) -> Any:
    """How many independent labels `count` correlated ones are worth."""
    return count / (1 + repeat_correlation * (count - 1).clip(0))


def _item_sums(
    table: np.ndarray, repeat_correlation: float, patterns: Patterns, proba: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Products and squares of residuals within items, and how many labels could show a product."""
    n_classes = proba.shape[1]
    sums = _summed(
        table, patterns.cell, effective_count(_counts(patterns), repeat_correlation), patterns.start
    )
    n_labels = sums[:, -1]
    products, squares = _within(sums[:, :n_classes], sums[:, n_classes:-1], n_labels, proba)
    fitted_exactly = 3 if n_classes == 2 else 2
    telling = np.maximum(n_labels - fitted_exactly, 0)
    return _weighted_sums(patterns.weight, products, squares, telling)


def _dependence_sums(
    residual: np.ndarray, column: np.ndarray, patterns: Patterns, proba: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The sums behind `Dependence`, over *answers*: all that one annotator said about one item."""
    n_classes = proba.shape[1]
    annotator, counts = patterns.cell // n_classes, _counts(patterns)
    item = np.repeat(np.arange(len(proba)), patterns.size)
    is_first = np.append(True, (annotator[1:] != annotator[:-1]) | (item[1:] != item[:-1]))
    answer = np.cumsum(is_first) - 1
    n_labels = np.bincount(answer, counts).astype(np.float32)
    label = patterns.cell % n_classes
    is_seconded = np.bincount(item * n_classes + label, minlength=proba.size) > 1
    n_seconded = np.bincount(np.flatnonzero(is_seconded) // n_classes, minlength=len(proba))
    departs = (n_seconded[item] > is_seconded[item * n_classes + label])[is_first]
    item, place = item[is_first], column[annotator[is_first]]

    def sums(table: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        entries = np.flatnonzero(chosen[answer])
        starts = np.flatnonzero(is_first[entries])
        return _summed(table, patterns.cell[entries], counts[entries], starts)

    repeated = n_labels > 1
    of_repeats = _within(
        sums(residual, repeated),
        sums(residual**2, repeated),
        n_labels[repeated],
        proba[item[repeated]],
    )
    repeat_sums = _weighted_sums(patterns.weight[item[repeated]], *of_repeats)

    has_pair = np.bincount(item[place >= 0], minlength=len(proba)) > 1
    paired = (place >= 0) & has_pair[item]
    item, place = item[paired], place[paired]
    root_weight = np.sqrt(patterns.weight[item], dtype=np.float32)
    mean = sums(residual, paired) / n_labels[paired, None] * np.sqrt(proba[item])

    rows = np.append(np.flatnonzero(np.diff(item, prepend=-1)), len(item)).astype(np.int32)
    shape = len(rows) - 1, column.max() + 1

    def pair_sums(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        # Sparse times dense stays out of BLAS, whose threads stall when the cores are busy.
        one, other = (
            sparse.csr_array((values * root_weight, place, rows), shape) for values in (left, right)
        )
        return (one.T @ other.toarray()).astype(float)

    present = np.ones_like(root_weight)
    products = reduce(np.add, map(pair_sums, mean.T, mean.T))
    squares = pair_sums(np.einsum("ik,ik->i", mean, mean), present)
    shared, opposed = pair_sums(present, present), pair_sums(departs[paired], departs[paired])
    return products, squares, shared, opposed, *repeat_sums, repeated.sum()


def _weighted_sums(weight: np.ndarray, *values: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.sum(weight * value, dtype=float) for value in values)


def _within(
    total: np.ndarray, total_square: np.ndarray, n_labels: np.ndarray, proba: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per group of labels, its sum of residual products and what that would be for copies.

    Both are divided by the group's size, so that one huge group does not decide alone.
    """
    square = np.einsum("ik,ik->i", proba, total_square)
    product = np.einsum("ik,ik,ik->i", proba, total, total) - square
    return product / n_labels, square * np.maximum(n_labels - 1, 0) / n_labels


def _summed(
    table: np.ndarray, cell: np.ndarray, counts: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """The sum of `table`'s rows over each run of entries."""
    layout = counts, cell, np.hstack([starts, len(cell)]).astype(cell.dtype)
    return sparse.csr_array(layout, shape=(len(starts), len(table))) @ table


def _counts(patterns: Patterns) -> np.ndarray:
    if patterns.count is None:
        return np.ones(len(patterns.cell), dtype=np.float32)
    return patterns.count.astype(np.float32)
