from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from blindspot_pp.classifier import BlindSpotDetector
from blindspot_pp.loading import load


@pytest.mark.filterwarnings("ignore:the unacceptable labels show no pattern")
@pytest.mark.parametrize(
    "settings",
    [{"query_budget": 0.3}, {"classifier": LogisticRegression(), "label_rate": 0.5}],
)
def test_a_loaded_detector_answers_as_the_saved_one(planted, tmp_path, settings):
    points, labels = planted.continuous(500, rate=0.5)
    table = pd.DataFrame(np.vstack([points, 2 * planted.grid]), columns=["x", "y"])
    saved = BlindSpotDetector(**settings).fit(table[:500], labels, exact=np.arange(500) < 300)
    saved.save(tmp_path / "guard")
    loaded = load(tmp_path / "guard")
    np.testing.assert_array_equal(loaded.predict_proba(table), saved.predict_proba(table))
    np.testing.assert_array_equal(loaded.suggest(table), saved.suggest(table))
    for ask in (repr, BlindSpotDetector.rules, lambda d: (d.threshold_, d.scale_, d.label_rates_)):
        assert ask(loaded) == ask(saved)
    assert loaded.feature_names_in_.tolist() == ["x", "y"]


def test_a_classifier_that_cannot_be_checked_loads_only_on_trust(planted, tmp_path):
    saved = BlindSpotDetector(
        classifier=DecisionTreeClassifier(max_depth=4), random_state=np.random.RandomState(0)
    )
    saved.fit(*planted.discrete(500, rate=0.8)).save(tmp_path / "guard")
    with pytest.raises(ValueError, match=r"trusted=\['sklearn.tree._tree.Tree'\]"):
        load(tmp_path / "guard")
    loaded = BlindSpotDetector.load(tmp_path / "guard", trusted=["sklearn.tree._tree.Tree"])
    np.testing.assert_array_equal(*(d.predict_proba(planted.grid) for d in (loaded, saved)))


def test_an_unfitted_detector_writes_nothing(tmp_path):
    with pytest.raises(NotFittedError):
        BlindSpotDetector().save(tmp_path / "guard")
    assert not list(tmp_path.iterdir())


def test_a_file_of_the_first_format_opens_whole():
    """The expected values are those of the release that wrote the file."""
    guard = load(Path(__file__).with_name("version_1.bspp"))
    rows = [[0, 0], [2, 0], [3, 30], [1.6, 20], [2.5, 6], [9, 99]]
    table = pd.DataFrame(rows, columns=["lane", "speed"])
    assert repr(guard) == "BlindSpotDetector(mistake_cost=4, query_budget=0.5, random_state=3)"
    assert guard.predict_proba(table)[:, 1] == pytest.approx(
        [0.000415621, 0.001194788, 1, 0.567616002, 0.321660520, 0.5], abs=1e-8
    )
    assert guard.predict(table).tolist() == [0, 0, 1, 1, 1, 1]
    assert (guard.threshold_, guard.query_rate_) == pytest.approx((0.00715482726, 0.496732026))
    assert guard.scale_ == "repeats"
    with pytest.warns(UserWarning, match="miss rate is unknown"):
        assert np.isnan(guard.miss_rate_)
    assert guard.label_rates_ == {
        "exact": pytest.approx({"safe": 0, "blind": 0.548486239}),
        "mismatch": pytest.approx({"safe": 0.135394946, "blind": 0.697574020}),
    }
    assert [rule.query for rule in guard.rules()] == ["lane > 1.5 and speed > 7.5"]
    assert guard.suggest(table, 3).tolist() == [4, 3, 5]
