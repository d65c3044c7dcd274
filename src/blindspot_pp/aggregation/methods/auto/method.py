"""The steps of the default method. docs/models.md gives the formulas."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from blindspot_pp.aggregation.engine.iteration import Run, iterate
from blindspot_pp.aggregation.engine.kernel import by_annotator, floored_log, normalised
from blindspot_pp.aggregation.engine.parameters import Parameters
from blindspot_pp.aggregation.engine.sweep import Sweeps, Totals
from blindspot_pp.aggregation.methods.auto.shrinkage import Crowd, CrowdPriors
from blindspot_pp.aggregation.methods.auto.tempering import Tempered, ranges_of
from blindspot_pp.aggregation.methods.base import Fit, IterativeMethod, conclude
from blindspot_pp.aggregation.methods.dependence import (
    Dependence,
    find_dependence,
    own_shares,
    residual_correlation,
)
from blindspot_pp.aggregation.methods.majority import vote_table
from blindspot_pp.aggregation.problem.fixed import Fixed
from blindspot_pp.aggregation.problem.setting import Setting
from blindspot_pp.arguments import require_within


class Views(NamedTuple):
    """The three views of the labels that the answer pools, and what decides among them."""

    free: Tempered  # Dawid-Skene, fitted by EM
    anchored: Tempered  # Dawid-Skene, with the classes taken from the weighted vote
    vote: np.ndarray  # the weighted vote's (cell, class) log odds
    dependence: Dependence
    correlation: float  # among an item's residuals
    n_telling: float  # about how many items could show it
    shared_bias: float
    labels_per_cell: np.ndarray
    run: Run


@dataclass(frozen=True)
class Auto(IterativeMethod):
    """Dawid-Skene, pooled with a weighted vote and tempered as far as labels are not independent.

    The settings after `tol` are the model's ten constants. They seldom need changing.
    """

    name: ClassVar[str] = "auto"
    max_iter: int = 1000
    tol: float = 1e-6
    half_misfit: float = 0.012
    """The residual correlation at which the misfit is one half."""
    anchor: float = 0.6
    """The weighted vote's share of the evidence, at full misfit."""
    overlap: float = 0.8
    """How much of each further label's evidence was already in the others, at full misfit."""
    exponent: float = 0.85
    """How fast the temperature grows with the evidence."""
    vote_power: float = 2.0
    """A vote's weight is its annotator's error rate to minus this power."""
    pseudo_labels: float = 5.0
    """The worth, in labels, of the first guess at an accuracy. For the crowd's, one is wrong."""
    crowd_pseudo_labels: float = 30.0
    """How many labels one accuracy for all classes is worth to each row of the crowd's matrix."""
    ordinary_correlation: float = 0.5
    """Up to this correlation of their errors, two annotators are two voices."""
    copy_correlation: float = 0.65
    """From this correlation on, they are one."""
    credible_skill: float = 0.25
    """The skill that earns a whole vote, for a one-class source and when copies are sought."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "anchor", "overlap", "exponent":
            require_within(name, getattr(self, name), 0, 1)
        for name in "half_misfit", "credible_skill", "crowd_pseudo_labels":
            require_within(name, getattr(self, name), 1e-6, 1e6)
        require_within("pseudo_labels", self.pseudo_labels, 2, 1e6)
        require_within("vote_power", self.vote_power, 0, 4)
        require_within("copy_correlation", self.copy_correlation, 0, 1)
        below = self.copy_correlation - 0.01
        require_within("ordinary_correlation", self.ordinary_correlation, 0, below)

    def fit_sweeps(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Fit:
        views = self.views(sweeps, setting, start)
        self.warn_unless_converged(views.run)
        model, parameters = self.pool(views, setting)
        return replace(
            conclude(views.run._replace(parameters=parameters), sweeps, setting, model),
            log_likelihood=float(sweeps.totals(model).score),
            details={"dependence": views.dependence[:2]},
        )

    def views(self, sweeps: Sweeps, setting: Setting, start: Parameters | None = None) -> Views:
        """Everything that takes a sweep, but for the answers themselves."""
        fitter = _Fitter(self, sweeps, setting)
        dependence = Dependence.none(setting.n_slots)
        vote, run = fitter.fit(dependence, start)
        # EM takes copies for perfect annotators, and then sees no errors for them to share. So
        # suspects come from the vote, and a fit that discounts them confirms or clears them.
        credible, by_vote = self.credible_vote(setting, fitter.crowd.proven_skill)
        sought = fitter.crowd.n_labels, credible, self.ordinary_correlation, self.copy_correlation
        suspects = find_dependence(sweeps, by_vote, *sought)
        if suspects.discounted**2 > self.tol:
            _, run = fitter.fit(suspects, None, keep_evidence=True)
            dependence = find_dependence(sweeps, run.parameters, *sought)
            vote, run = fitter.fit(dependence, run.parameters)

        crowd = fitter.crowd
        free = Tempered.plain(crowd.log_table(fitter.strength), crowd.log_prior, 0)
        recall = np.exp(np.einsum("akk->ak", by_annotator(free.table, len(setting.classes))))
        correlation, n_telling = residual_correlation(
            sweeps, run.parameters, recall, crowd.skill * crowd.own_weight, dependence
        )
        anchored = fitter.crowd_of(sweeps.totals(_voiced(vote, dependence, 0 * crowd.log_prior)))
        return Views(
            free,
            Tempered.plain(anchored.log_table(fitter.strength), anchored.log_prior, 0),
            vote,
            dependence,
            correlation,
            n_telling + sweeps.n_with_prior,
            crowd.shared_bias(),
            crowd.given.ravel(),
            run._replace(n_iter=fitter.n_iter),
        )

    def pool(self, views: Views, setting: Setting) -> tuple[Tempered, Tempered]:
        """The Dawid-Skene model to report, and the parameters that give the answers."""
        n_classes, n_labels = len(setting.classes), views.labels_per_cell
        # Exact feedback has no shared mistakes to allow for, only the measured correlation.
        inexact = 1 - np.average(np.repeat(setting.exact_slots, n_classes), weights=n_labels)
        checked = views.n_telling / (views.n_telling + 1)
        signs = views.correlation, views.shared_bias, 1 / (views.n_telling + 1)
        misfit = 1 - checked / (1 + (inexact * math.hypot(*signs) / self.half_misfit) ** 2)
        table = _between(views.free.table, views.anchored.table, misfit)
        log_prior = _between(views.free.log_prior, views.anchored.log_prior, misfit)
        confusion = normalised(np.exp(by_annotator(table, n_classes)))
        model = Tempered.plain(
            Fixed.of(setting).log_table(confusion), floored_log(normalised(np.exp(log_prior))), 0
        )

        table = _between(table, views.vote, self.anchor * misfit)
        log_prior = (1 - self.anchor * misfit) * log_prior
        ranges = ranges_of(table)
        evidence = (n_labels * ranges).sum(dtype=float)
        return model, _voiced(table, views.dependence, log_prior).with_temperature(
            ranges * np.repeat(views.dependence.weight, n_classes),
            np.ptp(log_prior),
            (n_labels * ranges**2).sum(dtype=float) / evidence if evidence else 1,
            max(self.overlap * misfit, checked * views.correlation),
            self.exponent,
        )

    def credible_vote(self, setting: Setting, skill: np.ndarray) -> tuple[np.ndarray, Tempered]:
        """Each annotator's say in a vote that blind guessers are kept out of, and that vote."""
        say = np.clip(skill / self.credible_skill, 1e-2, 1)
        return say, Tempered.plain(vote_table(setting, True, say), None, 0)


