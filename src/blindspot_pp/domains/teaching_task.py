"""A domain together with what a teacher, simulated or human, needs to know about it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from blindspot_pp.domains.mdp import Domain


@dataclass(frozen=True, eq=False)
class TeachingTask:
    domain: Domain
    aim: str
    """What the learner should do, in a sentence."""
    actions: tuple[str, ...]
    draw: Callable[[int], str]
    """A state as text."""
    confusing: np.ndarray
    """(state,) mask of where a teacher with region errors goes wrong."""
    approved: np.ndarray | None = None
    """(state, action) mask of what a correct teacher approves. Default: the optimal actions."""
    gap: int = 0
    """The usual teacher looks away for this many actions after each one watched..."""
    windows: tuple[tuple[int, int], ...] | None = None
    """...and is present only in these ranges of episodes."""
