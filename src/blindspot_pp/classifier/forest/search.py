"""Randomised search for the forest's settings."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterSampler, StratifiedKFold

from blindspot_pp.classifier.forest.trees import grow, oversample

SETTINGS = {
    "criterion": ["gini", "entropy"],
    "min_samples_split": [2, 10, 20],
    "max_depth": [None, 2, 5, 10],
    "min_samples_leaf": [1, 5, 10],
    "max_leaf_nodes": [None, 5, 10, 20],
    "n_estimators": [10, 100],
}


def search(
    features: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    random: np.random.RandomState,
    n_settings: int,
    n_folds: int,
) -> dict[str, Any]:
    """The first of some random settings to have the best mean F1 in cross-validation."""

    def fold_scores(setting: dict[str, Any], seed: int) -> Iterator[float]:
        own = np.random.RandomState(seed)
        for train, test in StratifiedKFold(n_folds, shuffle=True, random_state=own).split(
            features, label
        ):
            train = oversample(train, label, own)
            forest = grow(features[train], label[train], weight[train], own, **setting)
            yield f1(label[test], forest.score(features[test]) > 0.5)

    settings = list(ParameterSampler(SETTINGS, n_settings, random_state=random))
    trials = [fold_scores(setting, random.randint(2**31)) for setting in settings]
    return settings[first_best(trials)]


def first_best(trials: Sequence[Iterator[float]]) -> int:
    """Which trial has the highest sum of scores, each at most 1, drawing as few as possible.

    The trial that has lost the least so far goes on. Once it has finished, none can overtake it.
    """
    losses = [(0.0, index) for index in range(len(trials))]
    while True:
        loss, index = losses[0]
        score = next(trials[index], None)
        if score is None:
            return index
        heapq.heapreplace(losses, (loss + (1 - score), index))


def f1(truth: np.ndarray, flagged: np.ndarray, weight: np.ndarray | float = 1.0) -> float:
    """The weighted F1 of the flags, or NaN if no weight lies on a blind spot or a flag."""
    total = np.sum(weight * truth) + np.sum(weight * flagged)
    return float(2 * np.sum(weight * truth * flagged) / total) if total else np.nan
