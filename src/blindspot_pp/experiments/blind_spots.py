"""The tables and figures of the blind-spot paper (Ramakrishnan et al., 2020).

Each function gives the measures of every run. Sections 7 and 8 use the lenient oracle.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from blindspot_pp.classifier import training_examples
from blindspot_pp.experiments.cells import GAMES, ORACLES, PAPER_RUNS, Cell, gather, run_cells
from blindspot_pp.experiments.runner import Settings

Conditions = dict[str, dict[str, Any]]  # names, and the fields of a cell that each changes

BUDGETS = (250, 1000, 4000)
LONG_BUDGETS = (4000, 15_000, 50_000)  # for section 7
DEPTH = 3  # the paper propagates labels "a few steps"

F1 = ["f1_seen", "f1_unseen"]
IN_THE_LOOP = ["reward", "query_rate", "never_query", "always_query"]

DEMONSTRATIONS = Cell(feedback="D-AM")
ORACLE_POLICIES: Conditions = {
    "optimal oracle": {},
    "suboptimal oracle": {"optimal_oracle": False},
}
UNDER_TRAINED = {"training_episodes": 3000}
CORRECTIONS: Conditions = {"corrections": {}, "corrections, propagated": {"propagate": DEPTH}}


def table2(settings: Settings) -> xr.Dataset:
    cell, kinds = Cell(budget=max(settings.budgets or BUDGETS)), ["R-A", "R-AM", "D-A", "D-AM", "C"]
    found = sweep(settings, cell, feedback=kinds, oracle=list(ORACLES))
    return found[F1].assign_attrs(title=f"Table 2. F1 in Catcher, {cell.budget:,} labels")


def table3(settings: Settings) -> xr.Dataset:
    cell = Cell("flappy", budget=max(settings.budgets or BUDGETS))
    tables: Conditions = {"bin means": {}}
    if settings.q_tables is not None:
        tables["given"] = {"q_tables": str(settings.q_tables)}
    found = sweep(
        settings, cell, tables=tables, oracle=list(ORACLES), feedback=["D-A", "D-AM", "C"]
    )
    title = f"Table 3. Oracle in the loop in Flappy Bird, {cell.budget:,} labels"
    return found[IN_THE_LOOP].assign_attrs(title=title)


def table4(settings: Settings) -> xr.Dataset:
    cell = replace(DEMONSTRATIONS, budget=max(settings.budgets or LONG_BUDGETS))
    agents = {"optimal agent": {}, "under-trained agent": UNDER_TRAINED}
    found = sweep(settings, cell, agent=agents, condition=ORACLE_POLICIES)
    measures = ["aggregation_accuracy", "prior", "prior_error", *F1, *IN_THE_LOOP[:3]]
    title = f"Table 4. Suboptimal policies in Catcher, {cell.budget:,} D-AM labels"
    return found[measures].assign_attrs(title=title)


def figure5(settings: Settings) -> xr.Dataset:
    pipelines = {"Dawid-Skene": "paper", "majority vote": "majority", "all labels": "all-labels"}
    found = sweep(
        settings,
        Cell(),
        feedback=["R-AM", "D-AM"],
        oracle=list(ORACLES),
        condition={name: {"pipeline": pipeline} for name, pipeline in pipelines.items()},
        budget=settings.budgets or BUDGETS,
    )
    title = "Figure 5. Dawid-Skene and the baselines in Catcher"
    return found[["f1_seen", "prior_error"]].assign_attrs(title=title)


def figure6(settings: Settings) -> xr.Dataset:
    """Where each kind of feedback goes when the hidden feature is the dangerous one."""
    kinds, runs = ["D-AM", "C"], range(settings.runs or PAPER_RUNS)
    budget = max(settings.budgets or BUDGETS)
    maps = {}
    for name, axes in [("catcher", ["fruit_x", "paddle_x"]), ("flappy", ["height", "distance"])]:
        game = GAMES[name]()
        assert game.hidden is not None
        visits = np.zeros((len(kinds), len(runs), game.real.n_observations))
        for (row, kind), run in product(enumerate(kinds), runs):
            feedback = gather(Cell(name, kind, budget=budget), settings.seed, run)[1]
            dangerous = game.hidden[1][feedback.real_state] == 0
            np.add.at(visits[row, run], feedback.observation[dangerous], 1)
        features = dict(zip(game.feature_names, game.real.features.T, strict=True))
        coords = {"feedback": kinds, "run": runs} | {a: ("observation", features[a]) for a in axes}
        by_observation = xr.DataArray(visits, coords, ("feedback", "run", "observation"))
        maps[name] = by_observation.groupby(axes).sum().transpose(..., *axes)
    title = "Figure 6. Labels on bad fruit and copper pipes, by where they were given"
    return xr.Dataset(maps, attrs={"title": title})


def figure7(settings: Settings) -> xr.Dataset:
    cases = [("D-AM", "lenient"), ("D-A", "lenient"), ("C", "lenient"), ("D-A", "strict")]
    conditions = {f"{kind}, {who}": {"feedback": kind, "oracle": who} for kind, who in cases}
    found = sweep(settings, Cell(), condition=conditions, budget=settings.budgets or BUDGETS)
    return found[IN_THE_LOOP].assign_attrs(title="Figure 7. Oracle in the loop in Catcher")


def figure8(settings: Settings) -> xr.Dataset:
    """Observations by their share of mismatches, their true class and Dawid-Skene's verdict."""
    cell = replace(DEMONSTRATIONS, budget=max(settings.budgets or LONG_BUDGETS))
    runs = range(settings.runs or PAPER_RUNS)
    classes, shares = ["safe", "blind spot"], np.linspace(0, 1, 21).round(2)
    counts = np.zeros((len(ORACLE_POLICIES), len(runs), 2, 2, len(shares)))
    for (row, policy), run in product(enumerate(ORACLE_POLICIES.values()), runs):
        oracle, feedback, _ = gather(replace(cell, **policy), settings.seed, run)
        examples = training_examples(feedback)
        share = pd.Series(feedback.label).groupby(feedback.observation).mean()[examples.observation]
        nearest = np.rint(share.to_numpy() * (len(shares) - 1)).astype(int)
        truth = oracle.blind_spots[examples.observation].astype(int)
        np.add.at(counts[row, run], (truth, examples.label, nearest), 1)
    coords = {
        "condition": list(ORACLE_POLICIES),
        "run": runs,
        "truth": classes,
        "verdict": classes,
        "mismatch_share": shares,
    }
    title = f"Figure 8. What Dawid-Skene has to separate in Catcher, {cell.budget:,} D-AM labels"
    return xr.Dataset({"observations": (list(coords), counts)}, coords, {"title": title})


