"""Names the groups of annotators that err together."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.auto.method import find_echoes
from blindspot_pp.aggregation.problem import Problem

if TYPE_CHECKING:
    from blindspot_pp.aggregation.result import Result

_TOGETHER = 0.5  # halfway from an ordinary pair to copies


def find_groups(result: "Result") -> pd.arrays.IntegerArray:
    """Per annotator, the number of its group, from 1, or a missing value if it is in none."""
    numbers = np.zeros(len(result.data.annotators), dtype=np.int64)
    if len(numbers) > 2:  # a shared error shows only against a third annotator
        compared, together = result.fit.echoes or _echoes(result)
        linked = together > _TOGETHER
        if len(members := np.flatnonzero(linked.any(axis=1))):
            from scipy.sparse.csgraph import connected_components

            _, group = connected_components(linked[np.ix_(members, members)], directed=False)
            numbers[compared[members]] = group + 1
    return pd.arrays.IntegerArray(numbers, mask=numbers == 0)


def _echoes(result: "Result") -> tuple[np.ndarray, np.ndarray]:
    """For a method that does not look for echoes itself. It costs about one default fit."""
    echoes = find_echoes(Problem(result.data, result.setting, result.gold).tiled, result.setting)
    return echoes.compared, echoes.together
