"""The steps of the default method. docs/models.md gives the formulas."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from blindspot_pp.aggregation.engine.iteration import Run, iterate
from blindspot_pp.aggregation.engine.parameters import Parameters
from blindspot_pp.aggregation.engine.sweep import Sweeps
from blindspot_pp.aggregation.methods.auto.dependence import Dependence, Residuals
from blindspot_pp.aggregation.methods.auto.shrinkage import Weighted, most_probable
from blindspot_pp.aggregation.methods.auto.tempering import tempered
from blindspot_pp.aggregation.methods.base import Fit, IterativeMethod, conclude
from blindspot_pp.aggregation.methods.majority import vote_table
from blindspot_pp.aggregation.problem.fixed import Fixed
from blindspot_pp.aggregation.problem.setting import Setting

_CREDIBLE_SKILL = 0.25
_HALF_MISFIT_CORRELATION = 0.004
_NEGLIGIBLE_GAIN = 0.005  # in log-likelihood, however few the labels
_SMALL_CROWD_CHECKS, _SMALL_CROWD_ANCHOR, _SMALL_CROWD_CORRELATION = 500, 0.5, 0.02
_ONE_SIDED_ERROR = 0.05
_UNCHECKED_DOUBT, _FEW_CHECKS = 0.3, 5


@dataclass(frozen=True)
class Auto(IterativeMethod):
    """The most accurate and best calibrated method.

    `max_iter` and `tol` apply to each of its runs of EM. The other settings were fitted on public
    crowd sets, and take effect only as far as the labels are found not to be independent.
    """

    name: ClassVar[str] = "auto"
    max_iter: int = 1000
    tol: float = 1e-6
    anchor: float = 0.4
    """How far the annotators' matrices are learned from the vote instead of the posterior."""
    prior_stress: float = 0.45
    """How much more the class shares count in an item's posterior."""
    overlap: float = 0.65
    """How much of each further label's evidence was already in the others."""
    exponent: float = 0.8
    """How fast the temperature grows with the evidence. Below 1, more labels always help."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("anchor", "prior_stress", "overlap", "exponent"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(
                    f"{name} must be at least 0 and below 1; got {getattr(self, name)!r}"
                )

    def fit_sweeps(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Fit:
        runs = _Runs(self, sweeps, setting)
        fitted, dependence = runs.find_dependence(start)
        shown, likely = Residuals(sweeps, fitted).correlation(fitted.skill, dependence)
        shown, likely = (max(r, _SMALL_CROWD_CORRELATION * runs.small) for r in (shown, likely))
        # Only labels after an item's first can overlap, and so mislead the fit.
        distortion = _misfit(shown) * (1 - 1 / runs.labels_per_item)
        if len(setting.annotators) == 1:
            distortion *= _two_sidedness(fitted)
        if distortion:
            fitted = runs.run(fitted, dependence, self.anchor * distortion)

        n_classes = len(setting.classes)
        model = Weighted.plain(fitted.unweighted, fitted.log_prior)
        # Exact feedback has no shared mistakes to allow for, only the measured correlation.
        parameters = tempered(
            fitted.unweighted,
            fitted.log_prior * (1 + self.prior_stress * distortion),
            np.repeat(dependence.weight, n_classes).astype(np.float32),
            runs.labels_per_cell,
            overlap=self.overlap * (min(likely, 1) if setting.exact.all() else _misfit(likely)),
            exponent=self.exponent,
            repeat_correlation=dependence.repeat_correlation,
        )
        run = Run(parameters, runs.converged, runs.n_iter)
        self.warn_unless_converged(run)
        return replace(
            conclude(run, sweeps, setting, model),
            log_likelihood=float(sweeps.totals(model).score),
            details={"dependence": (dependence.compared, dependence.together)},
        )


def dependence_about_vote(sweeps: Sweeps, setting: Setting, skill: np.ndarray) -> Dependence:
    """Which annotators err together, as far as that shows without a fit."""
    say = np.zeros(setting.n_slots)
    say[: len(skill)] = np.clip(skill / _CREDIBLE_SKILL, 0.01, 1)
    return Residuals(sweeps, Weighted.plain(vote_table(setting, True, say))).dependence()


def _credible(fitted: Any) -> np.ndarray:
    """Per annotator, its say in a vote that those who answer blindly are kept out of."""
    return np.clip(fitted.skill / _CREDIBLE_SKILL, 0.01, 1)


def _misfit(correlation: float) -> float:
    return correlation / (correlation + _HALF_MISFIT_CORRELATION)


def _two_sidedness(fitted: Weighted) -> float:
    """From 0, if a lone source has a class that it hardly ever mislabels, to 1.

    Feedback on an agent is like that. A blind spot may get mostly acceptable labels, so the vote
    is no guide to the classes, while a crowd errs on every class.
    """
    least_error = 1 - np.exp(np.diag(fitted.table).max())
    return float(np.clip(least_error / _ONE_SIDED_ERROR - 1, 0, 1))


class _Runs:
    """Runs of EM on one data set, and how they went."""

    def __init__(self, method: Auto, sweeps: Sweeps, setting: Setting) -> None:
        self._method, self._sweeps, self._setting = method, sweeps, setting
        self._known = Fixed.of(setting)
        self._unchecked = self.small = 0.0
        self._independent = Dependence.none(setting.n_slots)
        vote = sweeps.totals(self._votes(self._independent))
        self.labels_per_cell = np.einsum("ck->c", np.asarray(vote.labels))
        n_labels, n_items = self.labels_per_cell.sum(), np.asarray(vote.items).sum()
        if method.tol:
            self._method = replace(method, tol=max(method.tol, _NEGLIGIBLE_GAIN / n_labels))
        self.labels_per_item = max(float(n_labels / n_items), 1)
        # Where hardly any label is checked, EM would drift on its priors alone and overturn rare
        # labels. The fit then holds to the vote, and takes it with some doubt.
        if setting.pseudo_counts is None:
            n_checks = max(float(n_labels - n_items), 0) + sweeps.n_with_prior
            self._unchecked = 1 / (1 + n_checks / _FEW_CHECKS)
            # A few hundred labels can neither pin down a crowd's matrices nor show its misfit.
            if len(setting.annotators) > 1 and setting.safe is None and not sweeps.n_with_prior:
                self.small = 1 / (1 + (n_checks / _SMALL_CROWD_CHECKS) ** 2)
        self.converged, self.n_iter = False, 0

    def find_dependence(self, start: Parameters | None) -> tuple[Weighted, Dependence]:
        """A fit with dependence discounted, and that dependence.

        Plain EM takes copies for perfect annotators, and then finds no errors that they share.
        So suspects come from the vote, and a fit that discounts them confirms or clears them.
        """
        fitted = self.run(start or self._votes(self._independent), self._independent)
        credible = _credible(fitted)
        suspects = Residuals(self._sweeps, self._votes(self._independent, credible)).dependence()
        if not suspects:
            return fitted, suspects
        fitted = self.run(self._votes(suspects, credible), suspects)
        dependence = Residuals(self._sweeps, fitted).dependence()
        return self.run(fitted, dependence), dependence

    def run(self, start: Parameters, dependence: Dependence, anchor: float = 0.0) -> Weighted:
        small = self.small if anchor else 0
        free = (1 - anchor) * (1 - self._unchecked) * (1 - _SMALL_CROWD_ANCHOR * small)
        # So much of the vote would otherwise give the say back to those who answer blindly.
        say = _credible(start) ** small if small else 1.0
        maximise = partial(
            most_probable,
            known=self._known,
            dependence=dependence,
            vote=self._sweeps.totals(self._votes(dependence, say)),
            anchor=1 - free,
            sharpness=1 / (1 - anchor),  # the vote blurs the totals, and this makes up for it
        )
        run = iterate(maximise, self._sweeps, start, self._method.max_iter, self._method.tol)
        self.converged, self.n_iter = run.converged, self.n_iter + run.n_iter
        return run.parameters

    def _votes(self, dependence: Dependence, say: np.ndarray | float = 1.0) -> Weighted:
        doubt = _UNCHECKED_DOUBT * self._unchecked
        table = vote_table(self._setting, True, dependence.weight * say, doubt)
        return Weighted.plain(table, repeat_correlation=dependence.repeat_correlation)
