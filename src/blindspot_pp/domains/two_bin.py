"""Put a set number of objects in each of two bins. Nothing comes out, so no state repeats."""

import numpy as np

from blindspot_pp.domains.mdp import END, Domain
from blindspot_pp.domains.teaching_task import TeachingTask

_CAPACITY = 6
_GOAL = (2, 4)


def two_bin_task() -> TeachingTask:
    """The counts (i, j) are state 7i + j. The best return is 94."""
    side = _CAPACITY + 1
    counts = np.argwhere(np.ones((side, side)))
    states = np.arange(len(counts))
    legal = np.ones((len(counts), 3), bool)
    legal[:, :2] = counts < _CAPACITY
    successor = np.column_stack([states + side, states + 1, np.full_like(states, END)])
    reward = np.full(legal.shape, -1)
    reward[:, 2] = np.where((counts == _GOAL).all(axis=1), 100, -10)

    def draw(state: int) -> str:
        return "\n".join(
            f"bin {number}: [{'o' * count:<{_CAPACITY}}]"
            for number, count in enumerate(counts[state], 1)
        )

    successor = np.where(legal, successor, END)
    return TeachingTask(
        Domain(successor, reward, states == 0, legal=legal, features=counts, discount=1),
        aim=f"Put {_GOAL[0]} objects in bin 1 and {_GOAL[1]} in bin 2, then finish.",
        actions=("add to bin 1", "add to bin 2", "finish"),
        draw=draw,
        confusing=counts[:, 0] >= 2,
    )
