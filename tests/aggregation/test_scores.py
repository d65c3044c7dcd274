import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from blindspot_pp import aggregate
from blindspot_pp.aggregation.analysis.scores import score_proba
from blindspot_pp.aggregation.results.scoring import score_result


@given(st.integers(2, 5), st.integers(0, 1000))
def test_scores_without_ties_match_scikit_learn(n_classes, seed):
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet(np.full(n_classes, 2), 40)
    truth = rng.integers(n_classes, size=40)
    chosen = proba.argmax(axis=1)
    scores = score_proba(proba, truth)
    average = "binary" if n_classes == 2 else "macro"
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, chosen))
    assert scores.f1 == pytest.approx(metrics.f1_score(truth, chosen, average=average))
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, proba, labels=range(n_classes)))


def test_a_tie_shares_its_credit_and_a_sure_miss_costs_a_bounded_loss():
    proba = np.array([[0.5, 0.5], [1, 0], [0.25, 0.75], [0.1, 0.9]])
    scores = score_proba(proba, np.array([1, 1, 1, -1]))
    assert scores.accuracy == pytest.approx(1.5 / 3)
    assert scores.f1 == pytest.approx(2 * 1.5 / (1.5 + 3))
    assert scores.log_loss == pytest.approx(-np.log([0.5, 1e-6, 0.75]).mean())
    assert scores.ece == pytest.approx((0 + 1 + 0.25) / 3)


def test_f1_is_that_of_the_class_that_is_not_safe():
    labels = {"x": ["bad", "ok"], "y": ["ok"], "z": ["ok"]}
    result = aggregate(labels, method="majority", constrained=True, safe="ok")
    assert score_result(result, {"x": "bad", "y": "bad", "z": "ok"}).f1 == pytest.approx(2 / 3)


def test_an_empty_truth_is_refused():
    with pytest.raises(ValueError, match="nothing to score"):
        score_proba(np.eye(2), np.array([-1, -1]))


def test_the_vote_gets_its_known_scores_on_the_crowd_sets(data_dir):
    scores = [
        score_result(
            aggregate(pd.read_csv(path), method="majority"),
            pd.read_csv(path.with_name("truth.csv"), index_col="item")["truth"],
        )
        for path in data_dir.glob("crowd/*/label.csv")
    ]
    means = pd.DataFrame(scores).mean()[["accuracy", "log_loss", "ece"]]
    np.testing.assert_allclose(means, [0.8160, 0.793, 0.098], atol=1e-3)
