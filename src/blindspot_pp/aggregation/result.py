"""The answer in the user's own ids and classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.problem import Fit, Method
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import listing

if TYPE_CHECKING:
    import xarray as xr

TIE_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class Result:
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

    @cached_property
    def proba(self) -> pd.DataFrame:
        """Item x class probabilities. An item with no label gets the prior."""
        proba = self.fit.proba.astype(float)
        unlabelled = np.flatnonzero(np.isnan(proba[:, 0]))
        proba[unlabelled] = self.fit.prior
        if self.gold is not None:
            known = unlabelled[self.gold[unlabelled] >= 0]
            proba[known] = self.gold[known, None] == np.arange(proba.shape[1])
        proba /= np.einsum("ik->i", proba)[:, None]
        return pd.DataFrame(proba, self.data.items, self.data.classes, copy=False)

    @cached_property
    def labels(self) -> pd.Series:
        """Each item's most probable class, or a missing value if it has no label.

        A tie goes to the class that comes first in `proba`, and is marked in `ties`.
        """
        classes = self.data.classes.to_series()
        decided = self._is_decided
        if not decided.all() and classes.dtype.kind in "biu":  # floats would change the classes
            classes = classes.convert_dtypes()
        chosen = classes.array.take(np.where(decided, self._chosen, -1), allow_fill=True)
        return pd.Series(chosen, self.data.items, name="label", dtype=classes.dtype)

    @cached_property
    def confidence(self) -> pd.Series:
        """The probability of each item's chosen class."""
        chosen = np.take_along_axis(self.proba.to_numpy(), self._chosen[:, None], axis=1)
        return pd.Series(chosen[:, 0], self.data.items, name="confidence")

    @cached_property
    def ties(self) -> pd.Series:
        """Whether another class is as probable as the chosen one."""
        tied = self._is_best.sum(axis=1) > 1
        return pd.Series(tied & self._is_decided, self.data.items, name="tie")

    @property
    def prior(self) -> pd.Series:
        """Each class's estimated share of the items."""
        return pd.Series(self.fit.prior, self.data.classes, name="prior", dtype=float, copy=True)

    @cached_property
    def confusion(self) -> "xr.DataArray":
        """How likely each annotator is to give each label to an item of each true class."""
        import xarray as xr

        confusion = self.fit.confusion.astype(float)
        confusion /= confusion.sum(axis=-1, keepdims=True)
        classes = self.data.classes.to_numpy()
        coords = {"annotator": self.data.annotators.to_numpy(), "truth": classes, "label": classes}
        return xr.DataArray(confusion, coords, tuple(coords), name="confusion")

    @property
    def converged(self) -> bool:
        return self.fit.converged

    @property
    def n_iter(self) -> int:
        return self.fit.n_iter

    @property
    def log_likelihood(self) -> float:
        """The log-probability of the labels under the fitted model. NaN for a vote."""
        return self.fit.log_likelihood

    @property
    def posterior(self) -> Any:
        """Draws of `prior` and `confusion` that ArviZ reads, or None unless the method samples."""
        return self.fit.posterior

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
        status = "converged" if self.converged else "did not converge"
        lines = [f"{self.method.name} on {self.data!r}: {status} after {self.n_iter} iterations"]
        if self.setting.safe is not None:
            lines.append(
                f"constrained, with safe class {listing([self.data.classes[self.setting.safe]])}"
            )
        return "\n".join(lines)

    @cached_property
    def _chosen(self) -> np.ndarray:
        return self._is_best.argmax(axis=1)

    @property
    def _is_best(self) -> np.ndarray:
        proba = self.proba.to_numpy()
        best = np.take_along_axis(proba, proba.argmax(axis=1)[:, None], axis=1)
        return proba >= best - TIE_TOLERANCE

    @property
    def _is_decided(self) -> np.ndarray:
        has_label = np.diff(self.data.offsets) > 0
        return has_label if self.gold is None else has_label | (self.gold >= 0)
