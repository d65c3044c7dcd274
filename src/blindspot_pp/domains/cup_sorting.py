"""Sort two red and two blue cups into the boxes of their colours."""

from itertools import product

import numpy as np

from blindspot_pp.domains.mdp import END, Domain
from blindspot_pp.domains.teaching_task import TeachingTask

_COLOURS = ("red", "blue")
_CUPS = 2  # of each colour


def cup_sorting_task() -> TeachingTask:
    """36 states and 9 actions. Only a restart ends an episode, and the best return is 96."""
    placements = [p for p in product(range(_CUPS + 1), repeat=2) if sum(p) <= _CUPS]
    counts = np.array(list(product(placements, repeat=2)))  # (state, colour, box)
    number = {cups.tobytes(): state for state, cups in enumerate(counts)}
    moves = list(product((1, -1), range(2), range(2)))  # place or remove, colour, box

    successor = np.full((len(counts), len(moves) + 1), END)
    for (state, cups), (action, (change, colour, box)) in product(
        enumerate(counts), enumerate(moves)
    ):
        after = cups.copy()
        after[colour, box] += change
        successor[state, action] = number.get(after.tobytes(), END)
    legal = successor != END
    legal[:, -1] = True

    done = (counts == _CUPS * np.eye(2)).all(axis=(1, 2))
    reward = np.full(successor.shape, -1)
    reward[:, -1] = np.where(done, 100, -10)
    helps = [(change == 1) == (colour == box) for change, colour, box in moves]
    approved = np.column_stack([legal[:, :-1] & helps, done])

    def draw(state: int) -> str:
        places = {f"{name} box": counts[state, :, box] for box, name in enumerate(_COLOURS)}
        places["table"] = _CUPS - counts[state].sum(axis=1)
        return "\n".join(
            f"{place + ':':<10}{' '.join(np.repeat(_COLOURS, cups)) or '-'}"
            for place, cups in places.items()
        )

    names = {1: "put a {} cup in the {} box", -1: "take a {} cup out of the {} box"}
    actions = [names[change].format(_COLOURS[cup], _COLOURS[box]) for change, cup, box in moves]
    start = ~counts.any(axis=(1, 2))
    features = counts.reshape(-1, 4)
    return TeachingTask(
        Domain(successor, reward, start, legal=legal, features=features, discount=1),
        aim="Put every cup in the box of its colour, then restart.",
        actions=(*actions, "restart"),
        draw=draw,
        confusing=counts[:, 0, 0] == _CUPS,
        approved=approved,
        gap=2,
    )
