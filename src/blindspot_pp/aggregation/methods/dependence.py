"""Measures which labels err together, given each item's class probabilities.

Every measure is a sum over items, so it can be taken a partition at a time.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from blindspot_pp.aggregation.engine.parameters import Parameters
from blindspot_pp.aggregation.engine.patterns import Patterns
from blindspot_pp.aggregation.engine.sweep import Sweeps

MOST_COMPARED = 64  # the work grows with its square


class Dependence(NamedTuple):
    """Labels that repeat another voice: their own annotator's, or that of one it errs with."""

    compared: np.ndarray  # the annotators that were compared in pairs
    together: np.ndarray  # (compared, compared): from 0 for an ordinary pair to 1 for copies
    weight: np.ndarray  # per annotator slot, its share of a voice
    repeat_correlation: float
    discounted: float  # about how much of all labels these two take away

    @classmethod
    def none(cls, n_slots: int) -> "Dependence":
        return cls(np.zeros(0, dtype=int), np.zeros((0, 0)), np.ones(n_slots, np.float32), 0, 0)


def find_dependence(
    sweeps: Sweeps,
    parameters: Parameters,
    n_labels: np.ndarray,
    credible: np.ndarray,
    ordinary: float,
    copy: float,
    pseudo_variance: float = 1,
) -> Dependence:
    """Compares the busiest annotators in pairs, and repeats with other annotators' labels.

    A pair is `together` as the correlation of its errors rises from `ordinary` to `copy`.
    `credible` says how far each annotator's agreement with another counts against a pair.
    """
    n_active = np.count_nonzero(n_labels)
    if n_active < 2:  # a single source's repeats are all the evidence there is
        return Dependence.none(len(n_labels))
    busiest = np.argsort(-n_labels.round(), kind="stable")
    compared = np.sort(busiest[: min(n_active, MOST_COMPARED)])
    column = np.full(len(n_labels), -1, dtype=np.int32)
    column[compared] = np.arange(len(compared))
    (shared, right, both_right, departures), n_answers, repeats = sweeps.measure(
        parameters, partial(_dependence_sums, column, credible)
    )

    n = np.maximum(shared, 1)
    variance = (right - right**2 / n).clip(0)
    correlation = (both_right - right * right.T / n) / (
        np.sqrt(variance * variance.T) + pseudo_variance
    )
    together = np.clip((correlation - ordinary) / (copy - ordinary), 0, 1)
    # Outvoting one dissenter is no sign of error: a pair must also depart from others who agree.
    together *= np.clip(departures - 1, 0, 1)
    np.fill_diagonal(together, 0)
    weight = np.ones(len(n_labels), np.float32)
    weight[compared] = 1 / (1 + (together * shared).sum(axis=1) / n_answers)

    # Independent repeats would differ as often as two annotators' labels do.
    pairs, differing = repeats
    within, between = differing / (pairs + 1)
    repeat_correlation = 1 - within / between if pairs[0] > 1e-6 and within < between else 0.0
    of_repeats = repeat_correlation * pairs[0] / n_labels.sum()
    discounted = np.average(1 - weight, weights=n_labels) + of_repeats
    return Dependence(compared, together, weight, float(repeat_correlation), float(discounted))


def residual_correlation(
    sweeps: Sweeps,
    parameters: Parameters,
    recall: np.ndarray,
    skill: np.ndarray,
    dependence: Dependence,
) -> tuple[float, float]:
    """The correlation left among an item's labels, and about how many items could show it.

    A label's residual for class k is whether it names k, less its annotator's `recall` of k. Given
    the class, independent labels have uncorrelated residuals. `skill` weighs them, so that noise
    from spammers does not hide the rest.
    """
    weight, skill = dependence.weight[:, None], skill[:, None]
    columns = weight * skill * recall, weight * (skill * recall) ** 2, weight * skill**2, weight
    measure = partial(
        _residual_sums, np.hstack(columns, dtype=np.float32), recall, skill[:, 0], dependence
    )
    products, squares, n_telling = sweeps.measure(parameters, measure)[0]
    return float(np.clip(products / squares, 0, 1)) if squares > 1e-3 else 0.0, float(n_telling)


def own_shares(sweeps: Sweeps, n_classes: int, dependence: Dependence) -> np.ndarray:
    """Per annotator, the sum over its labels of the share that it has in their items' votes."""
    return sweeps.measure(None, partial(_own_sums, n_classes, dependence))[0]


def effective_count(count: Any, repeat_correlation: Any) -> Any:
    """How many independent labels `count` correlated ones are worth."""
    return count / (1 + repeat_correlation * (count - 1).clip(0))


def _own_sums(
    n_classes: int, dependence: Dependence, patterns: Patterns, _: Any
) -> tuple[np.ndarray]:
    annotator = patterns.cell // n_classes
    count = effective_count(_counts(patterns), np.float32(dependence.repeat_correlation))
    voice = dependence.weight[annotator]
    per_voice = patterns.weight / np.add.reduceat(count * voice, patterns.start)
    own = np.repeat(per_voice, patterns.size) * count * voice
    return (np.bincount(annotator, own, len(dependence.weight)),)


