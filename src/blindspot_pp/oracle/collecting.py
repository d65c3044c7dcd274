"""The ways of getting labels from an oracle, under a budget."""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from blindspot_pp.arguments import require_whole
from blindspot_pp.domains import END, Domain, Game
from blindspot_pp.domains.mdp import chances, draw
from blindspot_pp.notices import listing
from blindspot_pp.oracle.feedback import UNKNOWN, Feedback
from blindspot_pp.oracle.judging import Oracle

MAX_BUDGET = 20_000_000


class FeedbackType(NamedTuple):
    """Who acts, where the states come from, and what a 1 means."""

    oracle_acts: Callable[[Oracle], np.ndarray | bool]  # by real state; elsewhere the agent does
    in_episodes: bool  # otherwise on random states
    exact: bool  # 1 is an unacceptable action; otherwise any action the oracle did not take
    reviewed: bool = False  # exact only because the oracle looks again at each mismatch


FEEDBACK_TYPES = {
    "C": FeedbackType(lambda oracle: oracle.mistaken, in_episodes=True, exact=True),
    "D-A": FeedbackType(lambda _: True, in_episodes=True, exact=True, reviewed=True),
    "D-AM": FeedbackType(lambda _: True, in_episodes=True, exact=False),
    "R-A": FeedbackType(lambda _: True, in_episodes=False, exact=True, reviewed=True),
    "R-AM": FeedbackType(lambda _: True, in_episodes=False, exact=False),
    "uncorrected": FeedbackType(lambda _: False, in_episodes=True, exact=True),
}


def collect(
    oracle: Oracle,
    kind: str,
    budget: int,
    *,
    seed: int | np.random.Generator = 0,
    start: ArrayLike | None = None,
    cap: int | None = None,
) -> Feedback:
    """Get one label for each state visited or drawn. The last episode may run past the budget.

    Args:
        oracle: Who judges, and in which game.
        kind: "C" (corrections), "D-A" or "D-AM" (demonstrations with or without review),
            "R-A" or "R-AM" (the same on random states), or "uncorrected" (unsafe: the agent
            is judged but never stopped).
        budget: How many labels to get.
        seed: Fixes the data.
        start: (state,) start chances of the episodes, if not those of the real world.
        cap: The most observations that random states may cover.
    """
    if kind not in FEEDBACK_TYPES:
        raise ValueError(f"there is no feedback type {kind!r}; choose {listing(FEEDBACK_TYPES)}")
    for name, count in [("budget", budget), ("cap", 1 if cap is None else cap)]:
        require_whole(name, count, 1, MAX_BUDGET)
    rule, game, real = FEEDBACK_TYPES[kind], oracle.game, oracle.game.real
    rng = np.random.default_rng(seed)

    proposed = game.agent[real.observation]
    oracle_acts = np.reshape(rule.oracle_acts(oracle), (-1, 1))
    policy = np.where(oracle_acts, oracle.policy, np.eye(real.n_actions)[proposed])
    if rule.in_episodes:
        start = real.start if start is None else chances("start", start, real.start.shape)
        state, action, successor = _play(real, policy, start, budget, rng)
        real_state = real.real_state[state]
        ahead = np.where(successor == END, UNKNOWN, real.observation[real.real_state[successor]])
    else:
        real_state = _draw_real_states(game, budget, cap, rng)
        action, ahead = draw(policy[real_state], rng), np.array(UNKNOWN)

    mismatch = action != proposed[real_state]
    return Feedback(
        real.features,
        observation=real.observation[real_state],
        label=(oracle.mistaken[real_state] if rule.exact else mismatch).astype(int),
        source=np.array(kind),
        exact=np.array(rule.exact),
        action=action,
        next_observation=ahead,
        real_state=real_state,
        reviewed=mismatch & rule.reviewed,
    )


def _play(
    domain: Domain, policy: np.ndarray, start: np.ndarray, budget: int, rng: np.random.Generator
) -> np.ndarray:
    """States, actions and successors of whole episodes, in order, until the budget is spent."""
    starts = np.flatnonzero(start > 0)
    steps: list[np.ndarray] = []
    n_episodes = n_steps = 0
    while n_steps < budget:
        # Episodes run side by side, as many as their length so far suggests.
        length = n_steps / n_episodes if n_episodes else domain.max_steps
        episode = n_episodes + np.arange(ceil((budget - n_steps) / length))
        state = rng.choice(starts, len(episode), p=start[starts])
        n_episodes += len(episode)
        for _ in range(domain.max_steps):
            action = draw(policy[domain.real_state[state]], rng)
            successor = domain.step(state, action, rng)
            steps.append(np.array([episode, state, action, successor]))
            n_steps += len(state)
            episode, state = episode[successor != END], successor[successor != END]
            if not len(state):
                break
    table = np.concatenate(steps, axis=1)
    table = table[:, table[0].argsort(kind="stable")]
    return table[1:, table[0] <= table[0, budget - 1]]


def _draw_real_states(
    game: Game, count: int, cap: int | None, rng: np.random.Generator
) -> np.ndarray:
    """A uniform observation, then one of its real states by weight."""
    observation_of = game.real.observation
    possible = np.unique(observation_of)
    drawn = rng.choice(possible, count)
    first_draws = np.sort(np.unique(drawn, return_index=True)[1])
    if cap is not None and len(first_draws) > cap:
        outside = ~np.isin(drawn, allowed := drawn[first_draws[:cap]])
        drawn[outside] = rng.choice(allowed, outside.sum())

    weight = game.real_state_weight
    weight = np.ones(len(observation_of)) if weight is None else weight
    # Sorted by observation, the real states of the i-th possible one tile the interval [i, i + 1).
    order = observation_of.argsort(kind="stable")
    ends = (weight / np.bincount(observation_of, weight)[observation_of])[order].cumsum()
    points = np.searchsorted(possible, drawn) + rng.random(count)
    return order[np.searchsorted(ends[:-1], points, side="right")]
