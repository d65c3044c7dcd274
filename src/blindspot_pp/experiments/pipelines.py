"""The ways from feedback to a model of blind spots."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from blindspot_pp.classifier import ForestModel, fit_forest, training_examples
from blindspot_pp.experiments.best import best
from blindspot_pp.oracle import Feedback


class Model(Protocol):
    """What a pipeline gives back. Both methods take (row, feature) arrays."""

    def predict(self, features: np.ndarray, /) -> np.ndarray: ...

    def predict_proba(self, features: np.ndarray, /) -> np.ndarray: ...


def paper(feedback: Feedback, seed: int, method: str = "em") -> ForestModel:
    """Aggregate each observation's labels, then fit the forest."""
    return fit_forest(training_examples(feedback, method, seed=seed), seed=seed)


PIPELINES: dict[str, Callable[[Feedback, int], Model]] = {
    "best": best,
    "paper": paper,
    "bayes": partial(paper, method="bayes"),
    "majority": partial(paper, method="majority"),
    "all-labels": partial(paper, method="all"),
}
