"""Teachers of an `Agent` that is driven step by step: perfect, wrong or late.

Run: python benchmarks/live_teachers.py
"""

from collections import defaultdict

import gymnasium as gym
import numpy as np
from common import print_table
from teaching import as_domain

from blindspot_pp.domains import action_gaps, solve
from blindspot_pp.teaching import Agent


def taught(env, approves, learner, episodes, seed, *, error=0, late=(0, 0), reaction=None):
    """Each episode's return, and the teacher's rating after it. Feedback crosses episodes."""
    agent = Agent(learner, env.observation_space, env.action_space, reaction=reaction, seed=seed)
    rng, due, after, step = np.random.default_rng([seed, 1]), defaultdict(list), [], 0
    for episode in range(episodes):
        (seen, _), earned, ends = env.reset(seed=1000 * seed + episode), 0, ()
        agent.reset(seen)
        while not any(ends):
            action = agent.choose()
            sign = 1 if approves(seen, action) ^ (rng.random() < error) else -1
            due[step + rng.integers(*late, endpoint=True)].append(sign)
            seen, reward, *ends, _ = env.step(action)
            agent.observe(seen, reward, *ends)
            for sign in due.pop(step, []):
                agent.feedback(sign)
            earned, step = earned + reward, step + 1
        agent.end_episode()
        after.append([earned, agent.reliability["teacher"] if learner == "reliability" else np.nan])
    return np.transpose(after)


def cart_pole():
    """The pole's angle and speed in 6 x 6 bins. The teacher sees them exactly."""
    plain, edges = gym.make("CartPole-v1", max_episode_steps=200), np.arange(-2, 3) / 3

    def place(seen):
        return int(6 * edges.searchsorted(seen[2] / 0.21) + edges.searchsorted(seen[3] / 2))

    env = gym.wrappers.TransformObservation(plain, place, gym.spaces.Discrete(36))
    return env, lambda _, action: action == (env.unwrapped.state @ [0, 0, 1, 0.5] > 0)


def lake(name):
    env = gym.make(name, is_slippery=False)
    best = action_gaps(solve(as_domain(env.unwrapped))) == 0
    return env, lambda cell, action: best[cell, action]


def rows():
    small, large = lake("FrozenLake-v1"), lake("FrozenLake8x8-v1")
    cases = {
        "CartPole, perfect": (cart_pole(), 30, 50, {}),
        "CartPole, always wrong": (cart_pole(), 30, 20, {"error": 1}),
        "FrozenLake 8x8, 80% wrong": (large, 100, 20, {"error": 0.8}),
        "FrozenLake, prompt": (small, 100, 20, {}),
        "2 steps late": (small, 100, 20, {"late": (2, 2)}),
        "1 to 3 late": (small, 100, 20, {"late": (1, 3)}),
        "1 to 3 late, with `reaction`": (small, 100, 20, {"late": (1, 3), "reaction": (1, 3)}),
    }
    for name, (task, episodes, runs, teacher) in cases.items():
        ours, ps, q = (
            np.stack([taught(*task, learner, episodes, seed, **teacher) for seed in range(runs)], 1)
            for learner in ("reliability", "ps", "q")
        )
        means = (f"{returns.mean():.{2 * (returns.max() <= 1)}f}" for returns, _ in (ours, ps, q))
        yield [name, *means, f"{(ours[1].min(axis=1) < 0.5).sum()} of {runs}"]


if __name__ == "__main__":
    print_table(["Mean return", "RS", "PS", "Q-learning", "Ever reversed"], rows())
