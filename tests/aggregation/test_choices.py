import numpy as np
import pandas as pd
import pytest
from planted import crowd, one_coin

from blindspot_pp import Labels, aggregate, load


def multi(rows):
    return Labels.from_long(pd.DataFrame(rows, columns=["item", "annotator", "label"]), multi=True)


@pytest.fixture(scope="module")
def yes_no():
    """A long yes/no table for each class, all from the same answers."""
    frame, _ = crowd(one_coin([0.9, 0.8, 0.8, 0.7], 2), 80, 3)
    rng = np.random.default_rng(1)
    return {
        tag: frame.assign(label=(rng.random(80) < share)[frame["item"]] ^ (rng.random(240) < 0.1))
        for tag, share in {"cat": 0.5, "dog": 0.2}.items()
    }


@pytest.fixture(scope="module")
def frame(yes_no):
    lists = [[tag for tag in yes_no if yes_no[tag]["label"][row]] for row in range(240)]
    return yes_no["cat"].assign(label=lists)


def test_the_order_of_choices_makes_no_class():
    result = aggregate(multi([(1, "p", ["a", "b"]), (1, "q", ["b", "a"]), (1, "r", ["a"])]))
    assert result.labels.to_dict() == {1: ["a", "b"]}
    assert result.proba.columns.tolist() == ["a", "b"]
    assert result.proba.loc[1, "a"] > result.proba.loc[1, "b"] > 0.5


@pytest.mark.parametrize("method", ["auto", "em", "majority"])
def test_each_class_is_its_own_yes_no_problem(frame, yes_no, method):
    result = aggregate(Labels.from_long(frame, multi=True), method=method)
    alone = {tag: aggregate(table, method=method) for tag, table in yes_no.items()}
    for tag, expected in alone.items():
        np.testing.assert_allclose(result.proba[tag], expected.proba[True])
        assert [tag in tags for tags in result.labels] == expected.labels.tolist()
        assert result.prior[tag] == expected.prior[True]
        assert result.alpha[tag] == expected.alpha
        np.testing.assert_allclose(result.confusion.loc[tag], expected.confusion)
        pd.testing.assert_frame_equal(result.annotators.loc[tag], expected.annotators)
    np.testing.assert_allclose(result.confidence, alone["cat"].confidence * alone["dog"].confidence)
    assert "one yes/no problem per class" in repr(result)


def test_no_choice_differs_from_no_answer_and_a_tie_is_a_no():
    rows = [(1, "p", []), (2, "p", None), (3, "p", ["a"]), (3, "q", [])]
    items = aggregate(multi(rows), method="majority").items
    assert items["label"].tolist() == [[], None, []]
    assert items["tie"].tolist() == [False, False, True]
    assert items["votes"].tolist() == [1, 0, 2]


def test_gold_prior_history_and_constraint_reach_each_class(frame):
    labels = Labels.from_long(frame, multi=True)
    result = aggregate(labels, gold={0: ["dog", "cat"], 1: [], 2: "dog"}, prior={"dog": 0.3})
    assert result.labels[:3].tolist() == [["cat", "dog"], [], ["dog"]]
    assert result.prior["dog"] == pytest.approx(0.3)
    for history in (result, result.annotators):
        counted = aggregate(labels, history=history).by_class["dog"].setting.pseudo_counts
        assert counted.sum() == pytest.approx(len(frame), rel=1e-4)
    exact = aggregate(labels, constrained=[0])
    ticked = frame[(frame["annotator"] == 0) & frame["label"].map(lambda tags: "dog" in tags)]
    assert (exact.proba.loc[ticked["item"], "dog"] == 1).all()
    with pytest.raises(ValueError, match="gold class 'bird'"):
        aggregate(labels, gold={0: ["bird"]})
    with pytest.raises(TypeError, match="prior must map classes"):
        aggregate(labels, prior=[0.5, 0.5])


def test_predict_update_and_save(frame, tmp_path):
    whole = aggregate(Labels.from_long(frame, multi=True))
    pd.testing.assert_frame_equal(whole.predict(frame[:9]).proba, whole.proba[:3], atol=1e-5)
    aggregate(Labels.from_long(frame[:200], multi=True)).save(tmp_path / "tags.bspp")
    updated = load(tmp_path / "tags.bspp").update(frame[200:])
    pd.testing.assert_frame_equal(updated.proba, whole.proba, atol=0.01)
    with pytest.raises(ValueError, match="several choices per answer"):
        whole.by_class["cat"].predict(whole.data)
