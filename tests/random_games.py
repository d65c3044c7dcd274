"""Small random games, for property tests."""

import numpy as np
from hypothesis import strategies as st

from blindspot_pp.domains import Domain, Game


def random_game(seed, n_states=12, n_real_states=8, n_observations=4, n_actions=3, max_steps=7):
    """Random moves, loops, illegal actions, tied values and both kinds of aliasing."""
    rng = np.random.default_rng(seed)
    pairs = (n_states, n_actions)
    legal = rng.random(pairs) < 0.95
    legal[:, rng.integers(n_actions)] = True
    real = Domain(
        rng.integers(-1, n_states, (*pairs, 2)),
        rng.normal(size=pairs),
        rng.dirichlet(np.ones(n_states)),
        probability=rng.dirichlet(np.ones(2), pairs),
        legal=legal,
        real_state=rng.integers(n_real_states, size=n_states),
        observation=rng.integers(n_observations, size=n_real_states),
        features=rng.normal(size=(n_observations, 2)),
        max_steps=max_steps,
    )
    real_q = rng.integers(5, size=(n_real_states, n_actions))
    return Game(real, real_q, rng.normal(size=(n_observations, n_actions)))


seeds = st.integers(0, 2**32 - 1)
games = st.builds(random_game, seeds)
