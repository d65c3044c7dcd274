"""The runs of EM behind the default method, and what they measure."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blindspot_pp.aggregation.engine.iteration import Run, iterate
from blindspot_pp.aggregation.engine.kernel import by_annotator
from blindspot_pp.aggregation.engine.parameters import Parameters
from blindspot_pp.aggregation.engine.sweep import Sweeps, Totals
from blindspot_pp.aggregation.methods.auto.constants import Constants
from blindspot_pp.aggregation.methods.auto.reuse import Measures
from blindspot_pp.aggregation.methods.auto.shrinkage import Crowd
from blindspot_pp.aggregation.methods.auto.tempering import Tempered
from blindspot_pp.aggregation.methods.auto.voting import (
    WeightedVote,
    credibility,
    vote_by,
    weighted_vote,
)
from blindspot_pp.aggregation.methods.dependence import (
    Dependence,
    find_dependence,
    residual_correlation,
)
from blindspot_pp.aggregation.problem.fixed import Fixed
from blindspot_pp.aggregation.problem.setting import Setting

_NEGLIGIBLE_LABELS = 1_000  # `tol` is per label, and a gain below this many labels' is no gain


class Views(NamedTuple):
    """The three views of the labels that the answer pools, and what decides among them."""

    free: Tempered  # Dawid-Skene, fitted by EM
    anchored: Tempered  # Dawid-Skene, with the classes taken from the weighted vote
    vote: np.ndarray  # the weighted vote's (cell, class) log odds
    measures: Measures
    shared_bias: float
    labels_per_cell: np.ndarray
    run: Run


class _Fitted(NamedTuple):
    """One run of EM."""

    vote: WeightedVote
    strength: float
    crowd: Crowd
    run: Run


@dataclass(frozen=True)
class Fitter:
    """Fits one set of labels."""

    constants: Constants
    sweeps: Sweeps
    setting: Setting
    max_iter: int
    tol: float

    def views(self, start: Parameters | None, measures: Measures | None = None) -> Views:
        """With `measures`, EM runs on all labels, but those are not taken again."""
        if measures is None:
            dependence, fitted = self._with_copies_discounted(start)
        else:
            dependence = measures.dependence
            fitted = self._fit(dependence, measures.end, measures.vote)
        vote, strength, crowd, run = fitted
        free = Tempered.plain(crowd.log_table(strength), crowd.log_prior, 0)
        if measures is None:
            recall = np.exp(np.einsum("akk->ak", by_annotator(free.table, len(crowd.log_prior))))
            correlation = residual_correlation(
                self.sweeps, run.parameters, recall, crowd.skill * crowd.own_weight, dependence
            )
            measures = Measures(vote, dependence, *correlation, run.parameters)
        table = vote.table(self.setting)
        by_vote = Tempered.voiced(table, 0 * crowd.log_prior, dependence)
        anchored = self._crowd(self.sweeps.totals(by_vote))
        return Views(
            free,
            Tempered.plain(anchored.log_table(strength), anchored.log_prior, 0),
            table,
            measures._replace(end=run.parameters),
            crowd.shared_bias(),
            crowd.given.ravel(),
            run,
        )

    def _with_copies_discounted(self, start: Parameters | None) -> tuple[Dependence, _Fitted]:
        """EM takes copies for perfect annotators, and then sees no errors for them to share.

        So suspects come from the vote, and a fit that discounts them confirms or clears them.
        """
        constants, none = self.constants, Dependence.none(self.setting.n_slots)
        first = self._fit(none, start)
        credible = credibility(first.crowd.proven_skill, constants)
        limits = constants.ordinary_correlation, constants.copy_correlation
        sought = first.crowd.n_labels, credible, *limits
        suspects = find_dependence(self.sweeps, vote_by(credible, self.setting), *sought)
        if suspects.discounted**2 <= self.tol:
            return none, first
        trial = self._fit(suspects, None, keep_evidence=True).run
        dependence = find_dependence(self.sweeps, trial.parameters, *sought)
        last = self._fit(dependence, trial.parameters)
        n_iter = first.run.n_iter + trial.n_iter + last.run.n_iter
        return dependence, last._replace(run=last.run._replace(n_iter=n_iter))

    def _fit(
        self,
        dependence: Dependence,
        start: Parameters | None,
        vote: WeightedVote | None = None,
        keep_evidence: bool = False,
    ) -> _Fitted:
        """Runs EM from `start`, or else from the weighted vote.

        With `keep_evidence`, the weights only shift the balance between annotators. Were they to
        soften the posterior too, good annotators would seem to share their errors.
        """
        vote = vote or weighted_vote(self.sweeps, self.setting, self.constants, dependence)
        table = vote.table(self.setting)
        by_vote = self.sweeps.totals(Tempered.voiced(table, vote.log_shares, dependence))
        crowd = self._crowd(by_vote)
        strength = crowd.strength()
        # A one-class source shows only which items it picks. Fed back, that never settles.
        held = np.flatnonzero(np.repeat(crowd.own_weight < 0.5, len(crowd.log_prior)))

        def parameters() -> Tempered:
            weight = dependence.weight
            if keep_evidence:
                weight = weight / np.average(weight, weights=crowd.skill**2 * crowd.n_labels + 1e-9)
            voices = dependence._replace(weight=weight)
            return Tempered.voiced(crowd.log_table(strength), crowd.log_prior, voices)

        def maximise(totals: Totals) -> Tempered:
            nonlocal crowd
            if len(held):
                totals = totals._replace(labels=np.array(totals.labels))
                totals.labels[held] = np.asarray(by_vote.labels)[held]
            crowd = self._crowd(totals)
            return parameters()

        tol = self.tol * max(1, _NEGLIGIBLE_LABELS / crowd.n_labels.sum())
        run = iterate(maximise, self.sweeps, start or parameters(), self.max_iter, tol)
        return _Fitted(vote, strength, crowd, run)

    def _crowd(self, totals: Totals) -> Crowd:
        return Crowd(totals, self._fixed, self.constants)

    @cached_property
    def _fixed(self) -> Fixed:
        return Fixed.of(self.setting)
