"""Bounds on a share, from how many of some trials succeeded."""

import numpy as np


def wilson(share: np.ndarray, n: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's low and high bounds, `z` standard errors wide. `n` may be an effective count."""
    centre = n * share + z**2 / 2
    margin = z * np.sqrt(n * np.maximum(share * (1 - share), 0) + z**2 / 4)
    return ((centre - margin) / (n + z**2)).clip(0, 1), ((centre + margin) / (n + z**2)).clip(0, 1)
