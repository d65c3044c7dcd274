"""The answer in the user's own ids and classes. Each tool loads its module on first use."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.answers import Answers
from blindspot_pp.aggregation.fitted import Fitted
from blindspot_pp.aggregation.problem import Fit, Method
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.labels.table import Labels

if TYPE_CHECKING:
    import xarray as xr

    from blindspot_pp.aggregation.bayes import Diagnostics
    from blindspot_pp.aggregation.continuing import Prediction


@dataclass(frozen=True, eq=False, repr=False)
class Result(Answers, Fitted):
    """What `aggregate` found."""

    data: Labels
    """The labels that were aggregated."""
    setting: Setting
    """The constraint, fixed shares and history that the fit was given."""
    gold: np.ndarray | None
    """Per item, the position of its known class, or -1."""
    method: Method
    fit: Fit
    """The answer as plain arrays."""

    @property
    def posterior(self) -> Any:
        """Draws of `prior` and `confusion` that ArviZ reads, or None unless the method samples."""
        return self.fit.posterior

    def prior_interval(self, level: float = 0.9) -> pd.DataFrame:
        """Per class, the credible interval of its share. It needs `method="bayes"`."""
        from blindspot_pp.aggregation.bayes import prior_interval

        return prior_interval(self.posterior, level)

    def confusion_interval(self, level: float = 0.9) -> "xr.DataArray":
        """The credible interval of each confusion entry. It needs `method="bayes"`."""
        from blindspot_pp.aggregation.bayes import confusion_interval

        return confusion_interval(self.posterior, level)

    @property
    def diagnostics(self) -> "Diagnostics":
        """Which sampler ran, and how well. It needs `method="bayes"`."""
        from blindspot_pp.aggregation.bayes import diagnostics

        return diagnostics(self.posterior)

    @property
    def predictive_check(self) -> pd.DataFrame:
        """How often labels agree, beside what the model expects. It needs `method="bayes"`."""
        from blindspot_pp.aggregation.bayes import predictive_check

        return predictive_check(self.posterior)

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """A row per annotator: labels given, accuracy with a 90% interval, information and flags.

        The table can be passed to a later fit as `history=`.
        """
        from blindspot_pp.aggregation.analysis.annotators import rate_annotators

        return rate_annotators(self)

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
        from blindspot_pp.aggregation.analysis.suggesting import suggest

        return suggest(self, n, among)

    def predict(self, labels: Any) -> "Prediction":
        """Answers for new labels, in any form that `aggregate` takes, without fitting again.

        Annotators are matched by id. One that the fit has not met is as reliable as the crowd.
        """
        from blindspot_pp.aggregation.continuing import predict

        return predict(self, labels)

    def update(self, labels: Any, *, gold: Any = None) -> "Result":
        """A new result for the labels so far and these new ones, started from this fit.

        Items and annotators are matched by id. The rows of a list or an array are new items.
        """
        from blindspot_pp.aggregation.continuing import update

        return update(self, labels, gold)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result, with its labels, to one file that `blindspot_pp.load` opens."""
        from blindspot_pp.aggregation.saving import save

        save(self, path)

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

    def __repr__(self) -> str:
        from blindspot_pp.aggregation.analysis.summary import as_text, summarise

        return as_text(summarise(self))

    def _repr_html_(self) -> str:
        from blindspot_pp.aggregation.analysis.summary import as_html, summarise

        return as_html(summarise(self))

    @property
    def _shares(self) -> tuple[np.ndarray, np.ndarray]:
        return self.fit.proba, self.fit.prior
