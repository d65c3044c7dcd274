"""Fits the noise model and the classifier in turn, and holds what they learnt."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from blindspot_pp.classifier.detector.committee import Committee, fit_committee
from blindspot_pp.classifier.detector.coverage import Coverage, distinct, survey
from blindspot_pp.classifier.detector.dependence import Dependence
from blindspot_pp.classifier.detector.noise import (
    EXACT,
    MISMATCH,
    NoiseModel,
    known_blind,
    surest_labels,
)
from blindspot_pp.classifier.detector.trees import Trees, grow_trees

_REPEATS = (6, 24)  # of the folds of trees, in each round
_ENOUGH_REPEATED = 20
_ENOUGH_STRETCHES = 3
_ENOUGH_TO_JUDGE = 30
_UNKNOWN = 0.5  # the chance of a blind spot far from all feedback
ALMOST_SURE = 1 - 1e-9  # only an exact unacceptable label gives more


@dataclass(frozen=True)
class Fit:
    """A fitted detector. Arrays have a row for each observation of `coverage`."""

    coverage: Coverage
    scorer: Trees | Committee
    noise: NoiseModel
    scale: str
    counts: np.ndarray
    prior: np.ndarray  # the chance of a blind spot, from the labels of other observations
    posterior: np.ndarray

    @property
    def patternless(self) -> bool:
        """Whether many labels are unacceptable, yet their neighbours do not foretell them."""
        suspect = self.counts[:, :, 1].any(axis=1)
        if min(suspect.sum(), (~suspect).sum()) < _ENOUGH_TO_JUDGE:
            return False
        test = stats.mannwhitneyu(self.prior[suspect], self.prior[~suspect], alternative="greater")
        return bool(test.pvalue > 0.01)

    def probability(self, observations: np.ndarray) -> np.ndarray:
        labelled, rows = self.coverage.find(observations)
        probability = self.posterior[rows]
        if not labelled.all():
            new = observations[~labelled]
            points = self.coverage.standardised(new)
            scores = self.scorer.score(points if isinstance(self.scorer, Trees) else new)
            probability[~labelled] = _prior(self.noise, scores, self.coverage.novelty(points))
        return probability


def fit(
    observations: np.ndarray,
    unacceptable: np.ndarray,
    exact: np.ndarray,
    *,
    classifier: Any,
    label_rate: float | None,
    rng: np.random.RandomState,
) -> Fit:
    """Learn from one row per label."""
    observations, row = distinct(observations)
    cells = 4 * row + 2 * np.where(exact, EXACT, MISMATCH) + unacceptable
    counts = np.bincount(cells, minlength=4 * len(observations)).reshape(-1, 2, 2)
    repeating = _repeats_show_the_rate(counts)
    dependence = Dependence.none(len(counts)) if repeating else Dependence.along(observations, row)
    coverage, novelty = survey(observations, counts.sum(axis=(1, 2)), dependence.groups, rng)
    points = coverage.standardised(observations)
    suspect = counts[:, :, 1].any(axis=1)
    if len(np.unique(dependence.groups[suspect])) < _ENOUGH_STRETCHES:
        # A hazard met only once would vanish whenever its stretch was held out.
        dependence = Dependence.none(len(counts))

    fixed = None if label_rate is None else (EXACT if exact.any() else MISMATCH, label_rate)
    noise, relevance = NoiseModel(), None
    share = (suspect.sum() + 1) / (len(counts) + 2)
    scorer: Trees | Committee
    for repeats in _REPEATS:
        targets, weights = noise.targets(counts, share)
        if classifier is None:
            scorer, scores, relevance = grow_trees(
                points, targets, weights, dependence, rng, repeats=repeats, relevance=relevance
            )
        else:
            scorer, scores = fit_committee(
                classifier, observations, targets, weights, dependence, rng
            )
        anchors = None if repeating else surest_labels(counts, scores, dependence)
        noise = noise.refit(counts, scores, anchors=anchors, fixed=fixed)
        prior = _prior(noise, scores, novelty)
        share = prior.mean().clip(0.01, 0.99)

    posterior = np.minimum(expit(logit(prior) + noise.evidence(counts)), ALMOST_SURE)
    posterior[known_blind(counts)] = 1
    scale = "label rate" if fixed else "repeats" if repeating else "surest region"
    return Fit(coverage, scorer, noise, scale, counts, prior, posterior)


def _repeats_show_the_rate(counts: np.ndarray) -> bool:
    """Only repeats at blind spots can tell a rare blind spot from a rare label."""
    repeated = counts.sum(axis=(1, 2)) > 1
    suspect = counts[:, :, 1].any(axis=1)
    shown = repeated[suspect] if suspect.any() else repeated
    return bool(shown.sum() >= min(_ENOUGH_REPEATED, len(shown) / 2))


def _prior(noise: NoiseModel, scores: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    learnt = expit(noise.prior_log_odds(scores))
    blended = learnt + novelty * (_UNKNOWN - learnt)
    return blended * (2 * ALMOST_SURE - 1) + (1 - ALMOST_SURE)
