from planted import spelled

from blindspot_pp import aggregate


def test_the_summary_names_the_safe_class_and_says_that_labels_were_pooled():
    labels = {"s1": ["ok", "ok", "bad"], "s2": ["ok"] * 4, "s3": []}
    text = repr(aggregate(labels, constrained=True, safe="ok"))
    assert "7 on 3 items, pooled as one source" in text
    assert "safe class 'ok'" in text
    assert "1 with no label" in text


def test_the_summary_counts_ties_and_departures():
    text = repr(aggregate(spelled("aaa bbb aab ab. bba"), method="majority", gold={4: "a"}))
    assert "from 3 annotators; gold for 1 item" in text
    assert "3 confident (90% or more), 2 doubtful, 1 tied, 1 against the vote" in text


def test_users_text_stays_text_and_the_summary_stays_short():
    classes = ["<script>", "\x1b[2J\n", "x" * 500, *"abcdefghij"]
    result = aggregate([[name] * 3 for name in classes + classes[:3]], method="majority")
    assert "<script>" not in result._repr_html_()
    assert "&lt;script&gt;" in result._repr_html_()
    assert "\x1b" not in repr(result)
    assert len(repr(result).splitlines()) == 7
    assert len(repr(result)) < 600
