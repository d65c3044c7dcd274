"""Frames and files go through the same checks."""

import io
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import votes_in

from blindspot_pp import BlindspotWarning, Labels, krippendorff_alpha, read_labels
from blindspot_pp.labels import as_labels

FROM = {"long": Labels.from_long, "wide": Labels.from_wide, "counts": Labels.from_counts}


@pytest.fixture(params=["frame", "csv", "parquet", "frame as a file"])
def read(request):
    def read(table, format, **options):
        frame = (
            pd.read_csv(io.StringIO(table), keep_default_na=False, na_values=[""])
            if isinstance(table, str)
            else table
        )
        if request.param == "frame":
            return FROM[format](frame, **options)
        if request.param == "csv":
            return read_labels(
                io.StringIO(table if isinstance(table, str) else frame.to_csv(index=False)),
                format,
                **options,
            )
        source = io.BytesIO(frame.to_parquet()) if request.param == "parquet" else frame
        return read_labels(source, format, **options)

    return read


def crowd(n, accuracies, seed=0, names=None):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=(n, 1))
    cells = np.where(rng.random((n, len(accuracies))) < accuracies, truth, 1 - truth)
    return pd.DataFrame(cells, columns=names or [f"rater_{i}" for i in range(len(accuracies))])


@pytest.mark.parametrize(
    ("table", "format", "message"),
    [
        (
            "item,annotator,question,label\n1,a,size,y\n1,a,red,y\n",
            "long",
            "column 'question'.*several",
        ),
        ("item,annotator,criterion,label\n1,a,size,y\n1,a,red,y\n", "long", "column 'criterion'"),
        (
            "item,annotator,x,label\n1,a,p,big\n1,a,q,red\n2,a,p,wee\n2,a,q,red\n",
            "long",
            "column 'x'",
        ),
        ("item,annotator,label,count\n1,a,x,3\n1,b,y,1\n", "long", "'count' may say how often"),
        ("item,label,n\n1,x,3\n1,y,1\n", "long", "'n' may say how often"),
        ("item,annotator,label,vote\n1,a,x,x\n1,b,x,y\n", "long", "may hold a truth or a majority"),
        ("item,annotator,label\n1,a,x\n2,a,X\n", "long", "may be two classes"),
        ("item,annotator,label\n1,a,x\n2,a,y\n3,a,x|y\n", "long", "several choices"),
        ("item,annotator,label\n1,a,x\n2,a,#REF!\n", "long", "spreadsheet error"),
        ("item,annotator,label\n#N/A,a,x\n", "long", "spreadsheet error"),
        ("item,annotator,label\n1, ,x\n2,a,x\n", "long", "no annotator id"),
        ("item,a,b,n\n1,1,2,30\n2,1,1,2\n", "wide", "'n' may count the items"),
        ("item,a,b,batch\n1,x,x,p\n2,y,x,p\n3,y,y,q\n", "wide", "'batch' are unlike"),
        ("item,a,b\n1,NA,EU\n2,EU,EU\n", "wide", "missing='NA'"),
    ],
)
def test_both_refuse(read, table, format, message):
    with pytest.raises(ValueError, match=message):
        read(table, format)


def test_both_merge_spellings_and_take_blanks_and_nan_for_no_label(read):
    labels = read("item,annotator,label\n1,a,cat\n1,b,Cat\n1,c,cat\n1,d,nan\n1,e, \n", "long")
    assert (labels.classes.tolist(), labels.n_labels, labels.n_missing) == (["cat"], 3, 2)
    assert read("item,label\n1,nan\n", "long", classes=["eng", "nan"]).votes().tolist() == [[0, 1]]


def test_nan_that_numpy_made_text_is_no_label():
    cells = np.array([["x", "x", np.nan], ["y", np.nan, "y"]])
    for form in cells, cells.tolist(), pd.DataFrame(cells):
        labels = Labels.from_wide(form) if isinstance(form, pd.DataFrame) else as_labels(form)
        assert labels.votes().tolist() == [[2, 0], [0, 2]]


