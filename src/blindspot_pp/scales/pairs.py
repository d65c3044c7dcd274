"""The model of comparisons: Bradley-Terry, with Davidson's ties.

The log odds that the left item wins, if one does, are `reliability * (left - right) + side`, in
the two items' scores and the annotator's own reliability and bias towards the left.

The prior draws an item partly towards the mean of all, and partly towards its opponents. Where only
near equals meet, the first would erase the small gaps that add up to the order, so it is weakened.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from blindspot_pp.labels.comparisons import TIE, Comparisons
from blindspot_pp.scales.shrinkage import shrink_means
from blindspot_pp.scales.sums import on_device, sums

MOST_DENSE = 1_000
"""Up to this many items, the curvature is factorised."""
SIDE_PRECISION, TIE_PRECISION = 4.0, 0.1
_FAINT, _FIXED, _NO_TIES = 1e-4, 1e12, -30.0
_USUAL_SIDE, _USUAL_RELIABILITY = 0.1, 0.1
_MOST_DOUBT = 2.0  # beyond this, a normal curve is a poor picture of an unbeaten score
_LARGEST_STEP = 2.0
_TOLERANCE, _MOST_ITERATIONS = 0.03, 200  # a step, in standard errors


@dataclass(frozen=True)
class PairFit:
    """A gap in scores is the log odds of a win in the whole crowd. A group's scores add up to 0."""

    scores: np.ndarray
    doubt: np.ndarray
    """Each score's variance, were all other terms known."""
    group: np.ndarray
    """Items are in one group if a chain of comparisons joins them. The largest group is 0."""
    side: float
    tie: float
    """The log odds of a tie against a win for one given side, between equal items."""
    score_variance: float
    mixing: float
    reliability: np.ndarray
    reliability_sd: np.ndarray
    reliability_variance: float
    side_bias: np.ndarray
    """Per annotator, beyond `side`."""
    side_bias_sd: np.ndarray
    converged: bool
    n_iter: int


