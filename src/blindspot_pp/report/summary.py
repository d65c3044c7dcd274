"""Means and standard errors over the `run` dimension."""

from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

Results = TypeVar("Results", xr.Dataset, xr.DataArray)


def mean_and_error(results: Results) -> tuple[Results, Results]:
    """Over the runs in which a measure is defined. One run has no standard error."""
    means, runs = results.mean("run"), results.count("run")
    squares = ((results - means) ** 2).sum("run")
    return means, (squares / (runs * (runs - 1)).where(runs > 1)) ** 0.5


def summarise(results: xr.Dataset) -> pd.DataFrame:
    """One row per measure and condition: `mean`, `standard_error`, and the `runs` it rests on."""
    tables = []
    for name, values in results.items():
        runs = values if "run" in values.dims else values.expand_dims("run")
        runs = runs.reset_coords(drop=True).astype(float).expand_dims(measure=[name])
        mean, error = mean_and_error(runs)
        table = xr.Dataset({"mean": mean, "standard_error": error, "runs": runs.count("run")})
        keys = dict.fromkeys(mean.dims, object)  # whole numbers stay whole beside missing ones
        tables.append(table.to_dataframe(mean.dims).reset_index().astype(keys))
    joined, last = pd.concat(tables, ignore_index=True), ["mean", "standard_error", "runs"]
    return joined[[*joined.columns.drop(last), *last]]


def format_estimate(mean: float, error: float) -> str:
    """A mean with its standard error, where it has one."""
    if np.isnan(mean):
        return "undefined"
    digits = 3 if max(abs(mean), np.nan_to_num(error)) <= 1 else 2
    return f"{mean:.{digits}f}" + (f" ± {error:.{digits}f}" if error > 1e-9 else "")
