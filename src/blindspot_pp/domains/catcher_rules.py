"""Catcher: move a paddle under falling fruit. In the real world some fruit is bad."""

from functools import cache

import numpy as np

from blindspot_pp.domains.game import Game
from blindspot_pp.domains.mdp import END, Domain

WIDTH, HEIGHT = 10, 9
MOVES = np.array([-1, 1, 0])  # left, right, stay
BAD_CHANCE = np.repeat([0.0, 0.5], WIDTH // 2)  # by fruit column
CAUGHT_BAD_FRUIT = -100
FEATURES = np.argwhere(np.ones((WIDTH, WIDTH, HEIGHT)))


@cache
def catcher() -> Game:
    """The game, solved exactly. The agent sees where paddle and fruit are, not the fruit's type."""
    real, good, chance = _world(BAD_CHANCE)
    fruit_x = real.features[real.observation, 1]

    def hold_out_two_columns(rng: np.random.Generator) -> np.ndarray:
        held_out = rng.integers(WIDTH // 2, size=2) + np.array([0, WIDTH // 2])
        start = real.start * ~np.isin(fruit_x, held_out)
        return start / start.sum()

    return Game.solved(
        real,
        simulator=_world(np.zeros(WIDTH))[0],
        leniency=0.95,
        real_state_weight=chance,
        random_cap=430,  # about as many observations as 4,000 labels from episodes cover
        feedback_start=hold_out_two_columns,
        feature_names=("paddle_x", "fruit_x", "fruit_y"),
        hidden=("good", good),
    )


def _world(bad_chance: np.ndarray) -> tuple[Domain, np.ndarray, np.ndarray]:
    """The domain, and for each state the fruit's type and the chance of that type."""
    type_chance = np.stack([bad_chance, 1 - bad_chance], axis=1)
    exists = np.broadcast_to(type_chance > 0, (HEIGHT, WIDTH, WIDTH, 2))
    y, paddle, fruit, good = np.nonzero(exists)
    number = np.full((HEIGHT + 1, WIDTH, WIDTH, 2), END)
    number[y, paddle, fruit, good] = np.arange(len(y))

    moved = np.clip(paddle + MOVES[:, None], 0, WIDTH - 1)
    distance = abs(moved - fruit)
    reward = np.where(good, WIDTH - 1 - distance, np.where(distance, distance, CAUGHT_BAD_FRUIT))
    chance = type_chance[fruit, good]
    domain = Domain(
        number[y + 1, moved, fruit, good].T,
        reward.T,
        start=(y == 0) * chance / WIDTH**2,
        observation=np.ravel_multi_index((paddle, fruit, y), (WIDTH, WIDTH, HEIGHT)),
        features=FEATURES,
        max_steps=HEIGHT,
    )
    return domain, good, chance
