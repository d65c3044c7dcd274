"""Checks on what a user hands the detector."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d, validate_data

from blindspot_pp.notices import listing

_LARGEST = 1e30


def observation_array(detector: Any, observations: Any, *, reset: bool = False) -> np.ndarray:
    """The observations as finite floats, with the columns that the detector was fitted on."""
    # scikit-learn's checks alone would take longer than a control loop's whole prediction.
    plain = (
        not reset
        and type(observations) is np.ndarray
        and observations.dtype.kind in "biuf"
        and observations.shape[1:] == (detector.n_features_in_,)
        and len(observations) > 0
    )
    if plain:
        array = observations.astype(float, copy=False)
    else:
        _refuse_other_columns(observations)
        array = validate_data(
            detector, observations, reset=reset, dtype=float, ensure_all_finite=False
        )
    if not np.abs(array).max() < _LARGEST:
        row, column = np.argwhere(~(np.abs(array) < _LARGEST))[0]
        raise ValueError(
            f"observations hold {array[row, column]} in row {row} of feature "
            f"{feature_names(detector)[column]!r}; replace NaN, inf and sizes over {_LARGEST:g} "
            "with a number, or drop those rows"
        )
    return array


def feature_names(detector: Any) -> list[str]:
    numbered = (f"x{i}" for i in range(detector.n_features_in_))
    return list(getattr(detector, "feature_names_in_", numbered))


def flags(values: Any, name: str, meaning: str, n_rows: int) -> np.ndarray:
    """One 0 or 1 for each row, as booleans."""
    column = column_or_1d(values, warn=True)
    if len(column) != n_rows:
        raise ValueError(
            f"{name} has {len(column)} values for {n_rows} rows of observations; "
            "give one row for each label"
        )
    wrong = ~pd.Series(column).isin([0, 1, False, True]).to_numpy()
    if wrong.any():
        raise ValueError(
            f"{name} holds {listing(pd.unique(column[wrong]))}, first in row {wrong.argmax()}; "
            f"use 1 or True for {meaning}, and 0 or False otherwise. "
            "Only binary classification is supported, not grades or continuous ratings"
        )
    return column.astype(bool)


def number(value: Any, name: str, *, most: float = np.inf, zero: bool = False) -> float:
    """A finite setting above 0, or from 0 with `zero`, and up to `most`."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    setting = float(value)
    if not (0 < setting <= most and setting < np.inf) and not (zero and setting == 0):
        limit = "finite" if most == np.inf else f"at most {most:g}"
        raise ValueError(
            f"{name} must be {'at least' if zero else 'above'} 0 and {limit}, not {value}"
        )
    return setting


def _refuse_other_columns(observations: Any) -> None:
    if not isinstance(observations, pd.DataFrame):
        return
    kinds = observations.infer_objects().dtypes.items()
    if other := [name for name, dtype in kinds if not pd.api.types.is_numeric_dtype(dtype)]:
        raise ValueError(
            f"observations must be numbers, but these columns are not: {listing(other)}; "
            "leave them out, or encode them, as pandas.get_dummies does"
        )