class Schedule(NamedTuple):
    """The comparisons, gathered by their ordered pair of items."""

    left: np.ndarray
    right: np.ndarray
    n_items: int
    pair: np.ndarray
    """Per comparison."""
    links: np.ndarray
    """Per pair, the weight of its gap in the prior. An item's add up to about 1."""
    has_sides: bool
    has_ties: bool
    mixing: float = _FAINT
    """The part of the prior that draws towards the mean of all."""

    def mixed(self, mixing: float) -> "Schedule":
        return self._replace(links=self.links * (1 - mixing), mixing=mixing)

    @classmethod
    def of(cls, data: Comparisons) -> "Schedule":
        n_items = len(data.items)
        key = data.left.astype(np.int64) * n_items + data.right
        if n_items**2 <= len(key):
            pair, keys = key, np.arange(n_items**2)
        else:
            pair, keys = pd.factorize(key)
        has_ties = bool((data.outcome == TIE).any())
        (left, right), count = np.divmod(keys, n_items), np.bincount(pair, minlength=len(keys))
        total = np.bincount(left, count, n_items) + np.bincount(right, count, n_items)
        links = count * (1 / total[left] + 1 / total[right]) / 2
        return cls(left, right, n_items, pair, links, data.has_sides, has_ties)

    def by_item(self, of_pairs: np.ndarray, right_sign: int = -1) -> np.ndarray:
        as_left, as_right = (np.bincount(side, of_pairs, self.n_items) for side in self[:2])
        return as_left + right_sign * as_right

    def gaps(self, scores: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Per pair, the left score minus the right one, and its variance."""
        left, right = self[:2]
        return np.column_stack([scores[left] - scores[right], variances[left] + variances[right]])

    def prior(self, score_variance: float) -> np.ndarray:
        """Beside the links: the precision of each score, then the side bias's and the tie's."""
        side = SIDE_PRECISION if self.has_sides else _FIXED
        tie = TIE_PRECISION if self.has_ties else _FIXED
        return np.append(np.full(self.n_items, self.mixing / score_variance), [side, tie])

    def laplacian(self, weight: np.ndarray) -> Any:
        between = sparse.coo_array((weight, (self.left, self.right)), (self.n_items,) * 2)
        between = between.toarray() if self.n_items <= MOST_DENSE else between.tocsr()
        return sparse.diags_array(self.by_item(weight, 1)) - (between + between.T)


def fit_pairs(data: Comparisons) -> PairFit:
    """Variational Bayes: Newton steps for the scores and for the annotators in turn."""
    schedule = Schedule.of(data)
    n_pairs, n_annotators = len(schedule.left), max(len(data.annotators), 1)
    # A rough first fit takes annotators as alike, so a row per pair and outcome is enough.
    tally = np.bincount(3 * schedule.pair + (data.outcome + 1), minlength=3 * n_pairs).reshape(
        -1, 3
    )
    used = np.flatnonzero(tally)
    rows = on_device(used // 3, 0 * used, used % 3 - 1.0, tally.flat[used].astype(np.float32))
    group = _groups(schedule, used // 3)

    point = np.append(np.zeros(schedule.n_items + 1), 0.0 if schedule.has_ties else _NO_TIES)
    annotators, doubt = np.tile([1.0, 0.0], (n_annotators, 1)), np.zeros((n_annotators, 2))
    score_doubt = np.zeros(schedule.n_items)
    score_variance, reliability_variance, is_rough, converged = 1.0, 0.0, True, False
    for n_iter in range(1, _MOST_ITERATIONS + 1):  # noqa: B007
        moved, gaps = 0.0, schedule.gaps(point, score_doubt)
        if n_annotators > 1 and not is_rough:
            totals = sums(_by_annotator, rows, n_annotators, gaps, annotators, point[-2:])
            before = annotators
            annotators, doubt, reliability_variance = _step_annotators(before, totals, schedule)
            moved = _in_errors(annotators - before, doubt)
        totals = sums(_by_pair, rows, n_pairs, gaps, annotators, point[-2:]).astype(float)
        step, information = _step_scores(schedule, point, totals, score_variance)
        point = point + step
        strength = schedule.by_item(schedule.links, 1) + schedule.mixing
        score_doubt = 1 / (information + strength / score_variance)
        scores = point[:-2] - (np.bincount(group, point[:-2]) / np.bincount(group))[group]
        # MacKay's update, with two made-up items that keep an unbeaten one's score finite.
        known = np.mean(information * score_doubt) * (len(group) - group.max() - 1)
        apart = schedule.links @ (scores[schedule.left] - scores[schedule.right]) ** 2
        growth = (apart + schedule.mixing * scores @ scores + 2) / (known + 2) / score_variance
        score_variance *= growth
        moved = max(moved, _in_errors(step[:-2], score_doubt), 10 * abs(np.log(growth)))
        if is_rough and moved < 10 * _TOLERANCE:
            schedule = schedule.mixed(_mixing(schedule, scores, tally.sum(axis=1)))
            is_rough = False
            if data.annotator is not None and n_annotators > 1:
                outcome = data.outcome.astype(np.float32)
                rows = on_device(schedule.pair, data.annotator, outcome, np.ones_like(outcome))
        elif converged := moved < _TOLERANCE:
            break

    scale = 1.0 if n_annotators == 1 else _crowd_scale(gaps, point[-2:], tally, totals[1])
    return PairFit(
        scores=scale * scores,
        doubt=scale**2 * score_doubt,
        group=group,
        side=float(point[-2]),
        tie=float(point[-1]),
        score_variance=float(scale**2 * score_variance),
        mixing=float(schedule.mixing),
        reliability=annotators[:, 0] / scale,
        reliability_sd=np.sqrt(doubt[:, 0]) / scale,
        reliability_variance=reliability_variance,
        side_bias=annotators[:, 1],
        side_bias_sd=np.sqrt(doubt[:, 1]),
        converged=bool(converged),
        n_iter=n_iter,
    )


def chances(log_odds: Any, tie: Any, doubt: Any = 0.0, xp: Any = np) -> tuple[Any, ...]:
    """The chances of a left win, a tie and a right win, and the information in the outcome.

    They are averaged over log odds of variance `doubt`, by MacKay's approximation.
    """
    flatter = 1 / xp.sqrt(1 + xp.minimum(doubt, _MOST_DOUBT) * (np.pi / 8))
    half = xp.exp(xp.clip(flatter * log_odds, -40, 40) / 2)
    total = half + 1 / half + xp.exp(tie)
    left, tied, right = half / total, xp.exp(tie) / total, 1 / (half * total)
    return left, tied, right, flatter * (left * right + tied * (left + right) / 4)


def solve(matrix: Any, vector: np.ndarray) -> np.ndarray:
    if not sparse.issparse(matrix):
        return np.linalg.solve(matrix, vector)
    scaling = sparse.diags_array(1 / matrix.diagonal())
    return scipy.sparse.linalg.cg(matrix, vector, rtol=1e-3, maxiter=1_000, M=scaling)[0]


def bordered(laplacian: Any, border: np.ndarray, corner: np.ndarray, prior: np.ndarray) -> Any:
    """The curvature in the scores and in the terms that follow them, with the prior's."""
    blocks = [[laplacian, border], [border.T, corner]]
    if sparse.issparse(laplacian):
        return (sparse.block_array(blocks) + sparse.diags_array(prior)).tocsr()
    return np.block(blocks) + np.diag(prior)


def _step_scores(
    schedule: Schedule, point: np.ndarray, totals: np.ndarray, score_variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The step, and each score's information. An unbalanced schedule ties them to the side bias."""
    by_score, by_side, by_tie, score_score, score_side, side_side, score_tie, tie_tie = totals
    prior, links = schedule.prior(score_variance), schedule.links / score_variance
    by_score = by_score - links * (point[schedule.left] - point[schedule.right])
    gradient = np.append(schedule.by_item(by_score), [by_side.sum(), by_tie.sum()]) - prior * point
    gradient[-1] *= schedule.has_ties
    border = np.column_stack([schedule.by_item(score_side), schedule.by_item(score_tie)])
    side_tie = score_tie.sum()  # but for the reliabilities, which average 1
    corner = np.array([[side_side.sum(), side_tie], [side_tie, tie_tie.sum()]])
    step = solve(bordered(schedule.laplacian(score_score + links), border, corner, prior), gradient)
    return step / max(1, np.abs(step).max() / _LARGEST_STEP), schedule.by_item(score_score, 1)


def _step_annotators(
    annotators: np.ndarray, totals: np.ndarray, schedule: Schedule
) -> tuple[np.ndarray, np.ndarray, float]:
    """Reliabilities and side biases, their variances, and the variance among the reliabilities."""
    by_reliability, by_side, of_reliability, between, of_side = totals.astype(float) + 1e-9
    reliability, side = annotators.T
    own = reliability + by_reliability / of_reliability
    reliable = shrink_means(own, of_reliability, _USUAL_RELIABILITY)
    # The scores hold the scale, so that the reliabilities average 1.
    moved = (reliable.values - reliable.mean + 1 - reliability).clip(-0.5, 0.5)
    sides = shrink_means(side + (by_side - between * moved) / of_side, of_side, _USUAL_SIDE)
    own_side = (sides.values - sides.mean - side).clip(-1, 1) * schedule.has_sides
    doubt = np.column_stack([reliable.variances, sides.variances * schedule.has_sides])
    return annotators + np.column_stack([moved, own_side]), doubt, reliable.variance


def _mixing(schedule: Schedule, scores: np.ndarray, count: np.ndarray) -> float:
    """1 if opponents are as far apart as on a random schedule, and near 0 if they are matched."""
    met = np.average((scores[schedule.left] - scores[schedule.right]) ** 2, weights=count)
    at_random = 2 * np.cov(scores, aweights=schedule.by_item(count, 1), bias=True)
    return float(np.clip((met / (at_random + 1e-9)) ** 2, _FAINT, 1))


def _crowd_scale(
    gaps: np.ndarray, shared: np.ndarray, tally: np.ndarray, residual: np.ndarray
) -> float:
    """The factor on the scores with which they alone best give the fitted chances.

    A crowd of sharp and careless annotators is less decisive than its average member.
    """
    (gap, doubt), (side, tie), n = gaps.T, shared, tally.sum(axis=1)
    fitted, scale = (tally[:, 2] - tally[:, 0]) / 2 - residual, 0.5
    for _ in range(_MOST_ITERATIONS):
        left, _, right, information = chances(scale * gap + side, tie, scale**2 * doubt)
        slope = gap**2 @ (n * information)
        step = gap @ (fitted - n * (left - right) / 2) / (slope + 1e-9)
        scale = float(np.clip(scale + step, scale / 2, scale * 2))
        if abs(step) < 1e-3:
            break
    return max(scale, 0.01)


def _in_errors(step: np.ndarray, variance: np.ndarray) -> float:
    return float(np.sqrt(np.mean(step**2 / np.maximum(variance, 1e-6))))


def _groups(schedule: Schedule, met: np.ndarray) -> np.ndarray:
    links = np.ones(len(met), bool), (schedule.left[met], schedule.right[met])
    graph = sparse.coo_array(links, (schedule.n_items,) * 2)
    group = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(group), kind="stable"))[group]


