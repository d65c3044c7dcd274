"""Simulated teachers: when they watch, and where they are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from blindspot_pp.arguments import require_whole, require_within


@dataclass(frozen=True, kw_only=True)
class Attention:
    """When a teacher is free to watch: whenever all three conditions hold. The default is always.

    Args:
        gap: Free for the first action of a run, then away for this many, and so on.
        chance: Free at each action with this chance.
        windows: Free only in these (first, stop) ranges of episodes, read as `range` reads them.
    """

    gap: int = 0
    chance: float = 1.0
    windows: Sequence[tuple[int, int]] | None = None

    def __post_init__(self) -> None:
        require_whole("gap", self.gap, 0)
        require_within("chance", self.chance, 0, 1)
        for window in self.windows or ():
            if np.shape(window) != (2,):
                raise ValueError(f"windows holds {window!r}; give pairs, such as [(0, 20)]")
            require_whole("a window's first episode", window[0], 0)
            require_whole("a window's stop", window[1], window[0])

    def present(self, episodes: int) -> np.ndarray:
        """(episode,) mask."""
        present = np.full(episodes, self.windows is None)
        for first, stop in self.windows or ():
            present[first:stop] = True
        return present


@dataclass(frozen=True, kw_only=True, eq=False)
class Teacher:
    """Approves the right actions and disapproves of the others, but for its errors.

    Args:
        error: The chance that a feedback is flipped, outside the region.
        region: Where the teacher is confused: a mask of shape (state,) or (state, action).
        region_error: The chance that a feedback is flipped inside the region.
        attention: Default: the task's usual schedule.
    """

    error: float = 0.0
    region: ArrayLike | None = None
    region_error: float = 1.0
    attention: Attention | None = None

    def __post_init__(self) -> None:
        require_within("error", self.error, 0, 1)
        require_within("region_error", self.region_error, 0, 1)
        if not isinstance(self.attention, Attention | None):
            raise TypeError(f"attention is {self.attention!r}; give Attention(...) or None")

    def flip_chances(self, n_states: int, n_actions: int) -> np.ndarray:
        """(state, action) chance of wrong feedback."""
        region = np.zeros(n_states, bool) if self.region is None else np.asarray(self.region)
        if region.dtype != bool or region.shape not in [(n_states,), (n_states, n_actions)]:
            raise ValueError(
                f"region holds {region.dtype} values in shape {region.shape}; give a mask of "
                f"True and False, of shape ({n_states},) or ({n_states}, {n_actions})"
            )
        chances = np.where(region.reshape(n_states, -1), self.region_error, self.error)
        return np.broadcast_to(chances, (n_states, n_actions))
