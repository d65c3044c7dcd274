import datetime as dt
import enum
import io
import json
import pickle
import zipfile
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindspot_pp.storage import archive, read_archive, write_archive

AS_IS = {"test": lambda content, version: content}
PARIS = ZoneInfo("Europe/Paris")
VALUES = [
    *(None, True, 2**80, -0.0, float("inf"), 1 + 2j, "", "007", "\ud800é\0", b"\0\xff"),
    *((), (1, ("a", 2.5)), frozenset({3}), Decimal("1.10"), Fraction(1, 3), UUID(int=5)),
    *(Path("a/b"), PurePosixPath("c"), dt.date(2020, 2, 29), dt.time(1, 2), dt.timedelta(-1, 2, 3)),
    *(dt.datetime(2020, 1, 2, 3), dt.datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=PARIS)),
    *(pd.Timestamp("2020-01-01 00:00:00.000000001"), pd.Timestamp("2020-06-01", tz=PARIS)),
    *(pd.Timedelta(-5, "ns"), pd.Period("2020Q3"), pd.Interval(0, 1.5), pd.NA, pd.NaT),
    *(np.int8(3), np.float32(0.1), np.bool_(True), np.str_("a"), np.datetime64("2020-01-02")),
    *({"$": "tuple", "value": [1]}, {1: "a", (2, 3): [4.5]}),
]
INDEXES = [
    pd.RangeIndex(3, 30, 4, name="item"),
    pd.Index([2**63 + 1, 0], dtype="uint64"),
    pd.Index([True, False]),
    pd.Index(["1", "01", "NA", ""], name=("a", 1)),
    pd.Index(["a", "b"], dtype=object),
    pd.Index(["a", "b"], dtype="string"),
    pd.Index([1, 2], dtype="Int32"),
    pd.Index([1, "1", 1.5, (1, 2), dt.date(2020, 1, 1)], dtype=object),
    pd.Index([(1, 2), (3, 4)], tupleize_cols=False),
    pd.Index([dt.date(2020, 1, 1)], dtype="date32[pyarrow]"),
    pd.MultiIndex.from_product([["a", "b"], [dt.date(2020, 1, 1), 2]], names=["doc", None]),
    pd.CategoricalIndex(["low", "high"], ["low", "mid", "high"], ordered=True),
    *(pd.to_datetime(["2020-01-01", "2020-07-01"]).tz_localize(z) for z in (None, "UTC", PARIS)),
    pd.to_datetime(["2020-01-01T00:00-03:30"]),
    pd.to_timedelta([1, 2], "s"),
    pd.period_range("2020-01", periods=2, freq="M"),
    pd.interval_range(0, 3),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("archive") / "saved.bspp"


def round_trip(path, content):
    write_archive(path, "test", content)
    return read_archive(path, AS_IS)


def rewrite(path, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()} | changes
    with zipfile.ZipFile(path, "w") as new:
        for name, data in members.items():
            new.writestr(name, data, zipfile.ZIP_STORED if name == "format" else compression)


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_a_value_keeps_its_type(path, value):
    back = round_trip(path, value)
    assert (type(back), repr(back)) == (type(value), repr(value))


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_an_index_keeps_its_type(path, index):
    back = round_trip(path, index)
    pd.testing.assert_index_equal(back, index, exact=True)
    assert [type(each) for each in back] == [type(each) for each in index]


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.dates(),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_any_tree_comes_back(path, tree):
    assert repr(round_trip(path, tree)) == repr(tree)


def test_arrays_come_back_writable_and_plain_tools_can_read_them(path):
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4).swapaxes(1, 2)
    back = round_trip(path, {"numbers": array, "limit": np.inf})["numbers"]
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.flags.writeable
    with np.load(path) as plain:
        manifest = json.loads(plain["manifest.json"], parse_constant=pytest.fail)
        np.testing.assert_array_equal(plain[manifest["content"]["numbers"]["value"]], array)


def test_a_value_that_cannot_be_kept_is_refused_and_the_old_file_stays(path):
    round_trip(path, "old")
    with pytest.raises(TypeError, match="which is a Colour"):
        write_archive(path, "test", [enum.IntEnum("Colour", "RED").RED])
    assert read_archive(path, AS_IS) == "old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("data", [b"", b"item,label\n1,a\n", pickle.dumps({}), b"PK\x03\x04" * 99])
def test_a_foreign_file_is_named_as_such(path, data):
    path.write_bytes(data)
    with pytest.raises(ValueError, match="not a file that blindspot-pp saved"):
        read_archive(path, AS_IS)


def test_a_file_that_is_cut_or_changed_anywhere_is_right_or_refused(path):
    content = {"ids": pd.Index(["a", "b"]), "numbers": np.arange(3)}
    expected = repr(round_trip(path, content))
    whole = path.read_bytes()
    for position in range(64, len(whole), 7):
        path.write_bytes(whole[:position])
        with pytest.raises(ValueError, match="cut short or damaged"):
            read_archive(path, AS_IS)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            outcome = repr(read_archive(path, AS_IS))
        except ValueError as error:
            outcome = str(error)
        assert outcome == expected or "cut short or damaged" in outcome


def test_a_newer_file_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "VERSION", archive.VERSION + 1)
        write_archive(path, "test", None)
    with pytest.raises(ValueError, match="upgrade blindspot-pp"):
        read_archive(path, AS_IS)


def test_another_kind_is_named(path):
    write_archive(path, "other", None)
    with pytest.raises(ValueError, match="holds a 'other'"):
        read_archive(path, AS_IS)


def test_pickled_compressed_and_deeply_nested_members_are_refused(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]))
    for changes, compression, cause in [
        ({"1.npy": pickled.getvalue()}, zipfile.ZIP_STORED, "allow_pickle"),
        ({}, zipfile.ZIP_DEFLATED, "compressed"),
        ({"manifest.json": "[" * 100_000}, zipfile.ZIP_STORED, "RecursionError"),
    ]:
        write_archive(path, "test", np.arange(3))
        rewrite(path, changes, compression)
        with pytest.raises(ValueError, match=cause):
            read_archive(path, AS_IS)
