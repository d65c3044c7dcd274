"""The experiments on imperfect teachers. Each gives every run, as xarray."""

from collections.abc import Mapping, Sequence

import xarray as xr

from blindspot_pp.experiments.runner import Settings
from blindspot_pp.progress import progress
from blindspot_pp.teaching import LEARNERS, TASKS, QLearning, REPaIR, Teacher, simulate

ERROR_RATES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
RELIABILITIES = (0.9, 0.2, 0.2)
FILTERED = ("ps", "action-biasing", "control-sharing")

# Kessler Faulkner et al., "Active Attention-Modified Policy Shaping", AAMAS 2019.
_PUBLISHED_AREA = {"active-amps": 8880.6, "amps": 7999.7, "ps": 6987.1, "q": 5738.0}
_PUBLISHED_ATTENDED = {"active-amps": 18.7, "amps": 184.7, "ps": 203.1, "q": 0.0}


def cup_sorting(settings: Settings) -> xr.Dataset:
    results = _compare("cup-sorting", list(_PUBLISHED_AREA), [Teacher()], settings)
    return results.assign(
        published_area=("learner", list(_PUBLISHED_AREA.values())),
        published_attended=("learner", list(_PUBLISHED_ATTENDED.values())),
    ).assign_attrs(title="Cup sorting: the teacher watches at most one action in three")


def cup_pushing(settings: Settings) -> xr.Dataset:
    results = _compare("cup-pushing", ["amps", "ps", "q"], [Teacher()], settings)
    return results.assign_attrs(title="Cup pushing: the teacher leaves after 20 episodes")


def two_bin(settings: Settings) -> xr.Dataset:
    learners = [name + suffix for name in FILTERED for suffix in ("", "+repair")]
    results = _over_errors("two-bin", [*learners, "q"], settings)
    return results.assign_attrs(title="Two-bin placing, with and without REPaIR")


def reliability(settings: Settings) -> xr.Dataset:
    learners = ["reliability", "ps", "ps+repair", "q"]
    results = _stack("task", {task: _over_errors(task, learners, settings) for task in TASKS})
    return results.assign_attrs(title="Learning a teacher's reliability")


def several_teachers(settings: Settings) -> xr.Dataset:
    teachers = [Teacher(error=1 - right) for right in RELIABILITIES]
    learners = ["reliability", "ps", "q"]
    results = _stack("task", {task: _compare(task, learners, teachers, settings) for task in TASKS})
    shares = ", ".join(f"{right:.0%}" for right in RELIABILITIES)
    return results.assign(true_reliability=("teacher", list(RELIABILITIES))).assign_attrs(
        title=f"Teachers who are right {shares} of the time"
    )


def _over_errors(task: str, learners: Sequence[str], settings: Settings) -> xr.Dataset:
    """`area` by error rate, `region_area` for region errors, and the mean curves of the former."""
    teachers = {rate: Teacher(error=rate) for rate in ERROR_RATES}
    with progress(task, len(teachers) + 1) as advance:
        by_rate = {}
        for rate, teacher in teachers.items():
            results = _compare(task, learners, [teacher], settings)
            by_rate[rate] = xr.Dataset(
                {"area": results.area, "returns": results.returns.mean("run")}
            )
            advance()
        confused = _compare(task, learners, [Teacher(region=TASKS[task]().confusing)], settings)
    return _stack("error", by_rate).transpose("learner", ...).assign(region_area=confused.area)


def _compare(
    task: str, learners: Sequence[str], teachers: Sequence[Teacher], settings: Settings
) -> xr.Dataset:
    runs = settings.runs or 1000
    results = {
        name: simulate(task, _learner(name), teachers, runs=runs, seed=settings.seed)
        for name in learners
    }
    stacked = _stack("learner", {k: v[["area", "attended", "returns"]] for k, v in results.items()})
    if "reliability" in results:
        stacked["reliability"] = results["reliability"].reliability
    return stacked


def _learner(name: str) -> QLearning:
    base = name.removesuffix("+repair")
    return LEARNERS[base](repair=None if base == name else REPaIR())


def _stack(dim: str, parts: Mapping) -> xr.Dataset:
    return xr.concat(parts.values(), dim, join="exact").assign_coords({dim: list(parts)})
