"""The fitted model in the user's own ids and classes, wherever the items are held."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from blindspot_pp.aggregation.methods.base import Fit
from blindspot_pp.aggregation.problem.history import HasRecord, Record
from blindspot_pp.aggregation.problem.setting import Setting

if TYPE_CHECKING:
    import xarray as xr


class FittedModel(HasRecord):
    """The class shares, the annotators' matrices, and how the fit went."""

    setting: Setting
    fit: Fit

    @property
    def prior(self) -> pd.Series:
        """Each class's estimated share of the items."""
        return pd.Series(self.fit.prior, self.setting.classes, name="prior", dtype=float, copy=True)

    @cached_property
    def confusion(self) -> "xr.DataArray":
        """How likely each annotator is to give each label to an item of each true class."""
        import xarray as xr

        confusion = self.fit.confusion.astype(float)
        confusion /= confusion.sum(axis=-1, keepdims=True)
        annotators, classes = self.setting.annotators.to_numpy(), self.setting.classes.to_numpy()
        coords = {"annotator": annotators, "truth": classes, "label": classes}
        return xr.DataArray(confusion, coords, tuple(coords), name="confusion")

    @property
    def converged(self) -> bool:
        """Whether the fit settled before its limit of iterations."""
        return self.fit.converged

    @property
    def n_iter(self) -> int:
        """How many iterations the fit ran."""
        return self.fit.n_iter

    @property
    def log_likelihood(self) -> float:
        """The log-probability of the labels under the fitted model. NaN for a vote."""
        return self.fit.log_likelihood

    def _record(self) -> Record:
        setting, counts = self.setting, self.fit.counts
        if setting.pseudo_counts is not None:
            counts = counts + setting.pseudo_counts
        return Record(setting.annotators, setting.classes, counts, setting.held_accuracy)
