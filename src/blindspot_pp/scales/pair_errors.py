"""How far the scores from comparisons may be off, and which comparisons would help most."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from blindspot_pp.labels.comparisons import Comparisons
from blindspot_pp.scales.pairs import MOST_DENSE, PairFit, Schedule, bordered, chances, solve

_DENSE_DRAWS, _SPARSE_DRAWS = 2_000, 100
_NEIGHBOURS = 10


class Errors(NamedTuple):
    """Of scores that are centred within their group."""

    sd: np.ndarray
    draws: np.ndarray
    """(item, draw)."""
    freedom: float
    """Few prompts or annotators leave `sd` itself in doubt."""

    def of_gap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The variance of one score minus another."""
        parts = np.array_split(np.arange(len(first)), 1 + len(first) // 2_000)
        gaps = (self.draws[first[part]] - self.draws[second[part]] for part in parts)
        return np.concatenate([np.einsum("pd,pd->p", gap, gap) for gap in gaps]) / len(self.draws.T)


def score_errors(data: Comparisons, fit: PairFit) -> Errors:
    """Laplace's approximation, widened by Kish's design effect for prompts and annotators."""
    schedule, n_items = Schedule.of(data).mixed(fit.mixing), len(data.items)
    who = 0 if data.annotator is None else data.annotator
    reliability = np.broadcast_to(fit.reliability[who], data.left.shape)
    gap, doubt = schedule.gaps(fit.scores, fit.doubt)[schedule.pair].T
    log_odds = reliability * gap + fit.side + fit.side_bias[who]
    left, _, right, of_side = chances(log_odds, fit.tie, reliability**2 * doubt)
    residual = reliability * (data.outcome - (left - right)) / 2
    information = reliability**2 * of_side
    weight, with_side = (
        np.bincount(schedule.pair, terms, len(schedule.left))
        for terms in (information, reliability * of_side)
    )
    prior, links = schedule.prior(fit.score_variance)[:-1], schedule.links / fit.score_variance
    border, corner = schedule.by_item(with_side)[:, None], of_side.sum().reshape(1, 1)
    curvature = bordered(schedule.laplacian(weight + links), border, corner, prior)

    rng = np.random.default_rng(0)
    if n_items <= MOST_DENSE:
        root = _centred(np.linalg.inv(np.linalg.cholesky(curvature)).T[:-1], fit.group)
        variance = np.einsum("ij,ij->i", root, root)
        draws = root @ rng.standard_normal((n_items + 1, _DENSE_DRAWS))
    else:
        draws = np.empty((n_items, _SPARSE_DRAWS))
        for draw in draws.T:  # the step that a gradient of pure noise would cause
            noise, of_links = np.sqrt([weight, links]) * rng.standard_normal((2, len(weight)))
            gradient = np.append(schedule.by_item(noise + of_links), noise.sum())
            gradient += np.sqrt(prior) * rng.standard_normal(len(prior))
            draw[:] = solve(curvature, gradient)[:-1]
        draws = _centred(draws, fit.group)
        variance = np.mean(draws**2, axis=1)

    excess, freedom = _clustering(data, residual, information)
    effect = 1 + excess * schedule.by_item(weight, 1) / (
        schedule.by_item(weight + links, 1) + prior[:-1]
    )
    draws *= np.sqrt(effect)[:, None]
    # Other annotators would be more or less reliable, and stretch every score alike.
    stretch = fit.reliability_variance / len(fit.reliability)
    sd = np.sqrt(variance * effect + stretch * fit.scores**2)
    return Errors(sd, draws.astype(np.float32), freedom / max(1 - 1 / effect.mean(), 1e-3) ** 2)


def ranks(scores: np.ndarray, group: np.ndarray) -> np.ndarray:
    """From 1 for the best in each group, for each column of `scores`."""
    table = pd.DataFrame(scores.round(6)).groupby(group)
    return table.rank(method="min", ascending=False).to_numpy(np.int32).reshape(scores.shape)


def best_pairs(fit: PairFit, errors: Errors, n: int) -> tuple[np.ndarray, ...]:
    """Two items and a gain: the chance of a wrong order, times the doubt one comparison removes.

    Pairs that join two groups come first.
    """
    order = np.lexsort((-fit.scores, fit.group))
    first = np.concatenate([order[:-step] for step in range(1, _NEIGHBOURS + 1)])
    second = np.concatenate([order[step:] for step in range(1, _NEIGHBOURS + 1)])
    first, second = (side[fit.group[first] == fit.group[second]] for side in (first, second))
    gap, variance = fit.scores[first] - fit.scores[second], errors.of_gap(first, second)
    learned = variance * chances(gap, fit.tie, variance)[3]
    gain = scipy.special.ndtr(-gap / np.sqrt(variance)) * learned / (1 + learned)
    sizes = np.bincount(fit.group)
    middles = order[np.cumsum(sizes) - sizes // 2 - 1]
    first = np.append(np.full(len(sizes) - 1, middles[0]), first)
    second, gain = np.append(middles[1:], second), np.append(np.ones(len(sizes) - 1), gain)
    best = np.argsort(-gain, kind="stable")[:n]
    return first[best], second[best], gain[best]


def _centred(columns: np.ndarray, group: np.ndarray) -> np.ndarray:
    return columns - pd.DataFrame(columns).groupby(group).mean().to_numpy()[group]


def _clustering(
    data: Comparisons, residual: np.ndarray, information: np.ndarray
) -> tuple[np.ndarray, float]:
    """Per item its design effect less 1, and the degrees of freedom of that estimate."""
    item = np.concatenate([data.left, data.right]).astype(np.int64)
    both = np.concatenate([residual, -residual]), np.tile(information, 2)
    kinds = [kind for kind in (data.prompt, data.annotator) if kind is not None]
    if len(kinds) == 2:
        kinds.append(pd.factorize(kinds[0].astype(np.int64) * len(data.annotators) + kinds[1])[0])
    found = [_design_effect(item, np.tile(kind, 2), *both) for kind in kinds]
    excess = [np.zeros(len(data.items)), *(one for one, _ in found)]
    if len(kinds) == 3:  # what shares a prompt and an annotator has been counted twice
        excess.append(excess[1] + excess[2] - excess.pop())
    largest = max(found, key=lambda one: one[0].sum(), default=(0, np.inf))
    return np.max(excess, axis=0), largest[1]


def _design_effect(
    item: np.ndarray, cluster: np.ndarray, residual: np.ndarray, information: np.ndarray
) -> tuple[np.ndarray, float]:
    """By moments, with one correlation among any item's comparisons in the same cluster."""
    n_clusters = int(cluster.max()) + 1
    cell, cells = pd.factorize(item * n_clusters + cluster)
    owner = cells // n_clusters
    total, alone = np.bincount(cell, residual), np.bincount(cell, information**2)
    weight = np.bincount(cell, information) + 1e-12
    shared, of_item = (weight**2 - alone).clip(0), np.bincount(owner, weight)
    part = weight / of_item[owner]
    total -= part * np.bincount(owner, total)[owner]
    # The score was fitted to these residuals, so a cell's `part` of its item's is missing.
    per_correlation = shared * (1 - 2 * part) + part**2 * np.bincount(owner, shared)[owner]
    trust = 1 / (weight + np.median(weight))
    beyond = trust @ (total**2 - weight * (1 - part))
    correlation = max(beyond, 0) / max(trust @ per_correlation, 1e-3)
    freedom = max((len(cells) - len(of_item)) * (1 - 1 / len(of_item)), 1)
    return correlation * np.bincount(owner, shared) / of_item, freedom
