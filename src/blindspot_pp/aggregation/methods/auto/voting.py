"""The votes that the default method starts from, and leans on."""

from typing import NamedTuple

import numpy as np

from blindspot_pp.aggregation.engine.kernel import normalised
from blindspot_pp.aggregation.engine.sweep import Sweeps
from blindspot_pp.aggregation.methods.auto.constants import Constants
from blindspot_pp.aggregation.methods.auto.shrinkage import Crowd
from blindspot_pp.aggregation.methods.auto.tempering import Tempered
from blindspot_pp.aggregation.methods.dependence import Dependence, own_shares
from blindspot_pp.aggregation.methods.majority import vote_table
from blindspot_pp.aggregation.problem.fixed import Fixed
from blindspot_pp.aggregation.problem.setting import Setting

_LEAST_SAY = 0.01  # so that an item with only such labels still has a vote


class WeightedVote(NamedTuple):
    say: np.ndarray  # per annotator slot, the log odds of its label
    log_shares: np.ndarray  # of the labels given

    def table(self, setting: Setting) -> np.ndarray:
        return vote_table(setting, True, self.say)


def weighted_vote(
    sweeps: Sweeps, setting: Setting, constants: Constants, dependence: Dependence
) -> WeightedVote:
    """Weighs each annotator by how seldom the plain vote disagrees with it."""
    n_classes, weight, fixed = len(setting.classes), dependence.weight, Fixed.of(setting)
    plain = Tempered.voiced(vote_table(setting, constrained=False), None, dependence)
    crowd = Crowd(sweeps.totals(plain), fixed, constants)
    n_labels = crowd.n_labels.astype(float)
    # A label's share of its own item's vote is no check on it.
    checked = (n_labels - own_shares(sweeps, n_classes, dependence)).clip(0)
    wrong = (n_labels - np.einsum("akk->a", crowd.counts)).clip(0, checked)

    # How often two labels agree gives the accuracy of a typical one, whatever the shares.
    n_pairs = np.sum(weight * checked) + constants.pseudo_labels
    disagreement = (np.sum(weight * wrong) + 1) / n_pairs
    knows = np.sqrt(max(1 - disagreement * n_classes / max(n_classes - 1, 1), _LEAST_SAY))
    log_odds = np.log1p(n_classes * knows / (1 - knows))

    error = (wrong + 1) / (checked * disagreement + 1)  # against the crowd's
    if (held := fixed.held_accuracy) is not None:
        error = np.where(np.isnan(held), error, np.maximum((1 - held) / (1 - knows), _LEAST_SAY))
    typical = np.average(crowd.skill, weights=n_labels) + 1e-9
    say = credibility(crowd.skill / typical, constants) * error**-constants.vote_power
    say *= log_odds / np.average(say, weights=n_labels)
    log_shares = fixed.log_prior(normalised(np.einsum("al->l", crowd.given) + 1))
    return WeightedVote(say, log_shares)


def credibility(skill: np.ndarray, constants: Constants) -> np.ndarray:
    """Each annotator's say in a vote that those who guess blindly are kept out of."""
    return np.clip(skill / constants.credible_skill, _LEAST_SAY, 1)


def vote_by(say: np.ndarray, setting: Setting) -> Tempered:
    return Tempered.plain(vote_table(setting, True, say), None, 0)