def figure9(settings: Settings) -> xr.Dataset:
    found = _section7(settings, ORACLE_POLICIES)[["aggregation_accuracy", *IN_THE_LOOP]]
    return found.assign_attrs(title="Figure 9. A suboptimal oracle in Catcher")


def figure10(settings: Settings) -> xr.Dataset:
    conditions: Conditions = {
        **ORACLE_POLICIES,
        **{f"{name}, true prior": own | {"prior": "true"} for name, own in ORACLE_POLICIES.items()},
        "33% optimal, 67% suboptimal": {"optimal_oracle": False, "prior": "mixed"},
    }
    found = _section7(settings, conditions)[["roc", "auc", *IN_THE_LOOP]]
    # The true prior changes only the threshold, so its curves would hide the first two.
    found.update(found[["roc", "auc"]].where(~found.condition.str.endswith("true prior")))
    return found.assign_attrs(title="Figure 10. The forest's ranking and its threshold in Catcher")


def figure11(settings: Settings) -> xr.Dataset:
    conditions = {name: own | UNDER_TRAINED for name, own in ORACLE_POLICIES.items()}
    found = _section7(settings, conditions)[IN_THE_LOOP]
    return found.assign_attrs(title="Figure 11. An under-trained agent in Catcher")


def figure13(settings: Settings) -> xr.Dataset:
    conditions: Conditions = {**CORRECTIONS, "uncorrected (unsafe)": {"feedback": "uncorrected"}}
    found = sweep(settings, Cell(), condition=conditions, budget=settings.budgets or BUDGETS)
    return found[IN_THE_LOOP].assign_attrs(title="Figure 13. Propagated labels in Catcher")


def figure14(settings: Settings) -> xr.Dataset:
    budgets = settings.budgets or BUDGETS
    found = sweep(settings, Cell("flappy"), condition=CORRECTIONS, budget=budgets)
    return found[IN_THE_LOOP].assign_attrs(title="Figure 14. Propagated labels in Flappy Bird")


def figure15(settings: Settings) -> xr.Dataset:
    """The budget counts all labels, so each curve starts from demonstrations alone."""
    by_game = []
    for game, first in [("catcher", 250), ("flappy", 1000)]:
        conditions: Conditions = {
            "more demonstrations": {"feedback": "D-AM"},
            "corrections added": {"demonstrations": first, "propagate": DEPTH},
        }
        budgets = [first, *(budget for budget in settings.budgets or BUDGETS if budget > first)]
        by_game.append(sweep(settings, Cell(), game=[game], condition=conditions, budget=budgets))
    found = xr.concat([one[["f1_seen", *IN_THE_LOOP]] for one in by_game], "game", join="outer")
    return found.assign_attrs(title="Figure 15. Demonstrations plus corrections")


def sweep(
    settings: Settings, base: Cell, **axes: Sequence[Any] | Mapping[str, Mapping[str, Any]]
) -> xr.Dataset:
    """Run every combination of the axes, each of which becomes a dimension.

    An axis lists values for the field of `Cell` that has its name, or maps names to field changes.
    """
    changes = [
        list(axis.values()) if isinstance(axis, Mapping) else [{name: value} for value in axis]
        for name, axis in axes.items()
    ]
    cells = [
        replace(base, **{field: value for change in chosen for field, value in change.items()})
        for chosen in product(*changes)
    ]
    found = run_cells(cells, settings.runs, settings.seed, jobs=settings.jobs, cache=settings.cache)
    shape = [len(axis) for axis in axes.values()]
    variables = {
        name: ((*axes, *values.dims[1:]), values.data.reshape(*shape, *values.shape[1:]))
        for name, values in found.items()
    }
    return xr.Dataset(variables, {**found.coords, **{name: list(a) for name, a in axes.items()}})


def _section7(settings: Settings, conditions: Conditions) -> xr.Dataset:
    budgets = settings.budgets or LONG_BUDGETS
    return sweep(settings, DEMONSTRATIONS, condition=conditions, budget=budgets)
