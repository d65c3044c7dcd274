import runpy
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from sklearn.tree import DecisionTreeClassifier

from blindspot_pp.classifier import BlindSpotDetector
from blindspot_pp.oil import AskForHelp

LEFT, DOWN, RIGHT = 0, 1, 2


def lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


@pytest.mark.parametrize(
    "detector",
    [
        lambda cell: cell == 1,
        DecisionTreeClassifier().fit([[0], [1], [2]], [0, 1, 0]),
        BlindSpotDetector(constrained=True).fit([[0], [1], [2]] * 20, [0, 1, 0] * 20),
    ],
)
def test_the_expert_acts_only_where_the_detector_asks(detector):
    env = AskForHelp(lake(), detector, expert=lambda cell: RIGHT)
    for episode in (1, 2):
        env.reset(seed=0)
        steps = [env.step(action) for action in (RIGHT, DOWN, LEFT)]
        seen = [(cell, info["asked"], info["action"]) for cell, *_, info in steps]
        assert seen == [(1, False, RIGHT), (2, True, RIGHT), (1, False, LEFT)]
        assert (env.queries, env.steps, env.episode_queries) == (episode, 3 * episode, 1)
    assert env.query_rate == pytest.approx(1 / 3)


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_it_passes_the_environment_checker_and_is_rebuilt_from_its_spec():
    env = AskForHelp(gym.make("CartPole-v1"), lambda seen: seen[2] > 0, lambda seen: 1)
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert isinstance(gym.make(env.spec), AskForHelp)


def test_an_agent_that_edits_its_observation_does_not_fool_the_detector():
    env = AskForHelp(gym.make("CartPole-v1"), lambda seen: abs(seen).max() < 1, lambda seen: 1)
    observation, _ = env.reset(seed=0)
    observation += 100
    assert env.step(0)[-1]["asked"]


def test_named_observations_follow_the_fitted_columns():
    named = gym.wrappers.TransformObservation(
        lake(), lambda cell: {"column": cell % 4, "row": cell // 4}, None
    )
    table = pd.DataFrame({"row": [0, 0, 1] * 20, "column": [0, 1, 0] * 20})
    env = AskForHelp(
        named, BlindSpotDetector(constrained=True).fit(table, [0, 1, 0] * 20), lambda _: 0
    )
    env.reset(seed=0)
    assert [env.step(RIGHT)[-1]["asked"] for _ in range(2)] == [False, True]


def test_misuse_is_named():
    with pytest.raises(TypeError, match="detector must have a predict method"):
        AskForHelp(lake(), 0.5, lambda _: 0)
    with pytest.raises(TypeError, match="expert must be a function"):
        AskForHelp(lake(), lambda _: True, 3)
    with pytest.raises(gym.error.ResetNeeded):
        AskForHelp(lake(), lambda _: True, lambda _: 0).step(0)


def test_the_example_recovers_most_of_the_gap_with_few_queries(capsys):
    runpy.run_path(
        str(Path(__file__).parents[2] / "examples/guarded_mountain_car.py"), None, "__main__"
    )
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[-4:-1]]
    never, guarded, always = (float(words[words.index("return") + 1]) for words in lines)
    assert always - never > 20
    assert (guarded - never) / (always - never) >= 0.8
    assert int(lines[1][-3].rstrip("%")) <= 30
