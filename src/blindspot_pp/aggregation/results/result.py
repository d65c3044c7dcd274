"""The answer in the user's own ids and classes."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from blindspot_pp import storage
from blindspot_pp.aggregation import bayes
from blindspot_pp.aggregation.analysis.suggestions import NextLabel, suggest
from blindspot_pp.aggregation.methods.base import Method
from blindspot_pp.aggregation.methods.table import as_method
from blindspot_pp.aggregation.problem import checks
from blindspot_pp.aggregation.problem.problem import Problem
from blindspot_pp.aggregation.problem.setting import Setting
from blindspot_pp.aggregation.results import carry_over, summary
from blindspot_pp.aggregation.results.answers import Answers
from blindspot_pp.aggregation.results.fitted import FittedModel
from blindspot_pp.aggregation.results.saving import to_content

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Result(Answers, FittedModel):
    """What `aggregate` found."""

    setting: Setting
    """The constraint, fixed shares and history that the fit was given."""
    method: Method

    @cached_property
    def posterior(self) -> Any:
        """Draws of `prior` and `confusion` that ArviZ reads, or None unless the method samples."""
        if "posterior" not in self.fit.details:
            return None
        import xarray as xr

        return xr.Dataset.from_dict(self.fit.details["posterior"])

    def prior_interval(self, level: float = 0.9) -> pd.DataFrame:
        """Per class, the credible interval of its share. It needs `method="bayes"`."""
        return bayes.prior_interval(self.posterior, level)

    def confusion_interval(self, level: float = 0.9) -> "xr.DataArray":
        """The credible interval of each confusion entry. It needs `method="bayes"`."""
        return bayes.confusion_interval(self.posterior, level)

    @property
    def diagnostics(self) -> "bayes.Diagnostics":
        """Which sampler ran, and how well. It needs `method="bayes"`."""
        return bayes.diagnostics(self.posterior)

    @property
    def predictive_check(self) -> pd.DataFrame:
        """How often labels agree, beside what the model expects. It needs `method="bayes"`."""
        return bayes.predictive_check(self.posterior)

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """A row per annotator: labels given, accuracy with a 90% interval, information and flags.

        The table can be passed to a later fit as `history=`.
        """
        from blindspot_pp.aggregation.analysis.annotators import rate_annotators

        return rate_annotators(self._problem, self.fit)

    @cached_property
    def alpha(self) -> float:
        """Krippendorff's alpha for unordered classes: 1 is full agreement, and 0 is chance."""
        from blindspot_pp.aggregation.analysis.agreement import krippendorff_alpha

        return krippendorff_alpha(self.data)

    def suggest(self, n: int = 10, *, among: Any = None) -> pd.DataFrame:
        """The `n` items on which one more label is expected to gain the most, best first.

        `among` says who could give it: a list of annotators, or a table of the (item, annotator)
        pairs that are possible. Each row then also names the annotator to ask.
        """
        return suggest([self._next_label()], self.items, n, among)

    def predict(self, labels: Any) -> Answers:
        """Answers for new labels, in any form that `aggregate` takes, without fitting again.

        Annotators are matched by id. One that the fit has not met is as reliable as the crowd.
        """
        return Answers(*carry_over.predicted(self._problem, self.fit, labels), gold=None)

    def update(self, labels: Any, *, gold: Any = None) -> "Result":
        """A new result for the labels so far and these new ones, started from this fit.

        Items and annotators are matched by id. The rows of a list or an array are new items.
        """
        return solve(carry_over.extended(self._problem, self.fit, labels, gold), self.method)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result, with its labels, to one file that `blindspot_pp.load` opens."""
        storage.write_archive(path, "result", self._content())

    def to_xarray(self) -> "xr.Dataset":
        """The per-item answers, the prior and the confusion matrices as one Dataset."""
        import xarray as xr

        return xr.Dataset(
            {
                "labels": ("item", self.labels.to_numpy()),
                "confidence": ("item", self.confidence.to_numpy()),
                "tie": ("item", self.ties.to_numpy()),
                "proba": (("item", "truth"), self.proba.to_numpy()),
                "prior": ("truth", self.prior.to_numpy()),
                "confusion": self.confusion,
            },
            coords={"item": self.data.items.to_flat_index().to_numpy()},
            attrs={
                "method": self.method.name,
                "converged": int(self.converged),  # netCDF has no booleans
                "n_iter": self.n_iter,
                "log_likelihood": self.log_likelihood,
            },
        )

    def summary(self) -> dict[str, str]:
        """What printing the result shows: one line of text for each topic."""
        is_sampled = self.posterior is not None
        sampling = bayes.describe(self.posterior) if is_sampled else []
        return {
            "Method": summary.method_line(self.method.name, self.converged, self.n_iter),
            **dict(zip(("Sampler", "Model fit"), sampling, strict=False)),
            "Labels": summary.labels_line(self.data, self.gold),
            "Constraint": summary.constraint_line(self.setting),
            "Classes": summary.classes_line(
                self.prior, self.prior_interval() if is_sampled else None
            ),
            "Items": summary.items_line(self.items, self.data),
            "Annotators": summary.annotators_line(self.annotators, self.alpha),
        }

    def __repr__(self) -> str:
        return summary.as_text(self.summary())

    def _repr_html_(self) -> str:
        return summary.as_html(self.summary())

    @property
    def _problem(self) -> Problem:
        return Problem(self.data, self.setting, self.gold)

    def _content(self) -> dict[str, Any]:
        return to_content(self.data, self.fit, self.gold, self.setting, self.method)

    def _next_label(self) -> NextLabel:
        model = self
        if not self.method.learns_accuracy:  # a vote has no model of what a label is worth
            default = as_method("auto")
            model = replace(self, fit=default.fit(self._problem), method=default)
        return NextLabel(self._problem, model.fit, model.proba.to_numpy())


def solve(problem: Problem, method: Method) -> Result:
    """Check a problem and fit it."""
    checks.warn_about([checks.symptoms_of(problem)], problem.setting, method.learns_accuracy)
    return Result(problem.labels, method.fit(problem), problem.gold, problem.setting, method)
