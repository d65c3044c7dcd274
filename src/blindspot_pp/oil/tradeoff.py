"""What asking more often earns, measured by running a guarded agent."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import xarray as xr

from blindspot_pp.oil.collecting import Policy
from blindspot_pp.oil.features import as_row
from blindspot_pp.oil.wrapper import AskForHelp
from blindspot_pp.progress import progress


def episode_returns(env: gym.Env, policy: Policy, episodes: int = 20, seed: int = 0) -> np.ndarray:
    """The return of each episode. The same seed gives every policy the same starts."""
    if episodes < 1:
        raise ValueError(f"episodes must be at least 1, not {episodes}")
    returns = np.zeros(episodes)
    for episode in range(episodes):
        (observation, _), done = env.reset(seed=seed + episode), False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            returns[episode] += float(reward)
            done = terminated or truncated
    return returns


def reward_curve(
    env: gym.Env,
    detector: Any,
    policy: Policy,
    expert: Policy,
    *,
    cost_ratios: Sequence[float] = (2, 5, 10, 30, 100, 1000),
    episodes: int = 20,
    seed: int = 0,
) -> xr.Dataset:
    """`reward` (cost_ratio, run) and `query_rate` (cost_ratio), from `predict_proba`.

    A cost ratio is the cost of a mistake over that of a query. The curve also has the ratios
    0 and infinity, which never and always ask.
    """
    ratios = sorted({0.0, *cost_ratios, np.inf})
    names = getattr(detector, "feature_names_in_", ())

    def asking(ratio: float) -> Policy:
        if ratio in (0, np.inf):
            return lambda _: ratio > 0
        return lambda seen: detector.predict_proba(as_row(seen, names)[None])[0, 1] * ratio > 1

    rewards, query_rates = [], []
    with progress("Running guarded episodes", len(ratios)) as advance:
        for ratio in ratios:
            guarded = AskForHelp(env, asking(ratio), expert)
            rewards.append(episode_returns(guarded, policy, episodes, seed))
            query_rates.append(guarded.query_rate)
            advance()
    return xr.Dataset(
        {"reward": (("cost_ratio", "run"), rewards), "query_rate": ("cost_ratio", query_rates)},
        coords={"cost_ratio": ratios},
    )
