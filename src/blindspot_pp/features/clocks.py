"""Finds columns that only count time. To a model, every later value of one would be new."""

import numpy as np

_LEAST_ROWS = 100
_LEAST_VALUES = 30
_RESTARTS = 0.002  # per row: a log may join a few runs, but a count within episodes is a feature
_EPOCH = 1e9, 4e9  # Unix time from 2001 to 2096


def counts_time(values: np.ndarray, target: np.ndarray | None = None) -> bool:
    """Whether a column, in the order of its rows, is a timestamp or a counter.

    A feature that the rows were sorted by also rises. It rises unevenly, though, and is kept if
    the `target` follows it.
    """
    present = np.isfinite(values)
    values = values[present]
    if len(values) < _LEAST_ROWS:
        return False
    low, high = values.min(), values.max()
    if low < high and any(_EPOCH[0] < low / s and high / s < _EPOCH[1] for s in (1, 1e3, 1e6, 1e9)):
        return bool(high < 1.2 * low)
    if high - low + 1 == len(values) and (np.diff(np.sort(values)) == 1).all():
        return True  # row numbers, in any order
    steps = np.diff(values)
    forward, backward = sorted((steps > 0, steps < 0), key=np.count_nonzero, reverse=True)
    ticks = np.abs(steps[forward])
    if len(ticks) < _LEAST_VALUES or np.count_nonzero(backward) > _RESTARTS * len(values):
        return False
    even = (np.abs(ticks / np.median(ticks) - 1) < 0.5).mean() > 0.7
    if even and forward.mean() > 0.5:
        return True
    return target is not None and not _follows(target[present])


def _follows(target: np.ndarray) -> bool:
    """Whether neighbouring stretches of rows have similar means."""
    means = np.array([part.mean() for part in np.array_split(target, _LEAST_VALUES)])
    means -= means.mean()
    return bool(means[1:] @ means[:-1] >= 0.4 * means @ means)
