"""Gives the classes the same names in every draw.

Labels say which items belong together, not what a group is called: swapping two classes' shares
and rows leaves the likelihood as it was. So each draw takes the names under which the most labels
are right. A class need not get its own label most of the time, only more often than its rivals do.
"""

import numpy as np

from blindspot_pp.aggregation.bayes.unknowns import Draws
from blindspot_pp.aggregation.problem.problem import Problem


def kinds_of(problem: Problem) -> np.ndarray:
    """Per class, a number that it shares with those that nothing but a name sets it apart from."""
    setting, n_classes = problem.setting, len(problem.setting.classes)
    anchored = np.arange(n_classes) == setting.safe
    if problem.gold is not None:
        anchored[problem.gold[(problem.gold >= 0) & problem.labels.has_label]] = True
    if setting.pseudo_counts is not None:
        anchored |= (
            setting.pseudo_counts.any(axis=(0, 2)) | np.isfinite(setting.held_accuracy).any()
        )
    shares = np.zeros(n_classes) if setting.prior is None else setting.prior
    return np.where(anchored, -1 - np.arange(n_classes), shares)


def name_classes(draws: Draws, labels_given: np.ndarray, kinds: np.ndarray) -> None:
    """Reorder the true classes of each (chain, draw) in place. Only classes of a kind swap."""
    overall = np.einsum("cdatl,a->cdtl", draws.confusion, labels_given.astype(np.float32))
    overall = np.where(kinds[:, None] == kinds, overall, -np.inf)
    in_doubt = np.argwhere((overall.argmax(axis=2) != np.arange(len(kinds))).any(axis=2))
    if not len(in_doubt):
        return
    from scipy.optimize import linear_sum_assignment  # slow to import, and often not needed

    for chain, draw in in_doubt:
        order = linear_sum_assignment(overall[chain, draw].T, maximize=True)[1]
        draws.prior[chain, draw] = draws.prior[chain, draw, order]
        draws.confusion[chain, draw] = draws.confusion[chain, draw][:, order]
