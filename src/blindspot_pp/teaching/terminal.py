"""A person teaches a learner in the terminal. The dialogue is on stderr."""

import sys

import numpy as np
import xarray as xr
from gymnasium.spaces import Discrete

from blindspot_pp.arguments import require_whole
from blindspot_pp.domains import END, TeachingTask
from blindspot_pp.teaching.agent import Agent
from blindspot_pp.teaching.learner import Pupil, QLearning
from blindspot_pp.teaching.reliability import ReliabilityShaping
from blindspot_pp.teaching.simulation import outcome

_SIGNS = {"y": 1, "yes": 1, "+": 1, "n": -1, "no": -1, "-": -1, "": 0}
_AWAY, _QUIT = ("a", "away"), ("q", "quit")
_KEYS = "y = good, n = bad, Enter = no opinion, a = away until the next episode, q = quit"


def teach_in_terminal(
    task: TeachingTask, learner: QLearning, episodes: int, seed: int
) -> xr.Dataset:
    """One run, in the form that `simulate` gives. Only finished episodes have a return."""
    require_whole("episodes", episodes, 1)
    require_whole("seed", seed, 0, 2**64 - 1)
    if not isinstance(learner, Pupil):
        raise ValueError("plain Q-learning takes no feedback; choose another learner to teach")
    domain = task.domain
    spaces = Discrete(domain.n_states), Discrete(domain.n_actions)
    agent = Agent(learner, *spaces, reaction=(0, 0), seed=seed)  # the lesson waits for each answer
    rng = np.random.default_rng([seed, 1])
    returns: list[float] = []
    attended = steps = 0

    def result() -> xr.Dataset:
        agent.end_episode()
        estimates = isinstance(learner, ReliabilityShaping)
        reliability = [list(agent.reliability.values())] if estimates else None
        return outcome([returns], [attended], [steps], reliability)

    _say(f"{task.aim}\nJudge the learner's actions: {_KEYS}.")
    for episode in range(1, episodes + 1):
        state = rng.choice(domain.n_states, p=domain.start)
        agent.reset(state, {"action_mask": domain.legal[state]})
        earned, present = 0.0, True
        for _ in range(domain.max_steps):
            watching = present and agent.wants_attention
            action = agent.choose(watching)
            if watching:
                answer = _ask(f"\n{task.draw(state)}\nThe learner will {task.actions[action]}.")
                if answer in _QUIT:
                    _say()
                    return result()
                agent.feedback(_SIGNS.get(answer, 0))
                attended, present = attended + 1, answer not in _AWAY
            reward = float(domain.reward[state, action])
            state = int(domain.step(np.array(state), np.array(action), rng))
            agent.observe(state, reward, state == END, info={"action_mask": domain.legal[state]})
            earned, steps = earned + reward, steps + 1
            if state == END:
                break
        returns.append(earned)
        _say(f"Episode {episode} returned {earned:g}.")
    return result()


def _say(text: str = "", end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def _ask(question: str) -> str:
    _say(question, end=" ")
    while True:
        _say("Good? [y/n]", end=" ")
        answer = (sys.stdin.readline() or "quit").strip().lower()  # the end of input quits
        if answer in (*_SIGNS, *_AWAY, *_QUIT):
            return answer
        _say(f"Please answer {_KEYS}.")
