"""A Gymnasium observation as one row of numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def as_row(observation: Any, names: Sequence[str] = ()) -> np.ndarray:
    """A copy of every number in an observation, flattened. A discrete value stays one number.

    A mapping goes in the order of `names` if those are its keys, and by sorted key otherwise.
    """
    if isinstance(observation, Mapping):
        keys = names if set(names) == set(observation) else sorted(observation)
        observation = tuple(observation[key] for key in keys)
    if isinstance(observation, tuple):
        return np.concatenate([as_row(part) for part in observation])
    try:
        return np.array(observation, dtype=float).ravel()
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{observation!r:.60} is not made of numbers, as observations and actions must be; "
            "convert it with a wrapper such as gymnasium.wrappers.TransformObservation"
        ) from error
