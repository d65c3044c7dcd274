"""Fits the noise model and the classifier in turn, and holds what they learnt."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, stats
from scipy.special import expit, logit

from blindspot_pp.classifier.detector.committee import Committee, fit_committee
from blindspot_pp.classifier.detector.coverage import Coverage, distinct, survey
from blindspot_pp.classifier.detector.dependence import Dependence
from blindspot_pp.classifier.detector.noise import (
    EXACT,
    MISMATCH,
    NoiseModel,
    known_blind,
    n_visits,
    surest_labels,
    suspect,
)
from blindspot_pp.classifier.detector.trees import Trees, grow_trees

_REPEATS = (6, 24)  # of the folds of trees, in each round
_ENOUGH_REPEATED = 20
_ENOUGH_STRETCHES = 3
_ENOUGH_TO_JUDGE = 30
_ENOUGH_EXACT = 10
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
    exact_only: "Fit | None" = None  # a second opinion, where both kinds of feedback were given
    exact_weight: float = 0.0

    @property
    def rates(self) -> np.ndarray:
        """The label rates as (source, safe or blind), the exact one from the opinion that leads."""
        rates = self.noise.rates
        if self.exact_only is not None and self.exact_weight > 0.5:
            rates[EXACT] = self.exact_only.rates[EXACT]
        return rates

    @property
    def patternless(self) -> bool:
        """Whether many labels are unacceptable, yet their neighbours do not foretell them."""
        flagged = suspect(self.counts)
        if min(flagged.sum(), (~flagged).sum()) < _ENOUGH_TO_JUDGE:
            return False
        test = stats.mannwhitneyu(self.prior[flagged], self.prior[~flagged], alternative="greater")
        return bool(test.pvalue > 0.01)

    def probability(self, observations: np.ndarray) -> np.ndarray:
        return self._opinion(observations)[0]

    def _opinion(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability of a blind spot, and the novelty."""
        labelled, rows = self.coverage.find(observations)
        probability, novelty = self.posterior[rows], np.zeros(len(rows))
        if not labelled.all():
            new = observations[~labelled]
            points = self.coverage.standardised(new)
            scores = self.scorer.score(points if isinstance(self.scorer, Trees) else new)
            novelty[~labelled] = distance = self.coverage.novelty(points)
            probability[~labelled] = self._blended(_prior(self.noise, scores, distance), new)
        return probability, novelty

    def _blended(self, probability: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """The second opinion counts only near exact feedback."""
        if self.exact_only is None:
            return probability
        other, novelty = self.exact_only._opinion(observations)
        return probability + self.exact_weight * (1 - novelty) * (other - probability)


def fit(observations: np.ndarray, unacceptable: np.ndarray, exact: np.ndarray, **how: Any) -> Fit:
    """Learn from one row per label. `how` holds the keywords of `_fit_jointly`."""
    observations, met = distinct(observations)
    cells = 4 * met + 2 * np.where(exact, EXACT, MISMATCH) + unacceptable
    counts = np.bincount(cells, minlength=4 * len(observations)).reshape(-1, 2, 2)
    joint = _fit_jointly(observations, counts, met, **how)
    judged, known = counts[:, EXACT].sum(axis=1) > 0, known_blind(counts)
    if exact.all() or min(known.sum(), (judged & ~known).sum()) < _ENOUGH_EXACT:
        return joint

    # Harmless mismatches can fill a whole region, and outvote the exact labels that clear it.
    renumbered = judged.cumsum() - 1
    alone = _fit_jointly(
        observations[judged], _only(counts[judged], EXACT), renumbered[met[exact]], **how
    )
    weight = _weight_of_exact_only(joint, alone, judged)
    both = replace(joint, exact_only=alone, exact_weight=weight)
    prior = both._blended(joint.prior, observations)
    prior[judged] = (1 - weight) * joint.prior[judged] + weight * alone.prior
    return replace(both, prior=prior, posterior=both._blended(joint.posterior, observations))


def _fit_jointly(
    observations: np.ndarray,
    counts: np.ndarray,
    met: np.ndarray,
    *,
    classifier: Any,
    label_rate: float | None,
    rng: np.random.RandomState,
) -> Fit:
    """`met` holds the observation of each label, in the order of the log."""
    repeating = _repeats_show_the_rate(counts)
    dependence = Dependence.none(len(counts)) if repeating else Dependence.along(observations, met)
    coverage, novelty = survey(observations, n_visits(counts), dependence.groups, rng)
    points = coverage.standardised(observations)
    if len(np.unique(dependence.groups[suspect(counts)])) < _ENOUGH_STRETCHES:
        # A hazard met only once would vanish whenever its stretch was held out.
        dependence = Dependence.none(len(counts))

    fixed = (
        None if label_rate is None else (EXACT if counts[:, EXACT].any() else MISMATCH, label_rate)
    )
    noise, relevance = NoiseModel(), None
    share = (suspect(counts).sum() + 1) / (len(counts) + 2)
    scorer: Trees | Committee
    for repeats in _REPEATS:
        lessons = *noise.coarse().targets(counts, share), dependence, rng
        if classifier is None:
            scorer, scores, relevance = grow_trees(
                points, *lessons, repeats=repeats, relevance=relevance
            )
        else:
            scorer, scores = fit_committee(classifier, observations, *lessons)
        anchors = None if repeating else surest_labels(counts, scores, dependence)
        noise = noise.refit(counts, scores, anchors=anchors, fixed=fixed)
        prior = _prior(noise, scores, novelty)
        share = prior.mean().round(2).clip(0.01, 0.99)

    posterior = np.minimum(expit(logit(prior) + noise.evidence(counts)), ALMOST_SURE)
    posterior[known_blind(counts)] = 1
    scale = "label rate" if fixed else "repeats" if repeating else "surest region"
    return Fit(coverage, scorer, noise, scale, counts, prior, posterior)


def _weight_of_exact_only(joint: Fit, alone: Fit, judged: np.ndarray) -> float:
    """The mixture of the two fits that best foretells the exact labels, held out."""
    mismatches = _only(joint.counts[judged], MISMATCH)
    log_odds = logit(joint.prior[judged]) + joint.noise.evidence(mismatches)
    with_mismatches = joint.noise.log_chance(alone.counts, log_odds)
    without = alone.noise.log_chance(alone.counts, logit(alone.prior))

    def loss(weight: float) -> float:
        mixed = np.logaddexp(np.log(weight) + without, np.log1p(-weight) + with_mismatches)
        return -mixed.sum() - np.log(weight * (1 - weight))

    return float(optimize.minimize_scalar(loss, bounds=(0, 1)).x)


def _only(counts: np.ndarray, source: int) -> np.ndarray:
    return counts * (np.arange(2) == source)[:, None]


def _repeats_show_the_rate(counts: np.ndarray) -> bool:
    """Only repeats at blind spots can tell a rare blind spot from a rare label."""
    repeated, flagged = n_visits(counts) > 1, suspect(counts)
    shown = repeated[flagged] if flagged.any() else repeated
    return bool(shown.sum() >= min(_ENOUGH_REPEATED, len(shown) / 2))


def _prior(noise: NoiseModel, scores: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    learnt = expit(noise.prior_log_odds(scores))
    blended = learnt + novelty * (_UNKNOWN - learnt)
    return blended * (2 * ALMOST_SURE - 1) + (1 - ALMOST_SURE)
