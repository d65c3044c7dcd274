"""The steps of the default method. docs/models.md gives the formulas."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from blindspot_pp.aggregation.auto.dependence import Echoes, Residuals
from blindspot_pp.aggregation.auto.shrinkage import Weighted, most_probable
from blindspot_pp.aggregation.auto.tempering import tempered
from blindspot_pp.aggregation.knowledge import Knowledge
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.aggregation.sweep import Parameters, Sweeps
from blindspot_pp.aggregation.swept import Estimate, Iterated
from blindspot_pp.aggregation.votes import vote_table

_CREDIBLE_SKILL = 0.25
_HALF_MISFIT_CORRELATION = 0.004
_NEGLIGIBLE_GAIN = 0.005  # in log-likelihood, however few the labels
_SMALL_CROWD_CHECKS, _SMALL_CROWD_ANCHOR, _SMALL_CROWD_CORRELATION = 500, 0.5, 0.02
_ONE_SIDED_ERROR = 0.05
_UNCHECKED_DOUBT, _FEW_CHECKS = 0.3, 5


@dataclass(frozen=True)
class Auto(Iterated):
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

    def estimate(self, sweeps: Sweeps, setting: Setting, start: Parameters | None) -> Estimate:
        runs = _Runs(self, sweeps, setting)
        fitted, echoes = runs.find_echoes(start)
        shown, likely = Residuals(sweeps, fitted).correlation(fitted.skill, echoes)
        shown, likely = (max(r, _SMALL_CROWD_CORRELATION * runs.small) for r in (shown, likely))
        # Only labels after an item's first can overlap, and so mislead the fit.
        misled = _misfit(shown) * (1 - 1 / runs.labels_per_item)
        if len(setting.annotators) == 1:
            misled *= _two_sidedness(fitted)
        if misled:
            fitted = runs.run(fitted, echoes, self.anchor * misled)

        n_classes = len(setting.classes)
        model = Weighted.plain(fitted.unweighted, fitted.log_prior)
        # Exact feedback has no shared mistakes to allow for, only the measured correlation.
        parameters = tempered(
            fitted.unweighted,
            fitted.log_prior * (1 + self.prior_stress * misled),
            np.repeat(echoes.weight, n_classes).astype(np.float32),
            runs.labels_per_cell,
            overlap=self.overlap * (min(likely, 1) if setting.exact.all() else _misfit(likely)),
            exponent=self.exponent,
            repeat_correlation=echoes.repeat_correlation,
        )
        log_likelihood = float(sweeps.totals(model).score)
        pairs = echoes.compared, echoes.together
        return Estimate(parameters, runs.converged, runs.n_iter, model, log_likelihood, pairs)


def find_echoes(sweeps: Sweeps, setting: Setting) -> Echoes:
    """Which annotators err together, as the default method sees it."""
    return _Runs(Auto(), sweeps, setting).find_echoes(None)[1]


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
        self._known = Knowledge.of(setting)
        self._unchecked = self.small = 0.0
        self._no_echoes = Echoes.none(setting.n_slots)
        vote = sweeps.totals(self._votes(self._no_echoes))
        self.labels_per_cell = np.einsum("ck->c", np.asarray(vote.labels))
        n_labels, n_items = self.labels_per_cell.sum(), np.asarray(vote.items).sum()
        if method.tol:
            self._method = replace(method, tol=max(method.tol, _NEGLIGIBLE_GAIN / n_labels))
        self.labels_per_item = max(float(n_labels / n_items), 1)
        # Where hardly any label is checked, EM would drift on its priors alone and overturn rare
        # labels. The fit then holds to the vote, and takes it with some doubt.
        if setting.pseudo_counts is None:
            n_checks = max(float(n_labels - n_items), 0) + sweeps.n_gold
            self._unchecked = 1 / (1 + n_checks / _FEW_CHECKS)
            # A few hundred labels can neither pin down a crowd's matrices nor show its misfit.
            if len(setting.annotators) > 1 and setting.safe is None and not sweeps.n_gold:
                self.small = 1 / (1 + (n_checks / _SMALL_CROWD_CHECKS) ** 2)
        self.converged, self.n_iter = False, 0

    def find_echoes(self, start: Parameters | None) -> tuple[Weighted, Echoes]:
        """A fit with echoes discounted, and those echoes.

        Plain EM takes copies for perfect annotators, and then finds no errors that they share.
        So suspects come from the vote, and a fit that discounts them confirms or clears them.
        """
        fitted = self.run(start or self._votes(self._no_echoes), self._no_echoes)
        credible = _credible(fitted)
        suspects = Residuals(self._sweeps, self._votes(self._no_echoes, credible)).echoes()
        if not suspects:
            return fitted, suspects
        fitted = self.run(self._votes(suspects, credible), suspects)
        echoes = Residuals(self._sweeps, fitted).echoes()
        return self.run(fitted, echoes), echoes

    def run(self, start: Parameters, echoes: Echoes, anchor: float = 0.0) -> Weighted:
        small = self.small if anchor else 0
        free = (1 - anchor) * (1 - self._unchecked) * (1 - _SMALL_CROWD_ANCHOR * small)
        # So much of the vote would otherwise give the say back to those who answer blindly.
        say = _credible(start) ** small if small else 1.0
        maximise = partial(
            most_probable,
            known=self._known,
            echoes=echoes,
            vote=self._sweeps.totals(self._votes(echoes, say)),
            anchor=1 - free,
            sharpness=1 / (1 - anchor),  # the vote blurs the totals, and this makes up for it
        )
        estimate = self._method.iterate(maximise, self._sweeps, start)
        self.converged, self.n_iter = estimate.converged, self.n_iter + estimate.n_iter
        return estimate.model

    def _votes(self, echoes: Echoes, say: np.ndarray | float = 1.0) -> Weighted:
        doubt = _UNCHECKED_DOUBT * self._unchecked
        table = vote_table(self._setting, True, echoes.weight * say, doubt)
        return Weighted.plain(table, repeat_correlation=echoes.repeat_correlation)
