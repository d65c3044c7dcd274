"""Collects feedback on an agent from an expert, in any Gymnasium environment."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from blindspot_pp.arguments import require_whole
from blindspot_pp.oil.features import as_row
from blindspot_pp.oil.logs import FeedbackLog
from blindspot_pp.progress import progress

Policy = Callable[[Any], Any]
Judge = Callable[[Any, Any], Any]


def collect_corrections(
    env: gym.Env,
    policy: Policy,
    expert: Policy,
    n_labels: int,
    *,
    acceptable: Judge | None = None,
    tolerance: float = 1e-6,
    seed: int | None = 0,
) -> FeedbackLog:
    """The agent acts, and the expert takes over each step on which its action is unacceptable.

    `acceptable(observation, action)` judges the agent's action. Without it the expert accepts only
    its own action, to within `tolerance` in every component. The feedback is exact either way.
    """

    def step(observation: Any) -> tuple[bool, Any]:
        action = policy(observation)
        if acceptable is not None:
            return (
                (False, action) if acceptable(observation, action) else (True, expert(observation))
            )
        correction = expert(observation)
        return (True, correction) if _differ(action, correction, tolerance) else (False, action)

    return _collect(env, step, n_labels, seed, exact=True)


def collect_demonstrations(
    env: gym.Env,
    policy: Policy,
    expert: Policy,
    n_labels: int,
    *,
    acceptable: Judge | None = None,
    tolerance: float = 1e-6,
    seed: int | None = 0,
) -> FeedbackLog:
    """The expert acts, and a step is labelled 1 where the agent would have acted otherwise.

    Actions match if they are within `tolerance` in every component. A mismatch may be harmless, so
    the feedback is exact only if `acceptable(observation, action)` is there to review each one.
    """

    def step(observation: Any) -> tuple[bool, Any]:
        action, shown = policy(observation), expert(observation)
        mismatch = _differ(action, shown, tolerance)
        return mismatch and not (acceptable is not None and acceptable(observation, action)), shown

    return _collect(env, step, n_labels, seed, exact=acceptable is not None)


def _collect(
    env: gym.Env,
    step: Callable[[Any], tuple[bool, Any]],
    n_labels: int,
    seed: int | None,
    *,
    exact: bool,
) -> FeedbackLog:
    """Run episodes until there are `n_labels`. `step` gives a label and the action to take."""
    require_whole("n_labels", n_labels, 1)
    rows, labels = [], []
    observation, _ = env.reset(seed=seed)
    with progress("Collecting feedback", n_labels) as advance:
        for _ in range(n_labels):
            rows.append(as_row(observation))
            label, action = step(observation)
            labels.append(label)
            observation, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                observation, _ = env.reset()
            advance()
    return FeedbackLog(np.array(rows), np.array(labels, dtype=int), np.full(n_labels, exact))


def _differ(action: Any, other: Any, tolerance: float) -> bool:
    first, second = as_row(action), as_row(other)
    if first.shape != second.shape:
        raise ValueError(
            f"the policy gave the action {action!r:.60} and the expert {other!r:.60}; "
            "both must return just an action of the environment"
        )
    return not (np.abs(first - second) <= tolerance).all()
