"""Push a cup across a grid to the far corner, around five hazards."""

import numpy as np

from blindspot_pp.domains.mdp import END, Domain
from blindspot_pp.domains.teaching_task import TeachingTask

_SIZE = 10
_HAZARDS = ((2, 2), (3, 6), (5, 4), (7, 2), (7, 7))
_MOVES = {"push up": (0, 1), "push down": (0, -1), "push left": (-1, 0), "push right": (1, 0)}


def cup_pushing_task(max_steps: int = 50) -> TeachingTask:
    """Cell (x, y) is state 10x + y. The best return is 83."""
    cells = np.argwhere(np.ones((_SIZE, _SIZE)))
    goal = len(cells) - 1
    hazards = [_SIZE * x + y for x, y in _HAZARDS]
    targets = cells[:, None] + list(_MOVES.values())
    legal = ((targets >= 0) & (targets < _SIZE)).all(axis=2)
    entered = np.where(legal, targets @ (_SIZE, 1), 0)
    reward = np.select([entered == goal, np.isin(entered, hazards)], [100, -10], -1)
    successor = np.where(entered == goal, END, entered)

    def draw(state: int) -> str:
        marks = np.full(len(cells), ".")
        marks[hazards], marks[goal], marks[state] = "x", "G", "U"
        return "\n".join(" ".join(row) for row in marks.reshape(_SIZE, _SIZE).T[::-1])

    start = ~cells.any(axis=1)
    return TeachingTask(
        Domain(
            successor, reward, start, legal=legal, features=cells, discount=1, max_steps=max_steps
        ),
        aim="Push the cup (U) to the goal (G) in few moves, and keep off the hazards (x).",
        actions=tuple(_MOVES),
        draw=draw,
        confusing=cells[:, 0] >= _SIZE // 2,
        windows=((0, 20),),
    )
