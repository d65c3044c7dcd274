import pytest
from label_files import delimited, long, read, votes_in


def labelled(*by_annotator):
    """A file in which each annotator gives the listed labels to items 0, 1, ..."""
    votes = [(i, f"a{a}", c) for a, labels in enumerate(by_annotator) for i, c in enumerate(labels)]
    return delimited(long(votes))


def classes(content, **options):
    return read(content, **options).labels.classes.tolist()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["NA", "None", "null", "N/A"], ["NA"], ["N/A", "NA", "None", "null"]),
        (["yes", "no", "yes"], ["Yes", "NO"], ["no", "yes"]),
        (["yes", " yes", "yes\u00a0", "not  sure"], ["not sure"] * 2, ["not sure", "yes"]),
        (["1", "1.0", "2,0", "1.0E+01", "-1"], ["\N{MINUS SIGN}1", "+2"], [-1, 1, 2, 10]),
        (["caf\u00e9", "cafe\u0301", "caf\u00e9"], ["x"], ["caf\u00e9", "x"]),
        (["1.1", "1.10", "01", "1"], ["1,000"], ["01", "1", "1,000", "1.1", "1.10"]),
        (["yes", "no", "yes", "no"], ["Yes.", "no."], ["no", "yes"]),
        ([".", "..", "x"], ["...", "1.1.", "1.1"], [".", "..", "...", "1.1", "1.1.", "x"]),
        (["0"], ["0.0"], [0, 1]),
        (["1"], ["True", "FALSE", "True"], [0, 1]),
        (["True", "False"], ["True"], ["False", "True"]),
        (["[unclear]", "x, y"], ["x"], ["[unclear]", "x", "x, y"]),
    ],
)
def test_spellings_of_one_class_merge_and_others_do_not(first, second, expected):
    assert classes(labelled(first, second)) == expected


def test_merged_spellings_are_reported():
    assert "merged spellings: 'Yes' as 'yes'" in str(read(labelled(["yes", "yes"], ["Yes"])))


def test_one_annotator_who_uses_both_spellings_stops_the_reading():
    content = labelled(["a", "a", "A"], ["a"])
    with pytest.raises(ValueError, match=r"line 4 has 'A', and the annotator 'a0'.*--spellings"):
        read(content)
    assert classes(content, spellings="merge") == ["a"]
    assert classes(content, spellings="keep") == ["A", "a"]


def test_a_full_stop_can_be_kept_as_a_difference():
    assert classes(labelled(["yes"], ["yes."]), spellings="keep") == ["yes", "yes."]


def test_named_classes_are_never_merged():
    content = labelled(["a", "1"], ["A", "1.0"], ["A ", "B"])
    named = ["b", "a", "A", "1", "1.0"]
    assert classes(content, classes=named) == named
    found = [label for *_, label in votes_in(read(content, classes=named))]
    assert found == ["a", "A", "A", "1", "1.0", "b"]


def test_a_label_outside_the_named_classes_is_refused_unless_it_is_missing():
    content = labelled([0, 1, "skip"])
    with pytest.raises(ValueError, match=r"line 4 has the label 'skip'.*--missing"):
        read(content, classes=[0, 1])
    reading = read(content, classes=[1, 0], missing="skip")
    assert (reading.labels.classes.tolist(), len(reading.labels.items)) == ([1, 0], 3)
    assert "left out 1 row: 1 with no label" in str(reading)


@pytest.mark.parametrize("n", [60, 30_000])
def test_free_text_is_no_label(n):
    with pytest.raises(ValueError, match="free text"):
        read(labelled([f"remark {i}" for i in range(n)]))


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (['["a", "b"]', "['b', 'a']", '["a"]', "[]"], {"multi": True}),
        (["a|b", "b | a", "a", "[]"], {"multi": True}),
        (["a, b", "b, a", "a", "[]"], {"separator": ","}),
    ],
)
def test_several_choices_become_yes_no_problems_or_an_error(cells, options):
    content = labelled(*([cell] for cell in cells))
    with pytest.raises(ValueError, match=r"line \d has the label.*--(multi|separator)"):
        read(content)
    choices = read(content, **options).labels.choices
    assert {name: said.votes().tolist() for name, said in choices.items()} == {
        "a": [[1, 3]],
        "b": [[2, 2]],
    }
