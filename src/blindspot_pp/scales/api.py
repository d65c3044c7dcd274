"""`score` and `rank`: from ratings or comparisons in any form to `Scores`."""

import os
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from blindspot_pp.aggregation.problem.by_question import known_by_question, option_by_question
from blindspot_pp.labels.comparisons import Comparisons
from blindspot_pp.labels.inputs import as_answers
from blindspot_pp.labels.table import Questions
from blindspot_pp.notices import about_question, listing, warn
from blindspot_pp.scales.calibration import calibrate
from blindspot_pp.scales.pairs import fit_pairs
from blindspot_pp.scales.ratings import fit_ratings, scale_values
from blindspot_pp.scales.result import Scores

_MOST_GROUPS = 4


def score(
    ratings: Any, *, classes: Iterable[Hashable] | None = None, audit: Any = None
) -> Scores | Any:
    """Estimate each item's score from ratings, allowing for each rater's bias, spread and noise.

    Args:
        ratings: Numbers or ordered classes, in any form that `aggregate` takes on one machine.
        classes: For words, every class from lowest to highest. They count as 1, 2, 3 and so on.
        audit: Known scores on a random sample: the table from `Scores.sample` with a column
            `truth`, or a mapping if every item had the same chance. Scores move onto its scale,
            and it earns `means` and `contrast`.

    Returns:
        `Scores`, or for `Questions` a dict of them by question.
    """
    if isinstance(ratings, Questions):
        orders = option_by_question(classes, list(ratings))
        audits, found = known_by_question(audit, list(ratings), "audit"), {}
        for name, labels in ratings.items():
            with about_question(name):
                found[name] = score(labels, classes=orders.get(name), audit=audits.get(name))
        return found
    data = as_answers(ratings, classes)
    values = scale_values(data)
    fit = fit_ratings(data, values)
    _warn_if_unfinished(fit.converged)
    if audit is None and data.per_item.max() < 2:
        warn(
            "no item has more than one rating, so the scores are the ratings and their noise is "
            "unknown; add ratings or audit="
        )
    return Scores(data, fit, None if audit is None else calibrate(audit, data, values, fit))


def rank(comparisons: Any, **columns: Hashable | None) -> Scores:
    """Estimate each item's score from pairwise comparisons.

    Args:
        comparisons: A pandas, Polars or Arrow table with the columns `left`, `right` and `winner`,
            and optionally an annotator and a prompt; or `Comparisons`. `winner` is "left", "right"
            or "tie", or the winner's id. Chatbot Arena's and crowd-kit's names are known too.
        **columns: `left`, `right`, `winner`, `annotator` or `prompt`, to name a column that has
            no usual name.
    """
    if isinstance(comparisons, str | os.PathLike):
        raise TypeError(f"to read the file {str(comparisons)!r}, call read_comparisons(path) first")
    if not isinstance(comparisons, Comparisons):
        comparisons = Comparisons.from_table(comparisons, **columns)
        for note in (note for note in comparisons.notes if note.startswith("left out")):
            warn(note)
    elif columns:
        raise TypeError("these comparisons are read already; name the columns where you read them")
    fit = fit_pairs(comparisons)
    _warn_if_unfinished(fit.converged)
    if (n_groups := fit.group.max() + 1) > 1:
        groups = [
            f"[{listing(comparisons.items[np.flatnonzero(fit.group == group)], 4)}]"
            for group in range(min(n_groups, _MOST_GROUPS))
        ]
        warn(
            f"the items fall into {n_groups:,} groups that were never compared with each other "
            f"({', '.join(groups + ['...'] * (n_groups > _MOST_GROUPS).item())}). Scores and ranks "
            "hold only within a group; suggest() gives pairs that join them"
        )
    return Scores(comparisons, fit)


def _warn_if_unfinished(converged: bool) -> None:
    if not converged:
        warn("the fit did not converge, so the scores may be a little off; more overlap would help")
