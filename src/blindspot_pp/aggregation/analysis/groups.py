"""Names the groups of annotators that err together."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from blindspot_pp.aggregation.auto.method import find_echoes
from blindspot_pp.aggregation.problem import Problem

if TYPE_CHECKING:
    from blindspot_pp.aggregation.result import Result

_TOGETHER = 0.5  # halfway from an ordinary pair to copies


def find_groups(result: "Result") -> pd.arrays.IntegerArray:
    """Per annotator, the number of its group, from 1, or a missing value if it is in none."""
    numbers = np.zeros(len(result.data.annotators), dtype=np.int64)
    if len(numbers) > 2:  # a shared error shows only against a third annotator
        echoes = find_echoes(
            Problem(result.data, result.setting, result.gold).tiled, result.setting
        )
        linked = echoes.together > _TOGETHER
        if linked.any():
            members = np.flatnonzero(linked.any(axis=1))
            _, group = connected_components(linked[np.ix_(members, members)], directed=False)
            numbers[echoes.compared[members]] = group + 1
    return pd.arrays.IntegerArray(numbers, mask=numbers == 0)
