"""Draws the items to check, giving a doubtful item a higher chance than a sure one."""

from typing import NamedTuple

import numpy as np

# The part of the sample that is spread evenly. A fit can be sure and wrong, and only this part
# would find out.
_EVEN = 0.5
_PER_STRATUM = 2


class Sample(NamedTuple):
    """Items that were drawn. Each stands for `1 / chance` items."""

    items: np.ndarray
    chance: np.ndarray


def draw(
    doubt: np.ndarray,
    order: np.ndarray,
    n: int,
    seed: int,
    earlier: Sample | None = None,
    is_new: np.ndarray | None = None,
) -> Sample:
    """`n` items in random order, after those of an `earlier` sample.

    `doubt` is the standard deviation of each item's answer. The sample is spread evenly along
    `order`, a number per item, which stratifies it. `is_new` marks the items that did not exist
    when the earlier sample was drawn.
    """
    earlier = earlier or Sample(np.empty(0, int), np.empty(0))
    n_items, n_earlier = len(doubt), len(earlier.items)
    rng = np.random.default_rng([seed, n_earlier])
    left = np.ones(n_items, dtype=bool)
    left[earlier.items] = False
    shuffled = rng.permutation(np.flatnonzero(left))  # ties must not follow the file's rhythm
    rest = shuffled[np.argsort(order[shuffled])]

    # The earlier items stand for all items. So do the new ones, with the earlier ones standing for
    # themselves. A fixed blend of the two is unbiased even if the earlier answers shaped `doubt`,
    # and this one gives equal chances when both draws have them.
    blend = n_earlier / (n_earlier + n) * (1 - n / len(rest))
    relative = doubt[rest] / doubt[rest].mean() if doubt[rest].any() else np.ones(len(rest))
    part = np.full(len(rest), 1 - blend) if is_new is None else 1 - blend * ~is_new[rest]
    effective = _in_proportion(_EVEN + (1 - _EVEN) * relative, part, n)
    chance = effective * part
    # Evenly spaced points on the chances' running total could give only a few different samples,
    # so the items are first shuffled within strata.
    mixed = np.argsort(np.cumsum(chance) // _PER_STRATUM + rng.random(len(rest)))
    points = rng.random() + np.arange(n)
    picked = rng.permutation(mixed[np.searchsorted(np.cumsum(chance[mixed])[:-1], points, "right")])
    return Sample(
        np.concatenate([earlier.items, rest[picked]]),
        np.concatenate([1 / (1 + blend * (1 / earlier.chance - 1)), effective[picked]]),
    )


def _in_proportion(size: np.ndarray, weights: np.ndarray, total: int) -> np.ndarray:
    """Numbers up to 1 that follow `size`, and whose weighted sum is `total`."""
    full = np.zeros(len(size), dtype=bool)
    while not full.all():
        scaled = size * ((total - weights @ full) / ((weights * size) @ ~full))
        if not (scaled[~full] > 1).any():
            return np.where(full, 1, scaled)
        full |= scaled > 1
    return np.ones(len(size))
