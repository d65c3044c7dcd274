"""Moves scores onto the scale of an audit's answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.problem.audit import audit_answers, audit_table, drawn_items
from blindspot_pp.audit.intervals import Checked, Interval, group_means
from blindspot_pp.labels.checks.scores import as_numbers
from blindspot_pp.labels.checks.spellings import NOT_AVAILABLE, ClassFinder
from blindspot_pp.labels.encoding import index_of
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing, warn
from blindspot_pp.scales.ratings import RatingFit, mean_ratings

_FEWEST_ANSWERS = 5
# Each term's ridge penalty, in audited items: a constant, the score, its square, the plain mean.
_PENALTIES = np.array([1e-6, 0.1, 100.0, 5.0])


@dataclass(frozen=True)
class Calibration:
    """An audit, and the scores that it gives."""

    items: np.ndarray
    chance: np.ndarray
    answers: np.ndarray
    """NaN where the auditor gave none."""
    held_out: np.ndarray
    """Each audited item's score from a fit without its answer."""
    scores: np.ndarray
    sd: np.ndarray
    limits: tuple[float, float]
    """The ends of the auditors' scale."""

    def means(self, group: np.ndarray, level: float) -> Interval:
        is_known = np.zeros(len(group), dtype=bool)
        is_known[self.items] = ~np.isnan(self.answers)
        checked = Checked(
            self.items, 1 / self.chance - 1, self.answers[:, None], self.held_out[:, None]
        )
        found = group_means(self.scores[:, None], is_known, checked, group, level, self.limits)
        return Interval(*(ends[:, 0] for ends in found))


def calibrate(audit: Any, data: Labels, values: np.ndarray, fit: RatingFit) -> Calibration:
    """A ridge regression of the answers: a line in the score, unless they clearly ask for more."""
    table = audit_table(audit)
    answers = _as_scores(audit_answers(table), data, values)[table.index.isin(data.items)]
    items, chance = drawn_items(table, data, "audit")
    given = ~np.isnan(answers)
    if (n := int(given.sum())) < _FEWEST_ANSWERS:
        raise ValueError(f"the audit has {counted(n, 'answer')}; give at least {_FEWEST_ANSWERS}")
    if not given.all():
        warn(
            f"the audit has no answer for {listing(data.items[items[~given]], 3)}. Intervals allow "
            "for the worst on those, so fill them in, or delete the rows you did not reach"
        )
    plain = np.where(data.per_item > 0, mean_ratings(data, values), fit.scores)
    unit = fit.scores.std() or 1.0
    score = (fit.scores - fit.scores.mean()) / unit
    terms = np.column_stack(
        [np.ones_like(score), score, score**2, ((plain - fit.scores) / unit).clip(-1, 1)]
    )
    rows, known, weights = terms[items[given]], answers[given], 1 / chance[given]
    weighted = rows.T * (weights / weights.mean())
    influence = np.linalg.solve(weighted @ rows + np.diag(_PENALTIES), weighted)
    scores = terms @ (influence @ known)
    held_out = scores[items]
    leverage = np.einsum("it,ti->i", rows, influence).clip(max=0.99)
    held_out[given] = known - (known - held_out[given]) / (1 - leverage)

    # A small audit may miss the ends of the scale, so the raters' count too if it is the same one.
    ends = [known.min(), known.max()]
    if np.median(np.abs(known - fit.scores[items[given]])) <= np.ptp(fit.scores) / 2:
        ends += [fit.scores.min(), fit.scores.max()]
    else:
        ends += [scores.min(), scores.max()]
    limits = float(min(ends)), float(max(ends))
    scores, held_out = scores.clip(*limits), held_out.clip(*limits)
    sd = np.full(len(scores), np.sqrt(np.average((known - held_out[given]) ** 2, weights=weights)))
    sd[data.per_item == 0] = np.hypot(sd[0], scores.std())
    scores[items[given]], sd[items[given]] = known, 0
    return Calibration(items, chance, answers, held_out, scores, sd, limits)


def _as_scores(truth: pd.Series, data: Labels, values: np.ndarray) -> np.ndarray:
    """Auditors may answer with numbers, or with the raters' words."""
    is_blank = (truth.isna() | truth.isin(NOT_AVAILABLE)).to_numpy()
    answers = np.full(len(truth), np.nan)
    answers[~is_blank] = as_numbers(index_of(truth[~is_blank].tolist()))
    if data.classes.inferred_type == "string":
        find = ClassFinder(data.classes.tolist())
        for row in np.flatnonzero(~is_blank):
            answers[row] = answers[row] if (at := find(truth.iloc[row])) is None else values[at]
    if (wrong := ~is_blank & ~np.isfinite(answers)).any():
        raise ValueError(
            f"the audit gives {listing(truth.index[wrong], 1)} the answer "
            f"{listing(truth[wrong], 1)}, which is no number and none of the ratings; correct it"
        )
    return answers
