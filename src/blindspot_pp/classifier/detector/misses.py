"""How often the guard lets a mistake through.

The unit is a *case*: an episode with a mistake or, where episodes are unknown, a run of 1s. Its
score is the lowest probability among its mistakes, which has to pass the threshold.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from blindspot_pp.classifier.detector.coverage import distinct
from blindspot_pp.classifier.detector.log import Log
from blindspot_pp.classifier.detector.reading import Reading
from blindspot_pp.classifier.detector.takeovers import causes

ENOUGH_CASES = 10  # for a miss rate to be worth stating
_PLENTY = 500
_FOLDS = 5


def case_scores(
    log: Log, probability: np.ndarray, reaction: tuple[int, int] | None = None
) -> np.ndarray:
    """`probability` has one for each row. A takeover has the highest in its reaction window."""
    mistakes = np.flatnonzero(log.unacceptable)
    scores = probability[mistakes]
    if reaction is not None:
        mistakes = mistakes[~log.held[mistakes]]
        window = causes(log, reaction)[mistakes]
        explained = np.diff(window.indptr) > 0  # the others came too early to be a reaction
        mistakes = mistakes[explained]
        scores = np.maximum.reduceat(probability[window.indices], window.indptr[:-1][explained])
    runs = (log.unacceptable & ~log.after_one).cumsum()
    case = (runs if log.episode is None else log.episode)[mistakes]
    return np.minimum.reduceat(scores, np.unique(case, return_index=True)[1])


def with_suspects(log: Log, reaction: tuple[int, int]) -> Log:
    """With a 1 on every step that may be a mistake: from a takeover's window to its end."""
    window = causes(log, (0, reaction[1]))[log.unacceptable & ~log.held]
    return replace(log, unacceptable=log.unacceptable | (window.sum(axis=0) > 0))


def n_cases(reading: Reading) -> int:
    return len(case_scores(reading.log, np.zeros(len(reading.log.met)), reading.reaction))


def held_out_scores(reading: Reading, **how: Any) -> np.ndarray:
    """The scores of cases under fits that never saw their episodes. A large log needs one fold."""
    log, scores = reading.log, np.empty(0)
    rng, stretches = np.random.RandomState(0), log.stretches()
    fold = rng.permutation(stretches[-1] + 1)[stretches] % _FOLDS
    for number in range(_FOLDS):
        part = log.part(fold == number)
        if part.unacceptable.any() and len(scores) < _PLENTY:
            fit = reading._replace(log=log.part(fold != number)).fit(rng=rng, **how)
            probability = fit.probability(part.observations.astype(float))[part.met]
            scores = np.append(scores, case_scores(part, probability, reading.reaction))
    return scores


def overlaps(log: Log, fitted: Log) -> bool:
    """Whether a log repeats the one that was fitted, or many corrections that it met only once."""
    known, met = distinct(np.vstack([fitted.observations, log.observations]))
    before, now = met[fitted.met], met[len(fitted.observations) + log.met]
    if np.array_equal(before, now) and np.array_equal(log.unacceptable, fitted.unacceptable):
        return True
    # Where most observations never recur, new episodes cannot share them.
    once = np.bincount(before, minlength=len(known)) == 1
    shared = once[now[log.unacceptable]]
    return bool(once[before].mean() > 0.9 and shared.sum() > 0.25 * len(shared))