def _moments(rows: Any, gaps: jax.Array, annotators: jax.Array, shared: jax.Array) -> Any:
    pair, annotator, outcome, count = rows
    gap, doubt = gaps.at[pair].get(mode="promise_in_bounds").T
    reliability, side = annotators.at[annotator].get(mode="promise_in_bounds").T
    log_odds = reliability * gap + side + shared[0]
    left, tie, right, information = chances(log_odds, shared[1], reliability**2 * doubt, jnp)
    residual = count * (outcome - (left - right)) / 2
    return gap, doubt, reliability, residual, count * information, tie, (right - left) / 2


def _by_pair(rows: Any, *tables: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
    _, _, reliability, residual, information, tie, lean = _moments(rows, *tables)
    pair, _, outcome, count = rows
    return pair, [
        reliability * residual,
        residual,
        count * ((outcome == TIE) - tie),
        reliability**2 * information,
        reliability * information,
        information,
        count * reliability * tie * lean,
        count * tie * (1 - tie),
    ]


def _by_annotator(rows: Any, *tables: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
    gap, doubt, reliability, residual, information, _, _ = _moments(rows, *tables)
    # Scores lean towards the annotators who are trusted, which must not earn them more trust.
    doubt = information * doubt
    return rows[1], [
        gap * residual - reliability * doubt,
        residual,
        gap**2 * information + doubt,
        gap * information,
        information,
    ]
