"""What a worker holds of the labels, and what it does with them."""

from typing import Any

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from blindspot_pp.aggregation.checks import symptoms_of
from blindspot_pp.aggregation.continuing import Prediction
from blindspot_pp.aggregation.patterns import find_patterns
from blindspot_pp.aggregation.problem import Problem
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.aggregation.sweep import Measure, Parameters, Tiled
from blindspot_pp.labels.table import Labels


class Partition:
    """Some items' labels, tiled. Its sums are None if it has no label."""

    def __init__(self, labels: Labels, setting: Setting) -> None:
        self.symptoms = symptoms_of(Problem(labels, setting))
        self._tiled = None
        if len(labels.cell):  # one thread each, since Dask runs partitions side by side
            self._tiled = Tiled(find_patterns(labels), setting.n_cells, n_threads=1)

    @staticmethod
    def ids_of(labels: Labels) -> tuple[pd.Index, pd.Index]:
        return labels.items, labels.classes

    def totals(self, parameters: Parameters) -> tuple[np.ndarray, ...] | None:
        return tuple(map(np.asarray, self._tiled.totals(parameters))) if self._tiled else None

    def measure(self, parameters: Parameters, measure: Measure) -> tuple[np.ndarray, ...] | None:
        return self._tiled.measure(parameters, measure) if self._tiled else None

    def answers(
        self, ids: tuple[pd.Index, pd.Index], parameters: Parameters, prior: np.ndarray
    ) -> pd.DataFrame:
        items, classes = ids
        if self._tiled is None:
            return _frame(items, classes, np.full((len(items), len(classes)), np.nan), prior)
        return _frame(items, classes, self._tiled.shares(parameters, len(classes))[1], prior)

    @staticmethod
    def no_answers(item_type: Any, classes: pd.Index) -> pd.DataFrame:
        """The columns of `answers`, with no rows."""
        items = pd.Index([], dtype=item_type, name="item")
        return _frame(items, classes, np.empty((0, len(classes))), np.ones(len(classes)))

    def __sizeof__(self) -> int:
        """Dask reads this to decide what to move to disk."""
        return 0 if self._tiled is None else self._tiled.nbytes


def _frame(
    items: pd.Index, classes: pd.Index, proba: np.ndarray, prior: np.ndarray
) -> pd.DataFrame:
    # An answer needs to know only whether its item has a label, so each gets at most one entry.
    offsets = np.append(0, np.cumsum(~np.isnan(proba[:, 0])))
    outline = Labels(items, pd.Index([]), classes, offsets, np.zeros(offsets[-1], np.int32))
    frame = Prediction(outline, proba, prior).to_frame(proba=True)
    # Whether or not some label is missing here, every partition must have the same types.
    kind = classes.to_series().convert_dtypes().dtype
    return frame.astype(
        {"item": items.dtype, "label": kind if classes.dtype.kind in "biu" else classes.dtype}
    )


sizeof.register(Labels, lambda labels: sizeof([labels.items, labels.offsets, labels.cell]))
