"""Small inputs that break other aggregators, each also at a larger size."""

import numpy as np
import pandas as pd
import pytest
from planted import spelled

from blindspot_pp import BlindspotWarning, aggregate

pytestmark = pytest.mark.filterwarnings("ignore:no item has more than")


def answers(text, times=1, **options):
    """Each word's label and confidence."""
    words = [word.partition("*") for word in text.split()]
    counts = [int(n or 1) * times for *_, n in words]
    scaled = " ".join(f"{word[0]}*{n}" for word, n in zip(words, counts, strict=True))
    items = aggregate(spelled(scaled), **options).items.iloc[np.cumsum(counts) - 1]
    return items.set_axis([word[0] for word in words])


@pytest.mark.parametrize("times", [1, 50])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("aaabb*10 bbbbb*10 aabbb ababb baabb", "abaaa"),
        ("aaa..*20 bbb..*20 ...aa*3 ...bb*3", "abab"),
        ("a..*5 .a.*5 aa.*5 ..b*5", "aaab"),
        ("a...*20 aa..*9 ..b.*2 ..bb ...b", "aabbb"),
        ("a..*30 .b.*3 ..c", "abc"),
        ("a*2 b", "ab"),
        ("aaa*10 bbb*10 bba*4", "abb"),
        ("aaaa*10 bbbb*10 bbba*4 aaab*4", "abba"),
        ("a*200 b", "ab"),
        ("aa*300 bb", "ab"),
        ("aaa*300 bbb", "ab"),
        ("aaa*50 bbb*50 ccc", "abc"),
        ("aaaaa*10 bbbbb*10 abbbb*2 baaaa*2 abaaa*2 babbb*2 aabbb*2 bbaaa*2", "abbaabab"),
        (
            "aaaaaaa*10 bbbbbbb*10 abbbbbb*2 baaaaaa*2 abaaaaa*2 babbbbb*2 aabbbbb*2 bbaaaaa*2",
            "abbaabab",
        ),
    ],
)
def test_labels(text, expected, times):
    assert "".join(answers(text, times)["label"]) == expected


def test_exact_feedback():
    result = aggregate({"s1": [0, 0, 1], "s2": [0, 0, 0, 0], "s3": [0]}, constrained=True)
    assert result.labels.tolist() == [1, 0, 0]
    assert (
        0 < result.proba.loc["s2", 1] < result.proba.loc["s3", 1] < result.proba.loc["s1", 1] == 1
    )


@pytest.mark.parametrize("times", [1, 1000])
def test_one_annotator_is_not_believed_outright(times):
    with pytest.warns(BlindspotWarning, match="accuracy cannot be learned"):
        assert answers("a*2 b", times)["confidence"].between(0.6, 0.9).all()


def test_lone_labels_from_many_annotators_are_not_overturned():
    rng = np.random.default_rng(0)
    label = rng.choice(3, 5_000, p=[0.9, 0.09, 0.01])
    table = pd.DataFrame(
        {"item": range(5_000), "worker": rng.integers(0, 80, 5_000), "label": label}
    )
    assert (aggregate(table).labels == label).all()


def test_fewer_labels_are_less_certain():
    confidence = answers("aaaaa*3 bbbbb*3 aa... ..bbb a....")["confidence"]
    assert confidence["a...."] < confidence["aa..."] < confidence["aaaaa"] < 1


def test_an_unused_class_keeps_its_column():
    result = aggregate(spelled("aaa*5 bbb*5 aac"), classes=list("dcba"))
    assert list(result.proba) == list("dcba")
    assert result.labels.iloc[-1] == "a"
    assert (result.proba > 0).all(axis=None)


def test_history_breaks_a_disagreement_by_id():
    result = aggregate(spelled("ab"), prior=[0.5, 0.5], history={2: 0.6, 1: 0.95})
    assert result.labels[0] == "a"


@pytest.mark.parametrize("background", ["", "aaa*20 bbb*20 abb baa aba bab aab bba"])
@pytest.mark.parametrize("repeats", [3, 30])
def test_one_voice_repeated_does_not_outvote_two(background, repeats):
    rows = [(item, *vote) for item, votes in spelled(background).items() for vote in votes.items()]
    rows += [(99, 1, "a")] * repeats + [(99, 2, "b"), (99, 3, "b")]
    assert aggregate(pd.DataFrame(rows, columns=["item", "worker", "label"])).labels[99] == "b"


def test_gold_labels_rate_annotators_who_never_overlap():
    rng = np.random.default_rng(0)
    truth, worker = rng.integers(0, 2, 6_000), np.arange(6_000) % 3
    accuracy = np.array([0.95, 0.6, 0.1])
    table = pd.DataFrame(
        {"worker": worker, "label": truth ^ (rng.random(6_000) > accuracy[worker])}
    )
    result = aggregate(table.reset_index(names="item"), gold=dict(enumerate(truth[:900])))
    np.testing.assert_allclose(np.einsum("akk->a", result.confusion) / 2, accuracy, atol=0.06)
