import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from blindspot_pp.classifier import BlindSpotDetector
from blindspot_pp.loading import load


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
