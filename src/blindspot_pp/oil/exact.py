"""The exact value of asking an expert at some observations, with no episodes sampled."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from blindspot_pp.domains import END, Game


@dataclass(frozen=True)
class Outcome:
    """Expectations over all episodes in the real world.

    Attributes:
        reward: The undiscounted return of an episode.
        query_rate: Queries divided by steps, pooled over episodes.
        visits: (observation,) the number of visits in an episode.
    """

    reward: float
    query_rate: float
    visits: np.ndarray = field(repr=False)


def oracle_in_the_loop(game: Game, ask: Callable[[np.ndarray], ArrayLike] | ArrayLike) -> Outcome:
    """Let the agent act, but take the expert's action wherever it asks.

    Args:
        game: The real world, the agent and the expert.
        ask: A function from (observation, feature) rows to flags, such as a model's `predict`;
            or one flag per observation; or `False` or `True` to never or always ask.
    """
    real = game.real
    flags = np.asarray(ask(real.features) if callable(ask) else ask)
    if flags.shape not in ((), (real.n_observations,)):
        raise ValueError(f"ask has shape {flags.shape}; give {real.n_observations} flags, or one")
    if (odd := (flags != 0) & (flags != 1)).any():
        raise ValueError(f"ask holds {flags[odd].flat[0]}; give True or False, not a score")
    flags = np.broadcast_to(flags.astype(bool), real.n_observations)
    policy = np.where(flags[real.observation], game.expert, game.agent[real.observation])

    # Push the chance of being in each state forward, keeping only the states that have any.
    state = np.flatnonzero(real.start > 0)
    chance = real.start[state]
    reward, visits = 0.0, np.zeros(real.n_real_states)
    for _ in range(real.max_steps):
        real_state = real.real_state[state]
        action = policy[real_state]
        reward += chance @ real.reward[state, action]
        np.add.at(visits, real_state, chance)
        successor = real.successor[state, action]
        onward = chance[:, None] * real.probability[state, action]
        running = (successor != END) & (onward > 0)
        if not running.any():
            break
        state, merged = np.unique(successor[running], return_inverse=True)
        chance = np.bincount(merged, onward[running])
    seen = np.bincount(real.observation, visits, real.n_observations)
    return Outcome(float(reward), float(seen[flags].sum() / seen.sum()), seen)
