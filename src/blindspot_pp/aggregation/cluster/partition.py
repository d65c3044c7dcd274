"""What a worker holds of the labels, and what it does with them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from blindspot_pp.aggregation.engine.parameters import Parameters
from blindspot_pp.aggregation.engine.sweep import Measure, Tiled
from blindspot_pp.aggregation.methods.base import Fit
from blindspot_pp.aggregation.problem.checks import symptoms_of
from blindspot_pp.aggregation.problem.known import match_items
from blindspot_pp.aggregation.problem.problem import Problem
from blindspot_pp.aggregation.problem.setting import Setting
from blindspot_pp.aggregation.results.answers import Answers
from blindspot_pp.labels.table import Labels


class Partition:
    """Some items' labels, tiled. Its sums are None if it has no label."""

    def __init__(self, labels: Labels, setting: Setting, gold: pd.Series | None) -> None:
        self._gold = self.gold_found = None
        if gold is not None:
            self._gold, self.gold_found = match_items(gold, labels.items)
        problem = Problem(labels, setting, self._gold)
        self.symptoms = symptoms_of(problem)
        self._tiled, self.n_with_prior = None, 0.0
        if len(labels.cell):  # one thread each, since Dask runs partitions side by side
            self._tiled = Tiled(problem.patterns, setting.n_cells, n_threads=1)
            self.n_with_prior = self._tiled.n_with_prior

    def totals(self, parameters: Parameters) -> tuple[np.ndarray, ...] | None:
        return tuple(map(np.asarray, self._tiled.totals(parameters))) if self._tiled else None

    def measure(self, parameters: Parameters, measure: Measure) -> tuple[np.ndarray, ...] | None:
        return self._tiled.measure(parameters, measure) if self._tiled else None

    def answers(self, labels: Labels, fit: Fit) -> pd.DataFrame:
        """The rows of `ClusterResult.items` for `labels`, from which this partition was made."""
        items, classes = labels.items, labels.classes
        if self._tiled is None:
            proba = np.full((len(items), len(classes)), np.nan)
        else:
            proba = self._tiled.shares(fit.parameters)[1]
        frame = Answers(labels, replace(fit, proba=proba), self._gold).to_frame(proba=True)
        # Whether or not some label is missing here, every partition must have the same types.
        kind = classes.to_series().convert_dtypes().dtype
        return frame.astype(
            {"item": items.dtype, "label": kind if classes.dtype.kind in "biu" else classes.dtype}
        )

    def __sizeof__(self) -> int:
        """Dask reads this to decide what to move to disk."""
        return 0 if self._tiled is None else self._tiled.nbytes


sizeof.register(Labels, lambda labels: sizeof([labels.items, labels.offsets, labels.cell]))