def test_repeats_that_a_column_tells_apart_may_be_questions(read):
    table = "item,annotator,{},label\n1,a,p,y\n1,a,q,y\n2,a,p,n\n2,a,q,n\n"
    with pytest.warns(BlindspotWarning, match="column 'topic'"):
        read(table.format("topic"), "long")
    assert read(table.format("round"), "long").n_labels == 4


def test_counts_in_a_long_table_are_counted_when_named(read):
    table = "item,annotator,label,count\n1,a,x,3\n1,a,x,2\n1,b,y,1\n2,b,y,0\n"
    assert read(table, "long", weights="count").votes().tolist() == [[5, 1], [0, 0]]
    with pytest.raises(ValueError, match=r"has '?1.5'? in the column 'count'"):
        read(table.replace(",2\n", ",1.5\n"), "long", weights="count")
    with pytest.warns(BlindspotWarning, match="not used"):
        read(table, "long", label="label")


SUMMARIES = {
    "vote": lambda f: f.mode(axis=1)[0],
    "mean": lambda f: f.mean(axis=1).round(2),
    "sum": lambda f: f.sum(axis=1),
    "all agree": lambda f: (f.nunique(axis=1) == 1).astype(int),
}


@pytest.mark.parametrize("summary", SUMMARIES)
@pytest.mark.parametrize(("n", "names"), [(8, None), (150, ["ann", "bob", "cy"])])
@pytest.mark.parametrize("at", [0, 3])
def test_a_derived_column_is_told_by_its_contents(read, summary, n, names, at):
    frame = crowd(n, [0.75] * 3, names=names)
    table = frame.copy()
    table.insert(at, "dana", SUMMARIES[summary](frame))
    labels = read(table, "wide")
    assert votes_in(labels) == votes_in(Labels.from_wide(frame))
    assert "computed from the others: 'dana'" in labels.notes[0]


def many_classes(n, accuracies, seed):
    rng = np.random.default_rng(seed)
    truth, shape = rng.integers(10, size=(n, 1)), (n, len(accuracies))
    labels = np.where(rng.random(shape) < accuracies, truth, rng.integers(10, size=shape))
    return pd.DataFrame(labels, columns=["ann", "bob", "cy", "dana"][: len(accuracies)])


def test_an_expert_on_many_classes_is_not_taken_for_the_vote():
    kept = [
        len(Labels.from_wide(many_classes(30, [0.7] * 3 + [1], s)).annotators) for s in range(30)
    ]
    assert kept.count(4) >= 27


def test_a_rule_for_ties_gives_a_vote_away():
    frame = many_classes(25, [0.6] * 3, 0)
    assert len(Labels.from_wide(frame.assign(dana=SUMMARIES["vote"](frame))).annotators) == 3


def test_a_vote_in_an_array_is_emptied_and_keeps_its_place():
    frame = crowd(200, [0.75] * 3)
    labels = as_labels(np.column_stack([SUMMARIES["vote"](frame), frame]))
    assert np.bincount(labels.annotator).tolist() == [0, 200, 200, 200]
    assert "computed from the others: 0" in labels.notes[0]


def test_raters_on_a_tiny_scale_are_not_taken_for_the_mean():
    rng = np.random.default_rng(0)
    ratings = 1e-4 * (rng.normal(size=(50, 1)) + rng.normal(size=(50, 4)))
    for table in ratings, pd.DataFrame(ratings, columns=list("abcd")):
        assert Labels.from_wide(table).n_labels == 200


def test_a_column_that_marks_the_votes_ties_is_derived(read):
    table = "item,ann,bob,cy,dana\n1,a,a,b,a\n2,b,b,b,b\n3,a,b,c,tie\n"
    assert read(table, "wide").classes.tolist() == ["a", "b", "c"]


def test_several_derived_columns_and_an_annotator_who_is_only_named_like_one(read):
    frame = crowd(40, [0.75] * 3)
    table = frame.assign(**{name: summary(frame) for name, summary in SUMMARIES.items()})
    assert len(read(table, "wide").annotators) == 3
    assert len(read(table, "wide", annotator=list(table)).annotators) == 7
    assert (
        len(read(crowd(40, [0.75] * 4, names=["a", "b", "c", "majority"]), "wide").annotators) == 4
    )


