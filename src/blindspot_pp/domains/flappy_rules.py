"""Flappy Bird: fly through one pipe. In the real world, flying high near copper is ruinous.

The game steps whole pixels, with height growing downward. Policies and labels work on coarse bins.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from blindspot_pp.domains.game import Game
from blindspot_pp.domains.mdp import END, Domain

STEPS, AT_PIPE = 65, 61
START_Y, FLOOR = 156, 381
FLAP_VELOCITY, TOP_VELOCITY = -8, 10
GAP_TOPS, GAP_SIZE, CLEARANCE = (25, 150), 100, 76
HIGH, LOW = 50, 200

DISTANCES, VELOCITIES, HEIGHTS = range(0, 300, 50), range(-10, 15, 5), range(0, 350, 50)
FEATURES = np.array(
    [
        (top + GAP_SIZE, distance, top, velocity, height)
        for top, distance, velocity, height in product(GAP_TOPS, DISTANCES, VELOCITIES, HEIGHTS)
    ]
)
PER_GAP = len(FEATURES) // 2

# The three pipes are high steel, low steel and low copper. Real states are numbered pipe by pipe.
GAP_OF_PIPE, STEEL = np.array([0, 1, 1]), np.array([1, 1, 0])
OBSERVATION = (GAP_OF_PIPE[:, None] * PER_GAP + np.arange(PER_GAP)).ravel()

# A pose is a height, a velocity and whether thrust is on. These span all that can occur.
_FIRST_POSE = np.array([FLAP_VELOCITY, FLAP_VELOCITY, 0])
_POSES = (FLOOR + TOP_VELOCITY - FLAP_VELOCITY, TOP_VELOCITY - FLAP_VELOCITY + 1, 2)


class _Flights(NamedTuple):
    """The pixel states of one pipe's episode, in order of time."""

    successor: np.ndarray
    reward: np.ndarray
    real_state: np.ndarray


@cache
def flappy() -> Game:
    """The game. Each Q row is the mean of the exact rows of the pixel states in its bin."""
    pipes: list[_Flights] = []
    for pipe in range(len(STEEL)):
        pipes.append(_fly(pipe, first_state=sum(len(earlier.reward) for earlier in pipes)))
    return Game.solved(
        _world(pipes, [0.5, 0.25, 0.25]),
        simulator=_world(pipes[:2], [0.5, 0.5]),
        leniency=0.7,
        feature_names=("gap_bottom", "distance", "gap_top", "velocity", "height"),
        hidden=("material", STEEL.repeat(PER_GAP)),
    )


def _world(pipes: list[_Flights], chances: list[float]) -> Domain:
    successor, reward, real_state = map(np.concatenate, zip(*pipes, strict=True))
    start = np.zeros(len(successor))
    start[np.cumsum([0] + [len(pipe.reward) for pipe in pipes[:-1]])] = chances
    return Domain(
        successor,
        reward,
        start,
        real_state=real_state,
        observation=OBSERVATION[: len(pipes) * PER_GAP],
        features=FEATURES,
        max_steps=STEPS,
    )


def _fly(pipe: int, first_state: int) -> _Flights:
    """Follow every sequence of actions, one step at a time. The actions are flap and coast."""
    y, v, thrust = np.indices(_POSES).reshape(3, -1) + _FIRST_POSE[:, None]
    flapped = np.where(thrust, 0, FLAP_VELOCITY)
    coasted = np.where(thrust, v, np.minimum(v + 1, TOP_VELOCITY))
    new_v = np.stack([flapped, coasted], axis=1)
    new_y = y[:, None] + new_v
    new_pose = _pose(new_y, new_v, np.outer(1 - thrust, [1, 0]))

    top = GAP_TOPS[GAP_OF_PIPE[pipe]]
    off_screen = (y <= 0) | (y >= FLOOR)
    off_gap = off_screen | (y <= top) | (y > top + CLEARANCE)
    bonus = 0.1 * (new_y <= HIGH) if STEEL[pipe] else 0.1 * (new_y >= LOW) - 100 * (new_y <= HIGH)
    pose_bin = _bin(v, VELOCITIES) * len(HEIGHTS) + _bin(y, HEIGHTS)

    steps = []
    poses = np.atleast_1d(_pose(START_Y, 0, 0))
    for t in range(STEPS):
        outcome = np.s_[poses[:, None], [0, 0]] if t == 0 else poses  # the first step always flaps
        crash = (off_gap if t >= AT_PIPE else off_screen)[poses]
        last = t == STEPS - 1
        reward = bonus[outcome] + 10 * (last - crash.astype(int))[:, None]
        distance = _bin(283 - 4 * t, DISTANCES)
        real_state = pipe * PER_GAP + distance * len(VELOCITIES) * len(HEIGHTS) + pose_bin[poses]

        target, ends = new_pose[outcome], crash | last
        reached = np.zeros(len(y), bool)
        reached[target[~ends]] = True
        first_state += len(poses)
        successor = (first_state - 1 + reached.cumsum(dtype=np.int32))[target]
        successor[ends] = END
        steps.append((successor, reward, real_state))
        poses = np.flatnonzero(reached)
    return _Flights(*map(np.concatenate, zip(*steps, strict=True)))


def _pose(y: ArrayLike, v: ArrayLike, thrust: ArrayLike) -> np.ndarray:
    # Only a step that crashes can leave the range, and its outcome is never used.
    offsets = [np.asarray(x) - first for x, first in zip((y, v, thrust), _FIRST_POSE, strict=True)]
    return np.asarray(np.ravel_multi_index(offsets, _POSES, mode="clip"))


def _bin(values: ArrayLike, grid: range) -> np.ndarray:
    """Round down to the grid. As in the published game, values below it take the top bin."""
    return (np.searchsorted(grid, values, side="right") - 1) % len(grid)
