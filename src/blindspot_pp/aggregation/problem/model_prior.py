"""A model's probabilities as each item's prior, trusted as far as the labels bear them out."""

from typing import NamedTuple

import numpy as np
import scipy

from blindspot_pp.aggregation.engine.kernel import normalised

_LEAST_PROBABILITY = 1e-4  # so that a model that is certain can still be wrong
_MOST_EXAMPLES = 20_000  # more would cost time and hardly move the few terms
_BIAS_PRECISION, _GUESSING_RATE, _MOST_GUESSING = 100, 5, 0.8
# What misleads annotators shows in the features too, and nothing in the labels can reveal that.
_LEAST_OVERLAP = 0.2


class Trust(NamedTuple):
    """Recalibrates a model's probabilities, and pools them with the labels' evidence."""

    shares: np.ndarray
    """(class,): the mean of the answers from the labels alone."""
    scale: float
    """Times the model's log probabilities: near 0 if they are useless, and below if reversed."""
    bias: np.ndarray
    guessing: float
    """The share of items whose labels prove to say nothing, though the fit believed them."""
    overlap: float
    """How much of one more opinion on an item is already in the others."""
    information: float
    """From 0 for a model that says nothing to 1 for one that is worth a label or more."""

    @classmethod
    def learn(cls, model: np.ndarray, answers: np.ndarray, overlap: float) -> "Trust":
        """Maximises the likelihood of the labels behind `answers`, given the `model`."""
        step = len(model) // _MOST_EXAMPLES + 1
        logs, shares = _logs(model[::step]), answers[::step].mean(axis=0, dtype=float) + 1e-30
        centre = logs.mean(axis=0)
        logs -= centre
        likelihood = answers[::step] / shares

        def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
            scale, guessing, bias = terms[0], terms[1], terms[2:]
            prior = scipy.special.softmax(scale * logs + bias + np.log(shares), axis=1)
            joint = prior * (likelihood + guessing * (1 - likelihood))
            chance = np.einsum("ik->i", joint) + 1e-12
            excess = prior - joint / chance[:, None]
            doubted = (1 - np.einsum("ik,ik->i", prior, likelihood)) / chance
            penalty = (scale**2 + _BIAS_PRECISION * bias @ bias) / 2 + _GUESSING_RATE * guessing
            gradient = [
                [np.einsum("ik,ik->", excess, logs) + scale, _GUESSING_RATE - doubted.sum()],
                np.einsum("ik->k", excess) + _BIAS_PRECISION * bias,
            ]
            return penalty - np.log(chance).sum(), np.concatenate(gradient)

        bounds = [(None, None), (0, _MOST_GUESSING), *[(None, None)] * len(shares)]
        terms = scipy.optimize.minimize(
            loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds
        ).x
        scale, guessing, bias = float(terms[0]), float(terms[1]), terms[2:]
        information = float(-np.expm1(-abs(scale) * np.ptp(logs, axis=1).mean()))
        # Only what sets an item apart is the model's to say: the shares stay the labels' own.
        on_average = scipy.special.softmax(scale * logs + bias + np.log(shares), axis=1).mean(
            axis=0
        )
        bias = bias + np.log(shares / np.maximum(on_average, 1e-30))
        overlap = max(overlap, _LEAST_OVERLAP)
        return cls(shares, scale, bias - scale * centre, guessing, overlap, information)

    def alone(self, model: np.ndarray, correction: np.ndarray | None) -> np.ndarray:
        """(item, class) probabilities for items with no label, times any `correction`."""
        proba = scipy.special.softmax(self._log_odds(model) + np.log(self.shares), axis=1)
        if correction is None:
            return proba
        return normalised(np.maximum(proba @ correction, _LEAST_PROBABILITY))

    def pooled(self, model: np.ndarray, answers: np.ndarray, n_labels: np.ndarray) -> np.ndarray:
        """The model counts as one more label. What `answers` rule out stays ruled out."""
        doubted = np.where(answers == 0, 0, answers + self.guessing * (self.shares - answers))
        temperature = 1 + self.overlap * np.maximum(n_labels[:, None] - 1, 0)
        with np.errstate(divide="ignore"):
            joint = temperature * np.log(doubted) + self._log_odds(model)
        joint /= temperature + self.overlap * self.information
        return normalised(np.exp(joint - joint.max(axis=1, keepdims=True))).astype(np.float32)

    def _log_odds(self, model: np.ndarray) -> np.ndarray:
        return self.scale * _logs(model) + self.bias


class ModelPrior(NamedTuple):
    proba: np.ndarray
    """(item, class), from a model that has not seen the item's own labels."""
    trust: Trust


def _logs(model: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(model, _LEAST_PROBABILITY), dtype=float)
