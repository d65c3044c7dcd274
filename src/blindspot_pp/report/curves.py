"""Pictures of measures with a `run` dimension, as means with standard errors."""

from itertools import cycle, product

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from blindspot_pp.report.summary import format_estimate, mean_and_error

NAMES = {
    "f1_seen": "F1, seen",
    "f1_unseen": "F1, unseen",
    "auc": "area under ROC",
    "aggregation_accuracy": "aggregation accuracy",
    "prior_error": "error in the prior",
    "query_rate": "query rate",
    "never_query": "never ask",
    "always_query": "always ask",
}
_BOUNDS = {"always_query": "--", "never_query": ":"}
_SHARES = {"f1_seen", "f1_unseen", "aggregation_accuracy", "auc"}


def plot_table(results: xr.Dataset) -> Figure:
    """A row for each combination of conditions, and a column for each measure."""
    means, errors = (statistic.to_dataframe() for statistic in mean_and_error(results))
    conditions = means.index.to_frame().values
    rows = [
        [*condition, *map(format_estimate, mean, error)]
        for condition, mean, error in zip(conditions, means.values, errors.values, strict=True)
    ]
    header = [NAMES.get(name, name) for name in (*means.index.names, *means.columns)]
    figure = Figure((max(6, 1.5 * len(header)), 0.8 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    table = axes.table(rows, colLabels=header, cellLoc="center", bbox=axes.viewLim.frozen())
    table.auto_set_font_size(False)
    table.set_fontsize(9)
    for cell in table.get_celld().values():
        cell.set_edgecolor("0.85")
    figure.suptitle(results.attrs["title"])
    return figure


def plot_curves(results: xr.Dataset) -> Figure:
    """Each measure against `budget`, a line per `condition`. Other dimensions make columns."""
    measures = [str(name) for name in results if name not in _BOUNDS]
    facets = [
        dim for dim in results[measures[-1]].dims if dim not in ("condition", "budget", "run")
    ]
    panels = [
        dict(zip(facets, at, strict=True)) for at in product(*(results[d].data for d in facets))
    ]
    shape = (len(measures), len(panels)) if facets else (1, len(measures))
    figure = Figure((3.7 * shape[1], 2.9 * shape[0] + 1), layout="constrained")
    grid = figure.subplots(*shape, squeeze=False)
    for axes, (measure, panel) in zip(grid.flat, product(measures, panels), strict=True):
        shown = results.sel(panel).dropna("budget", how="all")
        if measure == "roc":
            _draw_roc(axes, shown.roc)
        else:
            _draw_curves(axes, shown, measure)
            axes.set_title(", ".join(panel.values()), fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    legend = {
        label: handle
        for axes in grid.flat
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(results.attrs["title"])
    return figure


def _draw_curves(axes: Axes, results: xr.Dataset, measure: str) -> None:
    means, errors = mean_and_error(results[[measure]])
    budgets = results.budget.data
    for condition, marker in zip(results.condition.data, cycle("os^vD")):
        mean, error = (part[measure].sel(condition=condition) for part in (means, errors))
        axes.errorbar(budgets, mean, error, marker=marker, ms=4, capsize=2, label=condition)
    if measure == "reward":
        for bound, style in _BOUNDS.items():
            axes.axhline(float(results[bound].mean()), color="0.3", ls=style, label=NAMES[bound])
    if measure in _SHARES:
        axes.set_ylim(-0.03, 1.03)
    elif measure == "query_rate":
        axes.set_ylim(bottom=0)
    axes.set(xscale="log", xlabel="labels", ylabel=NAMES.get(measure, measure))
    axes.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
    axes.minorticks_off()


def _draw_roc(axes: Axes, roc: xr.DataArray) -> None:
    budget = int(roc.budget.max())
    for curve in roc.sel(budget=budget).mean("run"):
        axes.plot(curve.false_positive_rate, curve)
    axes.plot([0, 1], [0, 1], color="0.8")
    axes.set(xlabel="false-positive rate", ylabel="true-positive rate")
    axes.set_title(f"ROC at {budget:,} labels", fontsize=10)
