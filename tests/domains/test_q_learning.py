import jax.numpy as jnp
import numpy as np
import pytest

from blindspot_pp.domains import END, Domain, EpsilonGreedy, learn_q, solve
from blindspot_pp.domains.q_learning import pick

# A safe way on, or a gamble that ends the episode 3 times in 4.
GAMBLE = Domain(
    successor=[[[1, 1], [END, 2]], [[2, 2], [0, 0]], [[END, END], [END, END]]],
    probability=[[[1, 0], [0.75, 0.25]], [[1, 0], [1, 0]], [[1, 0], [1, 0]]],
    reward=[[-1, 2], [0, 50], [8, 1]],
    legal=[[True, True], [True, False], [True, True]],
    start=[0.7, 0.3, 0],
)


@pytest.fixture(scope="module")
def explored():
    return learn_q(GAMBLE, 400, EpsilonGreedy(1.0), step_size=0.1, runs=250)


def test_q_values_approach_the_exact_ones(explored):
    exact = np.where(GAMBLE.legal, solve(GAMBLE), 0)
    np.testing.assert_allclose(explored.q.mean(axis=0), exact, atol=0.15)


def test_returns_average_to_the_value_of_random_play(explored):
    last = (8 + 1) / 2
    first = 0.5 * (-1 + last) + 0.5 * (2 + 0.25 * last)
    assert explored.returns.mean() == pytest.approx(0.7 * first + 0.3 * last, abs=0.05)


def test_a_run_depends_on_the_seed_but_not_on_the_other_runs(explored):
    more = learn_q(GAMBLE, 400, EpsilonGreedy(1.0), step_size=0.1, runs=399)
    other = learn_q(GAMBLE, 400, EpsilonGreedy(1.0), step_size=0.1, runs=250, seed=1)
    assert len(np.unique(more.returns, axis=0)) == 399
    np.testing.assert_array_equal(more.returns[:250], explored.returns)
    assert (other.returns != explored.returns).any()


def test_a_cut_off_step_still_looks_ahead_and_states_share_their_observation():
    ring = Domain([[1], [0]], [[1], [1]], [1, 0], observation=[0, 0], discount=0.5, max_steps=3)
    training = learn_q(ring, 2, step_size=1)
    assert training.returns.tolist() == [[3, 3]]
    assert training.q.tolist() == [[[sum(0.5**step for step in range(6))]]]


@pytest.mark.parametrize(("draw", "index"), [(0.0, 1), (0.49, 1), (0.51, 3), (1 - 2**-23, 3)])
def test_pick_never_selects_a_zero_chance(draw, index):
    assert pick(jnp.array([0, 0.5, 0, 0.5, 0]), jnp.float32(draw)) == index


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runs": 0}, "runs is 0"),
        ({"runs": 2.5}, "runs is 2.5"),
        ({"runs": 10**9}, "too many"),
        ({"seed": -1}, "seed is -1"),
        ({"step_size": float("nan")}, "step_size is nan"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        learn_q(GAMBLE, 10, **options)
