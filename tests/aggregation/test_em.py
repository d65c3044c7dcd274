import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_strategies import long_tables
from planted import crowd, one_coin, spelled

from blindspot_pp import EM, BlindspotWarning, Labels, aggregate

quiet = pytest.mark.filterwarnings("ignore::blindspot_pp.BlindspotWarning")


def textbook_em(table, n_classes, n_iter, exact):
    """Dawid and Skene's algorithm with plain products, in double precision."""
    item, annotator = (np.unique(table[c], return_inverse=True)[1] for c in ("item", "annotator"))
    n = np.zeros((item.max() + 1, annotator.max() + 1, n_classes))
    np.add.at(n, (item, annotator, table["label"]), 1)
    proba = n.sum(axis=1) / n.sum(axis=(1, 2))[:, None]
    for _ in range(n_iter):
        confusion = np.einsum("ik,ial->akl", proba, n)
        confusion[confusion.sum(axis=2) == 0] = 1
        confusion /= confusion.sum(axis=2, keepdims=True)
        confusion[exact, 0] = np.eye(n_classes)[0]
        joint = proba.mean(axis=0) * np.prod(confusion[None] ** n[:, :, None], axis=(1, 3))
        proba = joint / joint.sum(axis=1, keepdims=True)
    return proba, confusion, np.log(joint.sum(axis=1)).sum()


@quiet
@given(long_tables(), st.integers(1, 3), st.booleans())
def test_agrees_with_the_textbook_algorithm(table, n_iter, constrained):
    result = aggregate(table, classes=range(3), constrained=constrained, method=EM(n_iter, tol=0))
    proba, _, log_likelihood = textbook_em(table, 3, n_iter, slice(None) if constrained else [])
    np.testing.assert_allclose(result.proba, proba, atol=1e-4)
    assert result.log_likelihood == pytest.approx(log_likelihood, abs=1e-3)
    assert result.n_iter == n_iter


def test_the_constraint_can_hold_for_named_annotators_only():
    exact, noisy = [[1, 0], [0.6, 0.4]], [[0.7, 0.3], [0.2, 0.8]]
    table, _ = crowd([exact, noisy, noisy], 300, 3)
    result = aggregate(table, constrained=[0], method=EM(30, tol=0))
    proba, confusion, _ = textbook_em(table, 2, 30, [0])
    np.testing.assert_allclose(result.proba, proba, atol=1e-4)
    np.testing.assert_allclose(result.confusion, confusion, atol=1e-4)
    assert result.confusion.sel(annotator=0, truth=0).values.tolist() == [1, 0]


def test_the_log_likelihood_sums_over_every_assignment_of_classes():
    table, _ = crowd(one_coin([0.8, 0.7, 0.6], 2), 8, 3)
    result = aggregate(table, method=EM(2, tol=0))
    confusion, prior = result.confusion.values, result.prior.values
    total = sum(
        prior[truth].prod()
        * confusion[table["annotator"], truth[table["item"]], table["label"]].prod()
        for truth in map(np.array, itertools.product((0, 1), repeat=8))
    )
    assert result.log_likelihood == pytest.approx(np.log(total), abs=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_agrees_with_crowd_kit():
    peer = pytest.importorskip("crowdkit.aggregation").DawidSkene(n_iter=10, tol=-np.inf)
    table, _ = crowd(one_coin(np.linspace(0.5, 0.9, 8), 3), 400, 4)
    theirs = peer.fit_predict_proba(table.set_axis(["task", "worker", "label"], axis=1))
    ours = aggregate(table, method=EM(10, tol=0)).proba
    np.testing.assert_allclose(ours, theirs.loc[ours.index, ours.columns], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "maximum", "shares"),
    [
        ("anaesthesia", -190.731, [0.4, 0.4216, 0.1118, 0.0667]),
        ("caries", -7410.942, [0.8003, 0.1997]),
    ],
)
def test_reaches_the_maxima_of_the_classic_sets(data_dir, name, maximum, shares):
    table = pd.read_csv(data_dir / "classic" / f"{name}.csv")
    result = aggregate(Labels.from_wide(table, weights="n") if "n" in table else table, method="em")
    assert result.converged
    assert result.log_likelihood == pytest.approx(maximum, abs=0.01)
    np.testing.assert_allclose(result.prior, shares, atol=5e-4)


@quiet
@given(long_tables(), st.booleans())
def test_the_log_likelihood_never_falls(table, constrained):
    fits = (
        aggregate(table, classes=range(3), constrained=constrained, method=EM(n, tol=0))
        for n in (1, 2, 3, 5, 9)
    )
    assert (np.diff([fit.log_likelihood for fit in fits]) > -1e-4).all()


@quiet
@given(long_tables(), st.permutations(range(8)), st.permutations(range(4)), st.permutations("abc"))
def test_renaming_only_permutes_a_step(table, items, annotators, classes):
    names = {"item": items, "annotator": annotators, "label": classes}
    renamed = table.apply(lambda column: np.array(names[column.name])[column])
    plain = aggregate(table, classes=range(3), method=EM(1, tol=0)).proba
    other = aggregate(renamed, classes=list("abc"), method=EM(1, tol=0)).proba
    np.testing.assert_allclose(other.loc[np.array(items)[plain.index], classes], plain, atol=1e-5)


def test_held_accuracies_give_bayes_rule():
    history = pd.DataFrame({"annotator": [2, 1], "accuracy": [0.6, 0.95]})
    result = aggregate(spelled("ab"), prior=[0.5, 0.5], history=history, method="em")
    assert result.proba.iloc[0]["a"] == pytest.approx(0.95 * 0.4 / (0.95 * 0.4 + 0.05 * 0.6))


def test_history_with_counts_is_added_to_the_labels():
    history = pd.DataFrame({"annotator": [1], "accuracy": 0.8, "count": 20})
    gold = dict(enumerate("aabb"))
    result = aggregate(spelled("a a b a"), history=history, gold=gold, method="em")
    np.testing.assert_allclose(result.confusion[0], np.array([[10, 2], [3, 9]]) / 12, atol=1e-6)


def test_warns_when_a_class_vanishes():
    with pytest.warns(BlindspotWarning, match="degenerate"):
        result = aggregate([[0, 0, 1], [0, 0, 0, 0], [0]], constrained=True, method="em")
    assert result.prior[1] == pytest.approx(1, abs=1e-3)


def test_says_when_it_did_not_converge():
    table, _ = crowd(one_coin([0.7, 0.7, 0.6], 2), 200, 3)
    with pytest.warns(BlindspotWarning, match="did not converge.*max_iter"):
        assert not aggregate(table, method=EM(max_iter=2)).converged
