"""The picture of reward against query rate."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from blindspot_pp.report.summary import mean_and_error


def plot_tradeoff(curve: xr.Dataset) -> Figure:
    """Draw a `reward_curve`: mean rewards with standard errors, a marker for each cost ratio."""
    mean, error = (statistic.reward.values for statistic in mean_and_error(curve[["reward"]]))
    figure = Figure((6.5, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(curve.query_rate, mean, color="0.7")
    for ratio, rate, reward, spread in zip(
        curve.cost_ratio.values, curve.query_rate.values, mean, error, strict=True
    ):
        name = {0: "never ask", np.inf: "always ask"}.get(ratio, f"{ratio:g}")
        axes.errorbar(rate, reward, spread, fmt="o", capsize=2, label=name)
    axes.set(xlabel="query rate", ylabel="reward per episode")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(title="mistake cost / query cost", frameon=False)
    return figure
