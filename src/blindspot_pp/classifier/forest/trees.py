"""A weighted random forest of scikit-learn trees, grown on oversampled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


@dataclass(frozen=True)
class Forest:
    """Fitted scikit-learn tree structures, whose leaves end in the share of blind spots."""

    trees: tuple[Any, ...]

    def score(self, features: np.ndarray) -> np.ndarray:
        """The mean vote for "blind spot" on each row."""
        rows = np.ascontiguousarray(features, np.float32)
        return np.mean([tree.value[tree.apply(rows), 0, -1] for tree in self.trees], axis=0)


def grow(
    features: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    random: np.random.RandomState,
    n_estimators: int = 100,
    criterion: str = "gini",
    **limits: int | None,
) -> Forest:
    """The model of `RandomForestClassifier`, with each bootstrap count scaled by its row's weight.

    On a few hundred rows that class spends most of its time cloning, seeding and checking each
    tree. This checks nothing, so the rows must be finite and hold both labels.
    """
    rows, target = np.asfortranarray(features, np.float32), label.astype(float)
    options = {"max_features": "sqrt", "random_state": random, **limits}
    # For labels 0 and 1, variance is half the Gini impurity: the same splits, with fewer checks.
    learner = (
        DecisionTreeRegressor(**options)
        if criterion == "gini"
        else DecisionTreeClassifier(criterion=criterion, **options)
    )
    trees = []
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        for _ in range(n_estimators):
            drawn = np.bincount(random.randint(len(rows), size=len(rows)), minlength=len(rows))
            trees.append(learner.fit(rows, target, drawn * weight, check_input=False).tree_)
    return Forest(tuple(trees))


def oversample(rows: np.ndarray, label: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """These row numbers, with blind spots copied at random until they are at least half."""
    from imblearn.over_sampling import RandomOverSampler  # only a forest's fit should pay for it

    if label[rows].mean() >= 0.5:
        return rows
    sampler = RandomOverSampler(sampling_strategy="minority", random_state=random)
    return sampler.fit_resample(rows[:, None], label[rows])[0][:, 0]
