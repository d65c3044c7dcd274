"""Lets an expert take the steps that an agent should not take alone."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, SupportsFloat

import gymnasium as gym

from blindspot_pp.oil.features import as_row


class AskForHelp(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Replaces the agent's action with the expert's wherever the detector says to ask.

    `detector` is a fitted estimator whose `predict` takes rows of numbers, such as a
    `BlindSpotDetector`, or any function from an observation to "ask or not". `expert` is a function
    from an observation to an action; it may also look at what the agent cannot observe.

    Each step's `info` gains "asked", and "action" for the action that was taken. `queries` and
    `steps` count over all episodes, and `episode_queries` since the last reset.
    """

    def __init__(self, env: gym.Env, detector: Any, expert: Callable[[Any], Any]) -> None:
        # Not copied: an expert usually holds this very environment, to see its hidden state.
        gym.utils.RecordConstructorArgs.__init__(
            self, detector=detector, expert=expert, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        if not (hasattr(detector, "predict") or callable(detector)):
            raise TypeError(
                f"detector must have a predict method or be a function, not {detector!r:.60}"
            )
        if not callable(expert):
            raise TypeError(
                f"expert must be a function from an observation to an action, not {expert!r:.60}"
            )
        self.detector, self.expert = detector, expert
        self.queries = self.steps = self.episode_queries = 0
        self._observation: Any = None

    @property
    def query_rate(self) -> float:
        """The share of all steps so far on which the expert acted."""
        return self.queries / max(self.steps, 1)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.episode_queries = 0
        self._observation = deepcopy(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._observation is None:
            raise gym.error.ResetNeeded("call reset before step")
        asked = self._should_ask(self._observation)
        if asked:
            action = self.expert(self._observation)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        self.queries += asked
        self.episode_queries += asked
        # A copy, because an agent may normalise its observation in place.
        self._observation = deepcopy(observation)
        return (
            observation,
            reward,
            terminated,
            truncated,
            {**info, "asked": asked, "action": action},
        )

    def _should_ask(self, observation: Any) -> bool:
        if not hasattr(self.detector, "predict"):
            return bool(self.detector(observation))
        row = as_row(observation, getattr(self.detector, "feature_names_in_", ()))
        return bool(self.detector.predict(row[None])[0])
