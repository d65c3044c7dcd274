"""Answers that any person would get right, at several sizes, shares and seeds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_strategies import long_tables
from planted import crowd, one_coin

from blindspot_pp import Labels, aggregate
from blindspot_pp.aggregation.results.scoring import score_result

pytestmark = pytest.mark.filterwarnings("ignore:no item has more than")
seeds = st.integers(0, 10_000)


def pooled(n_labels, items_by_ones, times=1):
    """The chance of class 1 for an item with each number of 1s."""
    ones = np.repeat(list(items_by_ones), [times * n for n in items_by_ones.values()])
    result = aggregate(Labels.from_counts(np.column_stack([n_labels - ones, ones])))
    return result.proba[1].groupby(ones).first()


def binary_crowd(n_items, share, accuracies, seed):
    shares = [1 - share, share]
    return crowd(one_coin(accuracies, 2), n_items, len(accuracies), shares, seed)


@given(
    st.sampled_from([100, 2_000]),
    st.sampled_from([10, 20, 50]),
    st.tuples(st.floats(0.5, 4), st.floats(4, 20)),
    st.booleans(),
    seeds,
)
def test_a_clear_majority_of_alike_annotators_stands(n_items, n_annotators, shape, as_one, seed):
    rng = np.random.default_rng(seed)
    chance = rng.beta(*shape, n_items)
    chance[: n_items // 100] = 1
    wide = (rng.random((n_items, n_annotators)) < chance[:, None]).astype(int)
    labels = aggregate(wide.tolist() if as_one else wide).labels
    assert (labels[wide.mean(axis=1) <= 0.25] == 0).all()
    assert (labels[wide.mean(axis=1) >= 0.75] == 1).all()


@pytest.mark.parametrize("seed", range(3))
def test_hard_items_are_not_taken_for_a_class(seed):
    rng = np.random.default_rng(seed)
    chance = np.append(np.ones(20), rng.beta(2, 10, 1_980))
    wide = (rng.random((2_000, 50)) < chance[:, None]).astype(int)
    assert not aggregate(wide).labels[wide.mean(axis=1) <= 0.3].any()


@pytest.mark.parametrize("times", [1, 100])
def test_pooled_votes(times):
    few = pooled(10, {0: 500, 1: 100, 2: 50, 3: 20, 10: 5}, times)
    assert few.index[few > 0.5].tolist() == [10]
    assert 0.3 < pooled(20, {0: 50, 20: 50, 10: 5, 15: 5}, times)[10] < 0.7
    split = pooled(50, {0: 50, 50: 50, 25: 10}, times)
    assert min(1 - split[0], split[50]) > 0.8
    assert pooled(20, {0: 100, 5: 100, 11: 3}, times)[5] < 0.5


@pytest.mark.parametrize(("n_items", "share"), [(1_000, 0.05), (5_000, 0.02)])
def test_a_rare_class_keeps_its_share(n_items, share):
    crowds = (binary_crowd(n_items, share, [0.85] * 4, seed) for seed in range(12))
    errors = [aggregate(table).prior[1] - truth.mean() for table, truth in crowds]
    assert abs(np.mean(errors)) < 0.015


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_items", [2_000, 20_000])
def test_two_annotators_who_split_do_not_make_a_rare_class_common(n_items, seed):
    table, truth = binary_crowd(n_items, 0.01, [0.95] * 2, seed)
    assert score_result(aggregate(table), truth).accuracy > 0.98


@pytest.mark.parametrize(("n_classes", "n_items"), [(50, 1_000), (200, 4_000)])
def test_many_classes_are_no_worse_than_the_vote(n_classes, n_items):
    shares = 1 / np.arange(1, n_classes + 1)
    table, truth = crowd(one_coin([0.85] * 3, n_classes), n_items, 3, shares / shares.sum())
    auto, vote = (
        score_result(aggregate(table, method=method, classes=range(n_classes)), truth).accuracy
        for method in ("auto", "majority")
    )
    assert auto > vote - 0.005


@given(seeds, st.sampled_from([60, 400]))
def test_gold_that_agrees_with_the_fit_changes_little(seed, n_items):
    table, _ = binary_crowd(n_items, 0.4, [0.9, 0.8, 0.8, 0.7, 0.7], seed)
    result = aggregate(table)
    surest = result.confidence.idxmax()
    moved = aggregate(table, gold={surest: result.labels[surest]}).proba - result.proba
    assert moved.drop(surest).abs().max(axis=None) < 0.05


@given(seeds, st.sampled_from([60, 100, 170, 500]), st.integers(0, 1))
def test_one_more_label_moves_other_items_little(seed, n_items, label):
    table, _ = binary_crowd(n_items, 0.4, [0.9, 0.8, 0.8, 0.7, 0.7], seed)
    more = pd.concat([table, pd.DataFrame({"item": [0], "annotator": 5, "label": label})])
    assert (aggregate(more).proba - aggregate(table).proba)[1:].abs().max(axis=None) < 0.05


@given(long_tables(), st.permutations(range(3)))
def test_renaming_the_classes_renames_the_answers(table, names):
    renamed = table.assign(label=np.take(names, table["label"]))
    expected = aggregate(table, classes=range(3)).proba
    np.testing.assert_allclose(aggregate(renamed, classes=names).proba, expected, atol=1e-6)
    np.testing.assert_allclose(
        aggregate(renamed, classes=range(3)).proba[names], expected, atol=5e-3
    )


@pytest.mark.parametrize("seed", range(3))
def test_rules_that_give_one_class_or_abstain_match_the_vote(seed):
    rng = np.random.default_rng(seed)
    truth, says = rng.choice(4, 4_000, p=[0.5, 0.3, 0.15, 0.05]), np.arange(16) % 4
    hit, stray = rng.uniform(0.05, 0.5, 16), rng.uniform(0, 0.05, 16)
    item, rule = np.nonzero(rng.random((4_000, 16)) < np.where(truth[:, None] == says, hit, stray))
    table = pd.DataFrame({"item": item, "annotator": rule, "label": says[rule]})
    auto, vote = (
        score_result(aggregate(table, method=method), pd.Series(truth)[np.unique(item)]).accuracy
        for method in ("auto", "majority")
    )
    assert auto > vote - 0.005