class _Fitter:
    """Runs EM from the weighted vote. `crowd` and `strength` are those of the last run."""

    crowd: Crowd
    strength: float

    def __init__(self, method: Auto, sweeps: Sweeps, setting: Setting) -> None:
        self._method, self._sweeps, self._setting = method, sweeps, setting
        self._fixed = Fixed.of(setting)
        self.n_iter = 0

    def crowd_of(self, totals: Totals) -> Crowd:
        method = self._method
        priors = CrowdPriors(
            method.pseudo_labels, method.crowd_pseudo_labels, method.credible_skill
        )
        return Crowd(totals, self._fixed, priors)

    def fit(
        self, dependence: Dependence, start: Parameters | None, keep_evidence: bool = False
    ) -> tuple[np.ndarray, Run]:
        """The weighted vote, and the run of EM.

        With `keep_evidence`, the weights only shift the balance between annotators. Were they to
        soften the posterior too, good annotators would seem to share their errors.
        """
        vote, log_shares, n_labels = self._weighted_vote(dependence)
        by_vote = self._sweeps.totals(_voiced(vote, dependence, log_shares))
        first = self.crowd_of(by_vote)
        self.strength = first.strength()
        # A one-class source shows only which items it picks. Fed back, that never settles.
        held = np.flatnonzero(np.repeat(first.own_weight < 0.5, len(log_shares)))

        def maximise(totals: Totals) -> Tempered:
            if len(held):
                totals = totals._replace(labels=np.array(totals.labels))
                totals.labels[held] = np.asarray(by_vote.labels)[held]
            self.crowd = self.crowd_of(totals)
            return parameters_of(self.crowd)

        def parameters_of(crowd: Crowd) -> Tempered:
            weight = dependence.weight
            if keep_evidence:
                weight = weight / np.average(weight, weights=crowd.skill**2 * crowd.n_labels + 1e-9)
            table = crowd.log_table(self.strength)
            return _voiced(table, dependence._replace(weight=weight), crowd.log_prior)

        # However few the labels, a gain of this much in log-likelihood is not worth waiting for.
        tol = self._method.tol * max(1, 1e3 / n_labels)
        run = iterate(
            maximise, self._sweeps, start or parameters_of(first), self._method.max_iter, tol
        )
        self.n_iter += run.n_iter
        return vote, run

    def _weighted_vote(self, dependence: Dependence) -> tuple[np.ndarray, np.ndarray, float]:
        """A (cell, class) table of log odds, the log shares of the labels, and their number."""
        setting, method, weight = self._setting, self._method, dependence.weight
        n_classes, pseudo = len(setting.classes), method.pseudo_labels
        plain = _voiced(vote_table(setting, constrained=False), dependence, None)
        crowd = self.crowd_of(self._sweeps.totals(plain))
        # A label's share of its own item's vote is no check on it.
        unchecked = own_shares(self._sweeps, n_classes, dependence)
        n_labels = crowd.n_labels.astype(float)
        checked = (n_labels - unchecked).clip(0)
        wrong = (n_labels - np.einsum("akk->a", crowd.counts)).clip(0, checked)

        # How often two labels agree gives the accuracy of a typical one, whatever the shares.
        disagreement = (np.sum(weight * wrong) + 1) / (np.sum(weight * checked) + pseudo)
        knows = np.sqrt(max(1 - disagreement * n_classes / max(n_classes - 1, 1), 1e-2))
        log_odds = np.log1p(n_classes * knows / (1 - knows))

        error = (wrong + 1) / (checked * disagreement + 1)  # against the crowd's
        if (held := self._fixed.held_accuracy) is not None:
            error = np.where(np.isnan(held), error, (1.001 - held) / (1 - knows))
        typical = np.average(crowd.skill, weights=n_labels)
        say = np.clip(crowd.skill / (method.credible_skill * typical + 1e-9), 1e-2, 1)
        say = say * error**-method.vote_power
        say *= log_odds / np.average(say, weights=n_labels)
        log_shares = self._fixed.log_prior(normalised(np.einsum("al->l", crowd.given) + 1))
        return vote_table(setting, True, say), log_shares, n_labels.sum()


def _voiced(table: np.ndarray, dependence: Dependence, log_prior: np.ndarray | None) -> Tempered:
    """Parameters in which each annotator has its share of a voice."""
    if (dependence.weight != 1).any():
        table = table * np.repeat(dependence.weight, table.shape[1])[:, None]
    return Tempered.plain(table, log_prior, dependence.repeat_correlation)


def _between(start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
    return np.float32(1 - share) * start + np.float32(share) * end
