"""The scikit-learn estimator."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from blindspot_pp.arguments import require_whole
from blindspot_pp.classifier.detector import inputs, saving
from blindspot_pp.classifier.detector.deciding import QueryRates
from blindspot_pp.classifier.detector.fitting import ALMOST_SURE, Fit, fit
from blindspot_pp.classifier.detector.noise import EXACT, MISMATCH
from blindspot_pp.classifier.detector.rules import Rule, find_rules
from blindspot_pp.classifier.detector.suggesting import suggest
from blindspot_pp.notices import warn
from blindspot_pp.storage import read_archive, write_archive


class BlindSpotDetector(ClassifierMixin, BaseEstimator):
    """Learns from noisy feedback where an agent is blind, and when it should ask for help.

    A blind spot is an observation at which the agent's action is unacceptable in some situation
    that the agent cannot tell from the others. Many labels given there still say "acceptable".

    Parameters
    ----------
    constrained
        Whether feedback is exact, so that a safe observation is never labelled unacceptable.
        Corrections are exact; mismatches with a demonstration are not. `fit` can mark single rows.
    classifier
        Any scikit-learn classifier with `predict_proba`. The default is an ensemble of trees.
    label_rate
        The share of labels at a blind spot that say "unacceptable", if you know it. With both
        kinds of feedback it is the rate of the exact kind.
    mistake_cost, query_cost
        The costs of acting alone at a blind spot and of asking once. The detector asks where
        P(blind spot) * mistake_cost > query_cost.
    query_budget
        The share of steps on which to ask. If given, it decides instead of the costs.
    random_state
        Seeds the fit and the suggestions.

    The costs and the budget can be changed with `set_params` without fitting again.

    Attributes
    ----------
    scale_
        What sets the scale of the probabilities. "repeats": repeated observations showed the label
        rate. "surest region": too few repeat, so the region with most unacceptable labels is taken
        to be surely blind. "label rate": the given `label_rate`.
    label_rates_
        The share of unacceptable labels, as {"exact" or "mismatch": {"safe": ..., "blind": ...}}.
    converged_
        Whether the noise model's optimiser finished.
    """

    def __init__(
        self,
        *,
        constrained: bool = False,
        classifier: Any = None,
        label_rate: float | None = None,
        mistake_cost: float = 10.0,
        query_cost: float = 1.0,
        query_budget: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.constrained = constrained
        self.classifier = classifier
        self.label_rate = label_rate
        self.mistake_cost = mistake_cost
        self.query_cost = query_cost
        self.query_budget = query_budget
        self.random_state = random_state

    def fit(self, observations: Any, feedback: Any, exact: Any = None) -> Self:
        """Learn from one row per label given; an observation labelled twice has two rows.

        `feedback` is 1 for unacceptable and 0 for acceptable. `exact` is true for the rows of exact
        feedback and false for action mismatches; by default every row follows `constrained`.
        Keep the steps of continuous episodes in the order in which they happened.
        """
        self._check_settings()
        self.__dict__.pop("_fit", None)  # a failed fit must not leave an earlier one half replaced
        array = inputs.observation_array(self, observations, reset=True)
        exact = self.constrained if exact is None else exact
        exact = np.full(len(array), exact) if np.isscalar(exact) else exact
        self._adopt(
            fit(
                array,
                inputs.flags(feedback, "feedback", "an unacceptable action", len(array)),
                inputs.flags(exact, "exact", "exact feedback", len(array)),
                classifier=self.classifier,
                label_rate=self.label_rate,
                rng=check_random_state(self.random_state),
            )
        )
        self._warn_of_doubts()
        return self

    def predict_proba(self, observations: Any) -> np.ndarray:
        """A row per observation: the probability that it is safe, and that it is a blind spot."""
        blind = self._probability(observations)
        return np.column_stack([1 - blind, blind])

    def predict(self, observations: Any) -> np.ndarray:
        """1 where the agent should ask for help, and 0 where it can act alone."""
        return (self._probability(observations) > self.threshold_).astype(int)

    def suggest(self, candidates: Any, n: int = 10) -> np.ndarray:
        """The row numbers of the `n` candidates on which to get exact feedback next.

        No observation is suggested twice in one call, so there are fewer if the candidates run out.
        """
        fitted = self._fitted()
        array = inputs.observation_array(self, candidates)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        # The draws must differ between rounds, or the same candidates would always be favoured.
        rng = np.random.RandomState([seed, fitted.counts.sum()])
        return suggest(fitted, array, require_whole("n", n, 1), rng)

    def rules(self, most: int = 5) -> list[Rule]:
        """Up to `most` regions that hold the blind spots, largest first. Print one to read it."""
        fitted = self._fitted()
        names = inputs.feature_names(self)
        return find_rules(
            fitted.coverage.observations, fitted.posterior, names, require_whole("most", most, 1)
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted detector without pickle. The file holds the labelled observations."""
        settings = self.get_params(deep=False)
        if isinstance(self.random_state, np.random.RandomState):
            settings["random_state"] = None
        content = {
            "fit": saving.fit_content(self._fitted()),
            "classifier": saving.pack(settings.pop("classifier")),
            "settings": settings,
            "feature_names": getattr(self, "feature_names_in_", None),
        }
        write_archive(path, "detector", content)

    @staticmethod
    def load(path: str | os.PathLike[str], *, trusted: Sequence[str] = ()) -> "BlindSpotDetector":
        """Open a saved detector. `trusted` names the types that a swapped classifier may hold."""
        return read_archive(path, {"detector": partial(restore, trusted=trusted)})

    @property
    def threshold_(self) -> float:
        """The detector asks where the probability of a blind spot is above this."""
        self._fitted()
        by_cost, budget = self._decision()
        return by_cost if budget is None else self._rates.threshold(budget)

    @property
    def query_rate_(self) -> float:
        """The expected share of steps with a query, on steps like those of the feedback."""
        threshold = self.threshold_
        return self._rates.rate(threshold)

    @property
    def budget_overrun_(self) -> float:
        """By how much the share of labelled steps at known blind spots exceeds the budget."""
        self._fitted()
        _, budget = self._decision()
        return 0.0 if budget is None else max(self._rates.known_share - budget, 0.0)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _fitted(self) -> Fit:
        if not hasattr(self, "_fit"):
            raise NotFittedError("this BlindSpotDetector is not fitted yet; call fit first")
        return self._fit

    def _probability(self, observations: Any) -> np.ndarray:
        return self._fitted().probability(inputs.observation_array(self, observations))

    def _adopt(self, fitted: Fit) -> None:
        self._fit, self._rates = fitted, QueryRates.of(fitted)
        self.classes_ = np.array([0, 1])
        self.scale_ = fitted.scale
        self.converged_ = fitted.noise.converged
        self.label_rates_ = {
            name: dict(zip(("safe", "blind"), fitted.rates[source].tolist(), strict=True))
            for name, source in (("exact", EXACT), ("mismatch", MISMATCH))
            if fitted.counts[:, source].any()
        }

    def _decision(self) -> tuple[float, float | None]:
        """The threshold that the costs give, and the budget."""
        query = inputs.number(self.query_cost, "query_cost", zero=True)
        by_cost = min(query / inputs.number(self.mistake_cost, "mistake_cost"), ALMOST_SURE)
        if self.query_budget is None:
            return by_cost, None
        return by_cost, inputs.number(self.query_budget, "query_budget", most=1, zero=True)

    def _check_settings(self) -> None:
        self._decision()
        if not isinstance(self.constrained, bool | np.bool_):
            raise TypeError(
                f"constrained must be True or False, not {self.constrained!r}; "
                "to mark single rows as exact, use fit(..., exact=)"
            )
        if self.label_rate is not None:
            inputs.number(self.label_rate, "label_rate", most=1)
        if self.classifier is not None and not hasattr(self.classifier, "predict_proba"):
            raise TypeError(
                f"the classifier {self.classifier!r} has no predict_proba; choose another, "
                "or wrap it in sklearn.calibration.CalibratedClassifierCV"
            )

    def _warn_of_doubts(self) -> None:
        if not self.converged_:
            warn("the noise model did not converge, so the probabilities may be off")
        if self.scale_ == "surest region" and self._fit.patternless:
            warn(
                "the unacceptable labels show no pattern in these features and few observations "
                "repeat, so the probabilities are a guess; add features, or give label_rate"
            )
        if self.budget_overrun_ > 0:
            warn(
                f"{self._rates.known_share:.1%} of the labelled steps are at observations labelled "
                f"unacceptable. These are always flagged, which overruns the query budget of "
                f"{self.query_budget:.1%}"
            )


def restore(saved: dict[str, Any], version: int, trusted: Sequence[str] = ()) -> BlindSpotDetector:
    fitted = saving.restore_fit(saved["fit"], trusted)
    classifier = saving.unpack(saved["classifier"], trusted)
    detector = BlindSpotDetector(classifier=classifier, **saved["settings"])
    detector._adopt(fitted)
    detector.n_features_in_ = fitted.coverage.observations.shape[1]
    if saved["feature_names"] is not None:
        detector.feature_names_in_ = saved["feature_names"]
    return detector
