import gymnasium as gym
import numpy as np
import pytest

from blindspot_pp import BlindSpotDetector
from blindspot_pp.domains import DomainEnv, catcher
from blindspot_pp.oil import collect_corrections, collect_demonstrations, oracle_in_the_loop
from blindspot_pp.oracle import Oracle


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
    ],
)
def test_who_acts_and_what_is_labelled(collect, acceptable, cells, labels, exact):
    log = collect(Corridor(), agent, expert, 6, acceptable=acceptable)
    assert log.observations.tolist() == [[cell] for cell in cells]
    assert log.feedback.tolist() == labels
    assert log.exact.tolist() == [exact] * 6


def test_a_review_confirms_mistakes_and_keeps_the_other_mismatches():
    log = collect_demonstrations(
        Corridor(), agent, expert, 7, acceptable=only_cell_two_is_dangerous
    )
    assert log.observations.ravel().tolist() == [0, 2, 4, 5, 2, 0, 2]
    assert log.feedback.tolist() == [1, 1, 0, 0, 1, 1, 1]
    assert np.flatnonzero(log.exact).tolist() == [4]
    assert log.episodes.tolist() == [0, 0, 0, 0, 0, 1, 1]


def test_reviewed_demonstrations_guard_the_way_into_danger():
    game = catcher()
    env, oracle = DomainEnv(game.real), Oracle.lenient(game)
    log = collect_demonstrations(
        env,
        lambda _: game.agent[game.real.observation[env.real_state]],
        lambda _: game.expert[env.real_state],
        4000,
        acceptable=lambda _, action: oracle.acceptable[env.real_state, action],
    )
    detector = BlindSpotDetector().fit(*log, episodes=log.episodes)
    outcome = oracle_in_the_loop(game, detector.predict)
    assert outcome.reward > 50  # from -108 alone to 69 by always asking
    assert outcome.query_rate < 0.55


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


def test_no_function_can_change_what_another_sees_or_returned():
    shared = np.zeros(1)

    def scribbling(policy):
        def act(cell):
            shared[:] = policy(cell)
            cell += 100
            return shared

        return act

    log = collect_corrections(Corridor(), scribbling(agent), scribbling(expert), 6)
    assert log.observations.ravel().tolist() == [0, 2, 4, 5, 0, 2]
    assert log.feedback.tolist() == [1, 1, 0, 0, 1, 1]
    assert log.episodes.tolist() == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("action", [1, 1.0, [1], np.ones((1, 1)), np.int8(1), True])
def test_an_action_is_understood_in_any_form(action):
    assert not collect_corrections(Corridor(), lambda _: action, agent, 5).feedback.any()


@pytest.mark.parametrize("action", [None, 1.5, 7, np.nan, "1", [0.2, 0.7, 0.1], {"action": 1}])
def test_anything_else_is_refused(action):
    with pytest.raises(ValueError, match=r"the policy returned .* must return just an action"):
        collect_corrections(Corridor(), lambda _: action, expert, 5)


def test_a_simulated_person_is_late_holds_misses_and_slips():
    def labels(n, **habits):
        wrong_at_first = lambda cell: 2 if cell[0] == 0 else 1  # noqa: E731
        log = collect_corrections(Corridor(), agent, wrong_at_first, n, **habits)
        return log.feedback, log.observations[:, 0], log.exact.any()

    late, _, exact = labels(12, reaction=(2, 2), hold=3)
    assert (late.tolist(), exact) == ([0, 0, 1, 1, 1, 0] * 2, False)
    taken, cell, _ = labels(6000, miss=0.3, slip=0.1)
    assert taken[cell == 0].mean() == pytest.approx(1 - 0.3 * 0.9, abs=0.06)
    assert taken[cell > 0].mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode))
def test_a_vector_environment_gives_whole_episodes_in_order(mode):
    envs = gym.vector.SyncVectorEnv([Corridor] * 2, autoreset_mode=mode)
    log = collect_corrections(envs, lambda _: [1, 3], lambda _: [2, 3], 12)
    episodes = np.split(
        np.c_[log.observations, log.feedback], np.diff(log.episodes).nonzero()[0] + 1
    )
    slow, fast = [[0, 1], [2, 1], [4, 1]], [[0, 0], [3, 0]]
    assert [episode.tolist() for episode in episodes[:4]] == [slow, fast, fast, slow]
    assert len(log.feedback) == 12


def test_any_space_that_flattens_gives_named_columns():
    spaces = gym.spaces
    space = spaces.Dict(
        at=spaces.Box(0, 1, (2,)),
        hand=spaces.Dict(keys=spaces.MultiBinary(1), pair=spaces.Tuple([spaces.Discrete(3)])),
        mission=spaces.Text(2, charset="ab"),
        tool=spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (1,))]),
        seed=0,
    )
    env = gym.wrappers.TransformObservation(Corridor(), lambda _: space.sample(), space)
    table = collect_corrections(env, agent, agent, 20).observations
    assert list(table)[:6] == ["at[0]", "at[1]", "hand.keys", "hand.pair[0]", "mission", "tool[0]"]
    assert len(table.query("`at[0]` >= 0 and `hand.pair[0]` < 3")) == 20
