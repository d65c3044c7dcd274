"""What every method that sweeps must do."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_strategies import long_tables
from planted import crowd, one_coin, spelled

from blindspot_pp import EM, BlindspotWarning, Labels, aggregate

quiet = pytest.mark.filterwarnings("ignore::blindspot_pp.BlindspotWarning")
every_method = pytest.mark.parametrize("method", ["majority", "em", "auto"])
models = pytest.mark.parametrize("method", ["em", "auto"])


@quiet
@every_method
@given(table=long_tables(), constrained=st.booleans())
def test_probabilities_are_proper_and_the_constraint_is_exact(method, table, constrained):
    result = aggregate(table, classes=range(3), constrained=constrained, method=method)
    for shares in result.proba.values, result.prior.values, result.confusion.values:
        assert (shares >= 0).all()
        np.testing.assert_allclose(shares.sum(axis=-1), 1)
    if constrained:
        assert (result.proba.loc[table["item"][table["label"] > 0], 0] == 0).all()


@quiet
@every_method
@given(n_annotators=st.sampled_from([4, 40]), seed=st.integers(0, 1000))
def test_order_and_form_leave_no_trace(method, n_annotators, seed):
    table, _ = crowd(one_coin([0.7] * n_annotators, 3), 30, 3, seed=seed)
    shuffled = table.sample(frac=1, random_state=seed)
    nested = {}
    for item, annotator, label in shuffled.to_numpy().tolist():
        nested.setdefault(item, {})[annotator] = label
    wide = Labels.from_wide(pd.DataFrame(nested).T)
    expected = aggregate(table, method=method, classes=range(3)).proba
    for form in shuffled, nested, wide:
        assert aggregate(form, method=method, classes=range(3)).proba.sort_index().equals(expected)


@quiet
@models
@given(table=long_tables(n_classes=2), pooled=st.booleans())
def test_an_acceptable_label_never_raises_the_chance_of_a_blind_spot(method, table, pooled):
    table = table.drop(columns="annotator") if pooled else table
    result = aggregate(table, constrained=True, method=method)
    before = result.proba[1]
    for _ in range(3):
        table = pd.concat([table, table.drop_duplicates("item").assign(label=0)])
        after = result.predict(table).proba[1]
        assert (after <= before + 1e-6).all()
        before = after


@models
def test_recovers_planted_parameters(method):
    rng = np.random.default_rng(0)
    confusions = 0.5 * np.eye(3) + 0.5 * rng.dirichlet(np.ones(3), (8, 3))
    table, _ = crowd(confusions, 40_000, 5, shares=[0.5, 0.3, 0.2])
    result = aggregate(table, method=method)
    np.testing.assert_allclose(result.prior, [0.5, 0.3, 0.2], atol=0.01)
    np.testing.assert_allclose(result.confusion, confusions, atol=0.03)


@models
def test_finds_blind_spots_that_are_mostly_labelled_acceptable(method):
    rng = np.random.default_rng(0)
    unacceptable = rng.binomial(6, 0.25 * (rng.random(50_000) < 0.3))
    counts = Labels.from_counts(np.column_stack([6 - unacceptable, unacceptable]))
    result = aggregate(counts, constrained=True, method=method)
    assert result.prior[1] == pytest.approx(0.3, abs=0.015)
    clean = 0.3 * 0.75**6 / (0.3 * 0.75**6 + 0.7)
    assert result.proba[1].min() == pytest.approx(clean, abs=0.015)


@every_method
def test_an_item_with_no_label_keeps_its_place(method):
    result = aggregate({"z": [2, 2, 2], "none": [], "a": [3, 3, 3]}, method=method)
    assert result.labels.tolist() == [2, pd.NA, 3]
    np.testing.assert_allclose(result.proba.loc["none"], result.prior)


@quiet
@every_method
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([["a", "a"], ["a"]], ["a", "a"]),
        ([[1, 1, 1]], [1]),
        ([[0] * 40_000 + [1] * 10_000, [1] * 40_000 + [0] * 9_000], [0, 1]),
        (spelled("aaaaa*3 bbbbb*3 aa... ..bbb a...."), list("aaabbbaba")),
    ],
)
def test_extreme_inputs(method, labels, expected):
    result = aggregate(labels, method=method)
    assert result.labels.tolist() == expected
    assert np.isfinite(result.proba.values).all()


@quiet
@every_method
@pytest.mark.parametrize("word", ["ab", "ba"])
def test_a_tie_is_marked_and_goes_to_the_first_class(method, word):
    result = aggregate(spelled(word), method=method)
    assert (result.labels[0], result.ties[0], result.confidence[0]) == (
        "a",
        True,
        pytest.approx(0.5),
    )


@every_method
def test_gold_labels_hold(method):
    labels = spelled("aaa*10 bbb*10 aab*4 ...")
    plain = aggregate(labels, method=method)
    result = aggregate(labels, gold={20: "b", 21: "b", 22: "b", 24: "b"}, method=method)
    assert result.proba.loc[[20, 21, 22, 24], "b"].tolist() == [1, 1, 1, 1]
    if method != "majority":
        assert result.proba.loc[23, "b"] > plain.proba.loc[23, "b"] + 0.1


@models
def test_a_fixed_prior_is_kept_and_counts(method):
    labels = spelled("aaa*9 bbb*9 aab abb aba bab baa bba")
    rare, common = (
        aggregate(labels, prior={"b": b, "a": 1 - b}, method=method) for b in (0.2, 0.8)
    )
    assert rare.prior.tolist() == pytest.approx([0.8, 0.2])
    assert (rare.proba["b"] <= common.proba["b"]).all()
    assert rare.proba.loc[18, "b"] < common.proba.loc[18, "b"] - 0.05


@models
def test_a_class_whose_share_is_held_at_zero_gets_no_item(method):
    result = aggregate(spelled("aab*5 bba*5 ccb*5 aaa*5"), prior=[0.5, 0, 0.5], method=method)
    assert result.proba["b"].max() < 1e-6


def test_grouped_rows_count_as_their_items():
    wide = pd.DataFrame([[0, 0, 0], [0, 1, 0], [1, 1, 0], [1, 1, 1], [1, 0, 0]])
    n = [40, 5, 7, 20, 1]
    grouped = aggregate(Labels.from_wide(wide.assign(n=n), weights="n"))
    spelled_out = aggregate(np.repeat(wide.to_numpy(), n, axis=0))
    np.testing.assert_allclose(grouped.proba, spelled_out.proba.iloc[np.cumsum(n) - 1], atol=1e-6)


def test_warns_when_a_crowd_rejects_the_constraint_but_not_for_exact_feedback():
    table, _ = crowd(one_coin([0.8] * 6, 2), 500, 4)
    with pytest.warns(BlindspotWarning, match="reject the constraint"):
        aggregate(table, constrained=True)
    table, _ = crowd([[[1, 0], [rate, 1 - rate]] for rate in np.linspace(0.2, 0.8, 6)], 5_000, 4)
    assert aggregate(table, constrained=True).converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bayse"}, "Did you mean 'bayes'"),
        ({"method": EM}, r"such as EM\(\)"),
        ({"constrained": True}, "safe class 0 is not one of"),
        ({"constrained": [9], "safe": "a"}, "constrained names 9"),
        ({"constrained": "yes"}, "True, False or a list"),
        ({"prior": [0.9, 0.9]}, "add up to 1"),
        ({"prior": {"a": 0.5, "z": 0.5}}, "'z' is not one of"),
        ({"gold": {"0": "a"}}, "same type and spelling"),
        ({"gold": {0: "z"}}, "gold class 'z'"),
        ({"gold": {1: "a"}, "constrained": True, "safe": "a"}, "rules out"),
        ({"history": {1: 95}}, "from 0 to 1"),
        ({"classes": ["a", "a", "b"]}, "distinct"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        aggregate(spelled("aaa abb"), **options)


def test_memory_follows_the_labels():
    rng = np.random.default_rng(0)
    item = np.repeat(np.arange(100_000), 3)
    label = (item + (rng.random(len(item)) < 0.1)) % 2
    table = pd.DataFrame(
        {"item": item, "worker": rng.integers(0, 50_000, len(item)), "label": label}
    )
    tracemalloc.start()
    result = aggregate(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert (result.labels == result.labels.index % 2).mean() > 0.96


def test_a_fit_loads_nothing_heavy_and_changes_no_jax_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
from blindspot_pp import aggregate
aggregate([[0, 0, 1], [1, 1, 1], [0, 0, 0]], method="em").labels
assert dict(jax.config.values) == before
heavy = {"sklearn", "imblearn", "numpyro", "matplotlib", "gymnasium", "dask", "xarray"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@every_method
def test_works_when_the_user_has_turned_on_double_precision(method):
    import jax

    labels = spelled("aaa*9 bbb*9 aab abb aba")
    with jax.enable_x64(True):
        doubled = aggregate(labels, method=method).proba
    np.testing.assert_allclose(doubled, aggregate(labels, method=method).proba, atol=1e-4)
