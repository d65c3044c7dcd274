"""Pictures of how learners fare with imperfect teachers."""

from collections.abc import Iterable, Iterator

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from blindspot_pp.report.summary import mean_and_error

_STYLES = {
    "q": ("Q-learning", "0.35"),
    "ps": ("Policy Shaping", "#0072b2"),
    "amps": ("AMPS", "#e69f00"),
    "active-amps": ("Active AMPS", "#009e73"),
    "action-biasing": ("Action biasing", "#cc79a7"),
    "control-sharing": ("Control sharing", "#56b4e9"),
    "reliability": ("Reliability Shaping", "#d55e00"),
}
_REGION_AT = 1.25  # region errors have no rate, so they stand to the right of the others


def plot_learning(results: xr.Dataset) -> Figure:
    """Mean return by episode, in a band of two standard errors.

    Takes the result of `simulate`, or several of them along `learner` and `task`.
    """
    panels = _by_task(results)
    figure = Figure((max(6.5, 4.2 * len(panels)), 4.2), layout="constrained")
    for axes, (title, panel) in zip(_row(figure, len(panels)), panels.items(), strict=True):
        for returns, style in _by_learner(panel.returns):
            mean, error = mean_and_error(returns)
            episode = mean.episode + 1
            (line,) = axes.plot(episode, mean, **style)
            band = mean - 2 * error, mean + 2 * error
            axes.fill_between(episode, *band, color=line.get_color(), alpha=0.2, lw=0)
        axes.set(title=title, xlabel="episode", ylabel="return")
    return _finish(figure, results)


def plot_errors(results: xr.Dataset) -> Figure:
    """Area against the teacher's error rate, with bars of two standard errors."""
    panels = _by_task(results)
    if "task" not in results.dims:
        names = list(results.learner.data)
        panels = {
            _STYLES[name][0]: results.sel(learner=[name, f"{name}+repair", "q"])
            for name in names
            if f"{name}+repair" in names
        }
    figure = Figure((max(6.5, 4.2 * len(panels)), 4.2), layout="constrained")
    row = _row(figure, len(panels), sharey="task" not in results.dims)
    for axes, (title, panel) in zip(row, panels.items(), strict=True):
        for areas, style in _by_learner(panel[["area", "region_area"]]):
            mean, error = mean_and_error(areas)
            axes.errorbar(mean.error, mean.area, 2 * error.area, ms=5, **style, marker="o")
            apart = style | {"label": None, "marker": "o", "ms": 5}
            axes.errorbar(_REGION_AT, mean.region_area, 2 * error.region_area, **apart)
        rates = list(panel.error.data)
        axes.set_xticks([*rates, _REGION_AT], [*(f"{rate:g}" for rate in rates), "region"])
        axes.set(title=title, xlabel="teacher's error rate", ylabel="area under the learning curve")
    return _finish(figure, results)


def _by_task(results: xr.Dataset) -> dict[str, xr.Dataset]:
    if "task" not in results.dims:
        return {"": results}
    return {task: results.sel(task=task) for task in results.task.data}


def _by_learner(results: xr.DataArray | xr.Dataset) -> Iterator[tuple]:
    """Each learner's results and its line style. REPaIR makes the line dashed."""
    if "learner" not in results.dims:
        yield results, {}
        return
    for name in results.learner.data:
        base = name.removesuffix("+repair")
        label, colour = _STYLES.get(base, (base, None))
        style = {"label": label, "color": colour}
        if base != name:
            style |= {"label": f"{label} + REPaIR", "ls": "--", "mfc": "white"}
        yield results.sel(learner=name), style


def _row(figure: Figure, n: int, sharey: bool = False) -> Iterable[Axes]:
    return figure.subplots(1, n, squeeze=False, sharey=sharey)[0]


def _finish(figure: Figure, results: xr.Dataset) -> Figure:
    legend: dict = {}
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    if legend:
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(results.attrs.get("title", ""))
    return figure
