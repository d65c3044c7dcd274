"""How labels arise at safe observations and at blind spots.

This is the pooled two-class model of Dawid and Skene with two changes. Each observation draws its
own label rate from its class's beta distribution, because the hidden feature is commoner at some
observations than at others. And each has its own prior, a rising function of a classifier's score.

`counts` always has the axes (observation, source, label). The sources are exact feedback and action
mismatches, and the labels are acceptable and unacceptable.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import optimize, special, stats

EXACT, MISMATCH = 0, 1

# The parameters, each with the centre and width of a weak normal prior.
_PRIOR = np.array(
    [
        (0.0, 1.5),  # logit of the label rate at blind spots, exact feedback
        (0.0, 1.0),  # the same for mismatches
        (-2.0, 1.5),  # logit of the safe mismatch rate, as a share of that at blind spots
        (2.0, 1.0),  # log concentration of the rates, exact feedback
        (2.0, 1.0),  # the same for mismatches
        (0.0, 2.0),  # the link's intercept
        (1.0, 1.0),  # its slope at low scores
        (1.0, 1.0),  # its slope at high scores
    ]
)
_N_NOISE = 5
_STEP = 1e-6
_LINK_RESOLUTION = 0.05


@dataclass(frozen=True)
class NoiseModel:
    """The label rates of both classes, and the link from a score to a prior."""

    parameters: np.ndarray = field(default_factory=lambda: _PRIOR[:, 0].copy())
    converged: bool = True

    @property
    def rates(self) -> np.ndarray:
        """The mean share of unacceptable labels, as (source, safe or blind)."""
        exact, blind, safe = _rates(self.parameters)
        return np.array([[0.0, exact], [safe, blind]])

    def prior_log_odds(self, scores: np.ndarray) -> np.ndarray:
        return _link_terms(scores) @ self.parameters[_N_NOISE:]

    def evidence(self, counts: np.ndarray) -> np.ndarray:
        """The log likelihood ratio of blind to safe: infinite after an exact unacceptable label."""
        safe, blind = _log_likelihoods(counts, self.parameters)
        return np.where(known_blind(counts), np.inf, blind - safe)

    def targets(self, counts: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """What a classifier should learn from each observation, and with what weight.

        A target averages 0 at a safe observation and 1 at a blind spot, however few its labels,
        and depends on its own labels only. Posteriors would serve neither end: they lean towards
        the prior, which then confirms itself round after round.
        """
        sizes, size_of = distinct_rows(counts.sum(axis=2))
        # Every outcome that a safe observation of each size can give.
        owner = np.repeat(np.arange(len(sizes)), sizes[:, MISMATCH] + 1)
        mismatches = np.arange(len(owner)) - np.searchsorted(owner, owner)
        bad = np.column_stack([np.zeros_like(mismatches), mismatches])
        outcomes = np.stack([sizes[owner] - bad, bad], axis=2)
        safe_rate = self.rates[MISMATCH, 0]
        concentration = np.exp(self.parameters[4])
        chance = stats.betabinom.pmf(
            mismatches,
            sizes[owner, MISMATCH],
            safe_rate * concentration,
            (1 - safe_rate) * concentration,
        )
        log_odds = special.logit(share)
        if_safe = np.bincount(owner, chance * special.expit(log_odds + self.evidence(outcomes)))
        # Posteriors average to `share`, which fixes their mean at blind spots.
        weights = np.maximum(1 - if_safe / share, 1e-6)[size_of]
        posterior = special.expit(log_odds + self.evidence(counts))
        return (posterior - if_safe[size_of]) / weights, weights

    def refit(
        self,
        counts: np.ndarray,
        scores: np.ndarray,
        *,
        anchored: bool,
        fixed: tuple[int, float] | None = None,
    ) -> "NoiseModel":
        """Fit rates and link together, given scores that never saw the observation's own labels.

        `anchored` takes the highest-scoring region to be blind and the lowest to be safe.
        `fixed` is a source and its label rate at blind spots.
        """
        patterns, pattern_of = distinct_rows(counts)
        terms = _link_terms(scores)
        ruled_out = np.where(known_blind(counts), -np.inf, 0.0)
        anchors = _anchors(counts, scores) if anchored else np.zeros((3, 2))
        centre, width = _PRIOR.T
        nudges = np.vstack([np.zeros(len(_PRIOR)), _STEP * np.eye(_N_NOISE, len(_PRIOR))])

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            nudged = (parameters + nudges).T[..., None]
            safe, blind = _log_likelihoods(patterns, nudged)
            rates = np.hstack(_rates(nudged))
            pull = np.log(rates) @ anchors[:, 1] + np.log1p(-rates) @ anchors[:, 0]
            log_odds = terms @ parameters[_N_NOISE:]
            if_blind = blind[0, pattern_of] + log_odds
            either = np.logaddexp(safe[0, pattern_of] + ruled_out, if_blind)
            posterior = np.exp(if_blind - either)
            # The likelihood has the gradient of its expectation under the posterior, as in EM.
            expected = (
                blind @ np.bincount(pattern_of, posterior)
                + safe @ np.bincount(pattern_of, 1 - posterior)
                + pull
            )
            gradient = np.concatenate(
                [
                    (expected[1:] - expected[0]) / _STEP,
                    (posterior - special.expit(log_odds)) @ terms,
                ]
            )
            offset = (parameters - centre) / width
            fit = either.sum() - np.logaddexp(0, log_odds).sum() + pull[0]
            return offset @ offset / 2 - fit, offset / width - gradient

        bounds = np.array([(-12.0, 12.0)] * 3 + [(0.0, 8.0)] * 2 + [(-50, 50)] + [(0.01, 50)] * 2)
        if fixed is not None:
            bounds[fixed[0]] = np.clip(special.logit(fixed[1]), -12, 12)
        start = np.clip(self.parameters, *bounds.T)
        best = optimize.minimize(
            loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7}
        )
        # Status 2 is a line search that found nothing lower, at the limit of the gradient's digits.
        return replace(self, parameters=best.x, converged=best.status != 1)


def known_blind(counts: np.ndarray) -> np.ndarray:
    return counts[:, EXACT, 1] > 0


def distinct_rows(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct entries along the first axis, and the place of each entry among them."""
    place = np.zeros(len(counts), dtype=np.int64)
    for column in counts.reshape(len(counts), -1).T:
        _, first, place = np.unique(
            place * (column.max() + 1) + column, return_index=True, return_inverse=True
        )
    return counts[first], place