def _residual_sums(
    table: np.ndarray,
    recall: np.ndarray,
    skill: np.ndarray,
    dependence: Dependence,
    patterns: Patterns,
    proba: np.ndarray,
) -> tuple[np.ndarray]:
    n_items, n_classes = proba.shape
    annotator, label = np.divmod(patterns.cell, n_classes)
    count = effective_count(_counts(patterns), np.float32(dependence.repeat_correlation))
    edges = np.append(patterns.start, len(count)).astype(np.int32)

    def by_item(values: np.ndarray, column: np.ndarray, n_columns: int) -> Any:
        return scipy.sparse.csr_array((values, column, edges), (n_items, n_columns))

    sums = by_item(count, annotator, len(table)) @ table
    say = count * (dependence.weight * skill)[annotator]
    total = by_item(say, label, n_classes).toarray() - sums[:, :n_classes]
    own = say * skill[annotator] * (1 - 2 * recall.take(patterns.cell))
    squared = by_item(own, label, n_classes).toarray() + sums[:, n_classes:-2]
    square = np.einsum("ik,ik->i", proba, squared)
    product = np.einsum("ik,ik,ik->i", proba, total, total) - square
    # Each item is divided by its size, so that one huge item does not decide alone.
    n_labels = sums[:, -1]
    square *= (n_labels - 1).clip(0) / n_labels
    terms = product / n_labels, square, 4 * square / (sums[:, -2] + 1e-9)  # a variance is <= 1/4
    return (np.array([np.sum(patterns.weight * term, dtype=float) for term in terms]),)


def _dependence_sums(
    column: np.ndarray, credible: np.ndarray, patterns: Patterns, proba: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Sums over *answers*, each of which is all that one annotator said about one item."""
    n_classes, n_compared = proba.shape[1], column.max() + 1
    annotator = patterns.cell // n_classes
    opens_answer = _opens_answer(annotator, patterns)
    is_repeat = ~opens_answer if patterns.count is None else ~opens_answer | (patterns.count > 1)
    answers = np.flatnonzero(opens_answer & (column >= 0).take(annotator))
    item = np.repeat(np.arange(len(proba), dtype=np.int32), patterns.size)
    n_answers = np.bincount(column[annotator[answers]], patterns.weight[item[answers]], n_compared)
    # In a large crowd, few items have a repeat or two of the compared annotators.
    repeated = np.flatnonzero(np.bincount(item[is_repeat]))
    met = np.flatnonzero(np.bincount(item[answers]) > 1)
    return (
        _error_sums(column, credible, patterns.within(met), proba[met]),
        n_answers,
        _repeat_sums(patterns.within(repeated), n_classes),
    )


def _error_sums(
    column: np.ndarray, credible: np.ndarray, patterns: Patterns, proba: np.ndarray
) -> np.ndarray:
    """For each pair: the items shared, right for the first, right for both, and departed on."""
    (n_items, n_classes), size = proba.shape, column.max() + 1
    annotator, label = np.divmod(patterns.cell, n_classes)
    item = np.repeat(np.arange(n_items), patterns.size)
    vote, count = item * n_classes + label, _counts(patterns)
    share = count / _in_answer(annotator, count, patterns)
    is_seconded = np.bincount(vote, credible[annotator], proba.size) > 1
    n_seconded = np.bincount(np.flatnonzero(is_seconded) // n_classes, minlength=n_items)
    chosen = column[annotator] >= 0
    item, vote, place, share = item[chosen], vote[chosen], column[annotator[chosen]], share[chosen]
    weighted, right = share * patterns.weight[item].astype(np.float32), proba.take(vote)
    departs = n_seconded[item] > is_seconded[vote]
    by_item = _pair_sums(item, place, share, [weighted, weighted * right], size)
    by_vote = _pair_sums(vote, place, share, [weighted * right, weighted * departs], size)
    return np.array([*by_item, *by_vote], dtype=float)


def _repeat_sums(patterns: Patterns, n_classes: int) -> np.ndarray:
    """Pairs of labels within an answer and between answers: all, then those that differ."""
    annotator, label = np.divmod(patterns.cell, n_classes)
    item, count = np.repeat(np.arange(len(patterns.size)), patterns.size), _counts(patterns)
    vote, in_answer = item * n_classes + label, _in_answer(annotator, count, patterns)
    in_vote, in_item = (np.bincount(group, count)[group] for group in (vote, item))
    weight = patterns.weight[item] * count / in_item
    differing = in_answer - count
    partners = [in_answer - 1, in_item - in_answer], [differing, in_item - in_vote - differing]
    return np.array([[np.sum(weight * n, dtype=float) for n in row] for row in partners])


def _opens_answer(annotator: np.ndarray, patterns: Patterns) -> np.ndarray:
    opens = np.diff(annotator, prepend=annotator[:1]) != 0
    opens[patterns.start] = True
    return opens


def _in_answer(annotator: np.ndarray, count: np.ndarray, patterns: Patterns) -> np.ndarray:
    """Per entry, how many labels its answer has."""
    answer = np.cumsum(_opens_answer(annotator, patterns)) - 1
    return np.bincount(answer, count).astype(np.float32)[answer]


def _pair_sums(
    group: np.ndarray, place: np.ndarray, share: np.ndarray, values: list[np.ndarray], size: int
) -> list[np.ndarray]:
    """For each of `values`, (a, b): the sum of a's value times b's share, over common groups."""
    is_met = np.bincount(group) > 1
    met, row = is_met[group], (np.cumsum(is_met) - 1)[group]
    where, shape = (row[met], place[met]), (np.count_nonzero(is_met), size)
    shares = scipy.sparse.coo_array((share[met], where), shape).toarray()
    # Sparse times dense stays out of BLAS, whose threads stall when the cores are busy.
    return [scipy.sparse.coo_array((value[met], where), shape).T @ shares for value in values]


def _counts(patterns: Patterns) -> np.ndarray:
    if patterns.count is None:
        return np.ones(len(patterns.cell), dtype=np.float32)
    return patterns.count.astype(np.float32)