@given(
    st.integers(0, 999),
    st.sampled_from([6, 30, 500]),
    st.sampled_from([0.7, 0.9, 0.99]),
    st.integers(3, 7),
)
def test_real_annotators_and_their_copies_are_kept(seed, n, best, k):
    frame = crowd(n, [0.8] * (k - 1) + [best], seed, names=list("abcdefg"[:k]))
    for table in frame, frame.assign(y=frame["c"], z=frame["c"]):
        labels = Labels.from_wide(table)
        assert labels.n_labels == table.size


@pytest.mark.parametrize(
    "last",
    ["Mean,0.67,0.67,0.33", "Schnitt,67%,67%,33%", "4,0.67,0.67,0.33", "Summe,2,2,1", "Mode,1,1,0",
     "kappa,0.41,0.2,0.13", "Mean,0.67,0.67,0.33\nSD,0.58,0.58,0.58"],
)  # fmt: skip
@pytest.mark.parametrize("ids", ["item", "photo"])
def test_a_derived_row_is_no_item(read, last, ids):
    labels = read(f"{ids},rater_1,rater_2,rater_3\nq1,1,1,0\nq2,0,0,0\nq3,1,1,1\n{last}\n", "wide")
    assert labels.items.tolist() == ["q1", "q2", "q3"]
    assert labels.votes().tolist() == [[1, 2], [3, 0], [0, 3]]


@pytest.mark.parametrize("last", ["q3,3,3", "q3,2.5,2.5", "bonus,4,5", "average,1,3"])
def test_a_last_item_with_labels_of_its_own_is_kept(read, last):
    assert len(read(f"item,rater1,rater2\nq0,3,0\nq1,1,1\nq2,2,2\n{last}\n", "wide").items) == 4


def test_summaries_are_found_in_a_melted_table_too(read):
    frame = crowd(9, [0.7] * 3)
    table = frame.assign(majority=SUMMARIES["vote"](frame)).rename(index="q{}".format)
    table = pd.concat([table, table.mean().round(2).to_frame("Mean").T])
    long = (
        table.rename_axis("item").reset_index().melt("item", var_name="rater", value_name="label")
    )
    labels = read(long, "long")
    assert (labels.n_labels, labels.classes.tolist()) == (27, [0, 1])


def test_totals_of_counts_are_told_by_their_contents(read):
    labels = read("item,a,b,zusammen\nx,2,1,3\ny,1,3,4\nz,1,1,2\nalle,4,5,9\n", "counts")
    assert (labels.classes.tolist(), labels.votes().tolist()) == (
        ["a", "b"],
        [[2, 1], [1, 3], [1, 1]],
    )


ORDER = ["cold", "warm", "hot"]
PAIRS = [
    [{c[0]: c for c in ORDER}[c] for c in pair] for pair in ["cc", "cw", "ww", "wc", "hh", "hw"]
]


def test_a_declared_order_is_kept():
    ordinal = partial(krippendorff_alpha, level="ordinal")
    wide = pd.DataFrame(PAIRS, columns=["a", "b"]).rename_axis("item")
    long = wide.reset_index().melt("item", var_name="rater", value_name="label")
    ordered = pd.CategoricalDtype(ORDER, ordered=True)
    for labels in (
        as_labels(long.astype({"label": ordered})),
        as_labels(pl.from_pandas(long).cast({"label": pl.Enum(ORDER)})),
        as_labels(long, ORDER),
        Labels.from_wide(wide.astype(ordered)),
        read_labels(io.BytesIO(long.astype({"label": ordered}).to_parquet())),
        read_labels(io.BytesIO(wide.astype(ordered).to_parquet()), "wide"),
        read_labels(io.StringIO(long.to_csv()), classes=ORDER),
    ):
        assert labels.classes.tolist() == ORDER
        assert ordinal(labels) == pytest.approx(0.589, abs=5e-4)
    assert ordinal(long, classes=sorted(ORDER)) == pytest.approx(0.065, abs=5e-4)
    for unordered in long, long.astype({"label": "category"}):
        with pytest.raises(ValueError, match="needs an order"):
            ordinal(unordered)