def _rates(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Exact at blind spots, mismatch at blind spots, and mismatch where safe."""
    exact, blind, ratio = special.expit(parameters[:3])
    return exact, blind, blind * ratio


def _log_likelihoods(counts: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the labels if safe and if blind. The first leaves out exact labels: see `known_blind`."""

    def beta_binomial(source: int, rate: np.ndarray) -> np.ndarray:
        # One concentration for both classes, so an acceptable label never speaks for blind.
        concentration = np.exp(parameters[3 + source])
        good, bad = (1 - rate) * concentration, rate * concentration
        seen = special.betaln(good + counts[:, source, 0], bad + counts[:, source, 1])
        return seen - special.betaln(good, bad)

    exact, blind, safe = _rates(parameters)
    return (
        beta_binomial(MISMATCH, safe),
        beta_binomial(MISMATCH, blind) + beta_binomial(EXACT, exact),
    )


def _link_terms(scores: np.ndarray) -> np.ndarray:
    """Like 1, log(s) and -log(1 - s), but rising everywhere, since a score may leave [0, 1]."""
    terms = np.ones((len(scores), 3))
    terms[:, 1] = np.arcsinh(scores / _LINK_RESOLUTION)
    terms[:, 2] = np.arcsinh((scores - 1) / _LINK_RESOLUTION)
    return terms


def _anchors(counts: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Label counts from the surest regions, for the three rates of `_rates`."""
    rising = counts[np.argsort(scores, kind="stable")]
    return np.array(
        [
            _purest_start(rising[::-1, EXACT], 1),
            _purest_start(rising[::-1, MISMATCH], 1),
            _purest_start(rising[:, MISMATCH], 0),
        ]
    )


def _purest_start(counts: np.ndarray, label: int, z: float = 3.0) -> np.ndarray:
    """The total of the first rows, as many as give `label` the highest Wilson lower bound."""
    totals = counts.cumsum(axis=0)
    n, hits = np.maximum(totals.sum(axis=1), 1), totals[:, label]
    bound = (hits + z**2 / 2 - z * np.sqrt(hits * (1 - hits / n) + z**2 / 4)) / (n + z**2)
    return totals[bound.argmax()]
