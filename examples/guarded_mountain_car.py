"""From feedback to a guarded run, on Gymnasium's MountainCarContinuous.

In half of the episodes rocks fall on the upper left slope. The agent learnt to drive where there
were none, and cannot observe them: it sees only its position and velocity. An expert, who can,
corrects it for 4,000 steps. From then on the agent asks for help only where it may be blind.
"""

import gymnasium as gym
import numpy as np
import pandas as pd

from blindspot_pp import AskForHelp, BlindSpotDetector, collect_corrections
from blindspot_pp.oil import episode_returns

ROCKS_BELOW = -0.95
PENALTY_PER_STEP = 10.0


class Rockfall(gym.Wrapper):
    """Adds the hazard. Whether rocks are falling is not part of the observation."""

    def reset(self, *, seed=None, options=None):
        start = self.env.reset(seed=seed, options=options)
        self.falling = self.np_random.random() < 0.5
        return start

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        hit = self.falling and observation[0] < ROCKS_BELOW
        return observation, reward - PENALTY_PER_STEP * hit, *rest


def agent(observation):
    """Push the way the car is moving, which swings it ever higher."""
    return np.array([1.0 if observation[1] >= 0 else -1.0], dtype=np.float32)


def make_task():
    """The environment, and an expert who brakes in time when rocks are falling."""
    env = Rockfall(gym.make("MountainCarContinuous-v0"))

    def energy(position, velocity):
        # Gravity plus a full push to the right: braking keeps this constant.
        return velocity**2 / 2 + 0.0025 / 3 * np.sin(3 * position) - 0.0015 * position

    def expert(observation):
        too_fast = energy(*observation) > energy(ROCKS_BELOW + 0.1, 0.0)
        if env.falling and observation[0] < -0.3 and too_fast:
            return np.array([1.0], dtype=np.float32)
        return agent(observation)

    return env, expert


def learn(seed=0, n_labels=4_000):
    env, expert = make_task()
    log = collect_corrections(env, agent, expert, n_labels, seed=seed)
    observations = pd.DataFrame(log.observations, columns=["position", "velocity"])
    return BlindSpotDetector(constrained=True).fit(
        observations, log.feedback, episodes=log.episodes
    )


def drive(detector, seed=1_000, episodes=50):
    """The mean return and the query rate, on episodes that gave no feedback."""
    env, expert = make_task()
    guarded = AskForHelp(env, detector, expert)
    return episode_returns(guarded, agent, episodes, seed).mean(), guarded.query_rate


def main():
    detector = learn()
    print("Blind spots:", *detector.rules(), sep="\n  ")
    runs = {
        "never ask": drive(lambda _: False),
        "guarded": drive(detector),
        "always ask": drive(lambda _: True),
    }
    for name, (reward, query_rate) in runs.items():
        print(f"{name:<10}  return {reward:6.1f}  asks on {query_rate:4.0%} of steps")
    never, guarded, always = (reward for reward, _ in runs.values())
    print(f"The detector recovers {(guarded - never) / (always - never):.0%} of the gap.")


if __name__ == "__main__":
    main()
