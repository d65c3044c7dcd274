"""Pictures of where the blind spots and the labels lie."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from blindspot_pp.domains import Game

MAX_PANELS = 40
_DOWNWARD = {"height"}  # counted from the top of the screen


def plot_blind_spots(game: Game, truth: ArrayLike, asked: ArrayLike) -> Figure:
    """The true blind spots above where the agent asks, each given per observation.

    `asked` may be the share of several runs. The two features with the most values are the axes,
    and each combination of the others is a column.
    """
    features = game.real.features
    names = game.feature_names or [f"feature {i}" for i in range(features.shape[1])]
    table = pd.DataFrame(features, columns=list(names))
    if table.shape[1] == 1:
        table[""] = 0
    x, y = sorted(table.nunique().nlargest(2).index, key=list(table).index)
    others = [name for name in table if name not in (x, y)]
    panels = [part for _, part in table.groupby(others)] if others else [table]
    if len(panels) > MAX_PANELS:
        raise ValueError(
            f"the map would need {len(panels):,} panels and can have {MAX_PANELS}; "
            "plot a projection of the features instead"
        )

    figure = Figure((1.4 * len(panels) + 2, 4.4), layout="constrained")
    grid = figure.subplots(2, len(panels), squeeze=False, sharex=True, sharey=True)
    for row, (title, values) in zip(grid, [("true", truth), ("learned", asked)], strict=True):
        for axes, panel in zip(row, panels, strict=True):
            shares = pd.Series(np.asarray(values, float)[panel.index], panel.index)
            mesh = _draw_map(axes, shares.groupby([panel[y], panel[x]]).mean().to_xarray(), 1)
            axes.label_outer()
        row[0].set_ylabel(f"{title}\n{y}")
    for axes, panel in zip(grid[0], panels, strict=True):
        axes.set_title("\n".join(f"{n} {panel[n].iloc[0]:g}" for n in others), fontsize=8)
    figure.colorbar(mesh, ax=grid, label="blind spot (share of runs)", pad=0.01)
    return figure


def plot_visits(visits: xr.Dataset) -> Figure:
    """A map of labels for each game (a variable) and each `feedback` type."""
    figure = Figure((8, 6.5), layout="constrained")
    grid = figure.subplots(len(visits), visits.sizes["feedback"], squeeze=False)
    for row, (game, counts) in zip(grid, visits.mean("run").items(), strict=True):
        for axes, one in zip(row, counts, strict=True):
            mesh = _draw_map(axes, one.where(one > 0), float(counts.max()))
            axes.set_title(f"{game}, {one.feedback.item()}", fontsize=10)
        figure.colorbar(mesh, ax=row, label="labels per run")
    figure.suptitle(visits.attrs["title"])
    return figure


def plot_mismatches(results: xr.Dataset) -> Figure:
    """For each `condition`, observations by their share of mismatches, true class and verdict."""
    counts = results.observations.mean("run")
    figure = Figure((9, 5.5), layout="constrained")
    grid = figure.subplots(2, len(counts), squeeze=False, sharex=True, sharey="row")
    for column, condition in zip(grid.T, counts, strict=True):
        column[0].set_title(condition.condition.item(), fontsize=10)
        for axes, group in zip(column, condition, strict=True):
            axes.use_sticky_edges = False
            below = np.zeros(group.sizes["mismatch_share"])
            for bars, colour in zip(group, ["C0", "C3"], strict=True):
                label = f"Dawid-Skene says {bars.verdict.item()}"
                axes.bar(bars.mismatch_share, bars, 0.045, below, color=colour, label=label)
                below = below + bars.data
            axes.set(xlabel="share of mismatches", ylabel=f"truly {group.truth.item()}")
            axes.label_outer()
    grid[0, 0].legend(frameon=False)
    figure.supylabel("observations per run", fontsize=10)
    figure.suptitle(results.attrs["title"])
    return figure


def _draw_map(axes: Axes, values: xr.DataArray, top: float) -> QuadMesh:
    y, x = values.dims
    axes.set(xlabel=x, ylabel=y)
    axes.yaxis.set_inverted(y in _DOWNWARD)
    return axes.pcolormesh(values[x], values[y], values, vmin=0, vmax=top, cmap="YlOrRd")
