import gymnasium as gym
import numpy as np
import pytest

from blindspot_pp.oil import collect_corrections, collect_demonstrations


class Corridor(gym.Env):
    """Each action is a stride of 1 to 3 cells. The observation is one array, reused."""

    observation_space = gym.spaces.Box(0, 9, (1,))
    action_space = gym.spaces.Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = np.zeros(1, dtype=np.float32)
        return self.cell, {}

    def step(self, action):
        self.cell += action
        return self.cell, 0.0, self.cell[0] >= 6, False, {}


def agent(cell):
    return 1


def expert(cell):
    return 2 if cell[0] in (0, 2) else 1


def only_cell_two_is_dangerous(cell, action):
    return cell[0] != 2 or action == 2


@pytest.mark.parametrize(
    ("collect", "acceptable", "cells", "labels", "exact"),
    [
        (collect_corrections, None, [0, 2, 4, 5, 0, 2], [1, 1, 0, 0, 1, 1], True),
        (
            collect_corrections,
            only_cell_two_is_dangerous,
            [0, 1, 2, 4, 5, 0],
            [0, 0, 1, 0, 0, 0],
            True,
        ),
        (collect_demonstrations, None, [0, 2, 4, 5, 0, 2], [1, 1, 0, 0, 1, 1], False),
        (
            collect_demonstrations,
            only_cell_two_is_dangerous,
            [0, 2, 4, 5, 0, 2],
            [0, 1, 0, 0, 0, 1],
            True,
        ),
    ],
)
def test_who_acts_and_what_is_labelled(collect, acceptable, cells, labels, exact):
    log = collect(Corridor(), agent, expert, 6, acceptable=acceptable)
    assert log.observations.tolist() == [[cell] for cell in cells]
    assert log.feedback.tolist() == labels
    assert log.exact.tolist() == [exact] * 6


@pytest.mark.parametrize(("tolerance", "label"), [(0.1, 0), (0.01, 1)])
def test_continuous_actions_match_within_a_tolerance(tolerance, label):
    env = gym.make("Pendulum-v1")
    log = collect_demonstrations(env, lambda _: [0.0], lambda _: [0.05], 5, tolerance=tolerance)
    assert log.feedback.tolist() == [label] * 5


def test_a_seed_fixes_the_log_and_episodes_still_differ():
    def hands(seed):
        env = gym.make("Blackjack-v1")
        return collect_corrections(env, lambda _: 0, lambda _: 0, 20, seed=seed).observations

    assert hands(1).shape == (20, 3)
    assert len(np.unique(hands(1), axis=0)) > 10
    np.testing.assert_array_equal(hands(1), hands(1))
    assert (hands(1) != hands(2)).any()


def test_misuse_is_named():
    with pytest.raises(ValueError, match="n_labels is 0; give a whole number"):
        collect_corrections(Corridor(), agent, expert, 0)
    with pytest.raises(ValueError, match="must return just an action"):
        collect_corrections(Corridor(), lambda _: (1, None), expert, 5)
    words = gym.wrappers.TransformObservation(Corridor(), lambda _: "north", None)
    with pytest.raises(TypeError, match="'north' is not made of numbers"):
        collect_corrections(words, agent, expert, 5)
