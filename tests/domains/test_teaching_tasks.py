import numpy as np
import pytest

from blindspot_pp.domains import (
    END,
    action_gaps,
    cup_pushing_task,
    cup_sorting_task,
    solve,
    two_bin_task,
)


def play(task, actions):
    """The state reached and the rewards on the way."""
    state, rewards = int(task.domain.start.argmax()), []
    for action in map(task.actions.index, actions):
        assert task.domain.legal[state, action]
        rewards.append(task.domain.reward[state, action])
        state = task.domain.successor[state, action, 0]
    return state, rewards


@pytest.mark.parametrize(
    ("build", "shape", "best"),
    [
        (cup_sorting_task, (36, 9), 96),
        (cup_pushing_task, (100, 4), 83),
        (two_bin_task, (49, 3), 94),
    ],
)
def test_sizes_best_returns_and_pictures(build, shape, best):
    task = build()
    assert task.domain.legal.shape == shape
    assert solve(task.domain)[task.domain.start.argmax()].max() == best
    assert len({task.draw(state) for state in range(shape[0])}) == shape[0]


def test_cup_sorting_rules():
    task = cup_sorting_task()
    red, blue = "put a red cup in the red box", "put a blue cup in the blue box"
    wrong, undo = "put a red cup in the blue box", "take a red cup out of the blue box"
    assert play(task, [wrong, undo, red, blue, red, blue, "restart"]) == (END, [-1] * 6 + [100])
    assert play(task, [red, "restart"]) == (END, [-1, -10])

    state, _ = play(task, [red, wrong])
    assert task.draw(state) == "red box:  red\nblue box: red\ntable:    blue blue"
    assert not task.domain.legal[state, task.actions.index(red)]
    assert set(np.array(task.actions)[task.approved[state]]) == {blue, undo}


def test_the_sorting_teacher_approves_exactly_the_optimal_actions():
    task = cup_sorting_task()
    np.testing.assert_array_equal(task.approved, action_gaps(solve(task.domain)) == 0)


def test_cup_pushing_rules():
    task = cup_pushing_task()
    up, right = "push up", "push right"
    assert play(task, [up, up, right, right, right]) == (32, [-1, -1, -1, -10, -1])
    assert play(task, [up] * 9 + [right] * 9) == (END, [-1] * 17 + [100])
    assert task.domain.legal[0].tolist() == [True, False, False, True]


def test_two_bin_rules():
    task = two_bin_task()
    one, two, finish = task.actions
    assert play(task, [one] * 2 + [two] * 4 + [finish]) == (END, [-1] * 6 + [100])
    assert play(task, [one] * 4 + [two] * 2 + [finish]) == (END, [-1] * 6 + [-10])
    assert task.domain.legal[play(task, [one] * 6)[0]].tolist() == [False, True, True]
