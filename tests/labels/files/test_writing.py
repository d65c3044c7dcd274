import csv
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import votes_in

from blindspot_pp.labels.files import read_labels, read_table, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =2", "'=1+1", "''@x", '=A("a,b")']
KINDS = ["csv", "tsv", "csv.gz", "jsonl", "json", "parquet", "xlsx"]


@pytest.mark.parametrize("kind", KINDS)
def test_text_like_a_formula_reads_back_unchanged(tmp_path, kind):
    ids = [*FORMULAS, "-1", "'-1", "007", "'quoted'", "two\r\nlines", "http://a.example", "猫"]
    rows = [(item, item, "=x" if n % 2 else "-") for n, item in enumerate(ids)]
    write_table(pd.DataFrame(rows, columns=["item", "annotator", "label"]), tmp_path / f"t.{kind}")
    assert votes_in(read_labels(tmp_path / f"t.{kind}")) == sorted(rows)


@given(st.lists(st.text("'=+-@\t\r\n\",; 1a", min_size=1).map(lambda s: s + "z"), min_size=1))
def test_no_written_cell_starts_a_formula(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    write_table(pd.DataFrame({"item": ids, "=label": 1}), path)
    with path.open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r")) for cell in cells)
    read_back = read_table(path, delimiter=",")
    assert read_back.columns.tolist() == ["item", "=label"]
    assert [cell.strip(" ") for cell in read_back["item"]] == [cell.strip(" ") for cell in ids]


def test_plain_numbers_and_text_are_written_as_they_are(capsys):
    table = {
        "item": ["-1", "+2.5e-3", "NA"],
        "label": pd.array([-1, None, 0]),
        "p": [-0.5, 1, None],
    }
    write_table(pd.DataFrame(table))
    assert capsys.readouterr().out == "item,label,p\n-1,-1,-0.5\n+2.5e-3,,1\nNA,0,\n"


def test_a_workbook_holds_text_as_text_and_numbers_as_numbers(tmp_path):
    table = pd.DataFrame({"item": ["=1+1", "007"], "n": [-1, 2**60], "tie": [True, False]})
    write_table(table, tmp_path / "t.xlsx")
    rows = openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows(min_row=2)
    assert [[(cell.value, cell.data_type) for cell in row] for row in rows] == [
        [("=1+1", "s"), (-1, "n"), (True, "b")],
        [("007", "s"), (str(2**60), "s"), (False, "b")],
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_lists_read_back_as_choices(tmp_path, kind):
    table = pd.DataFrame({"item": [1, 2, 3], "label": [["a", "b"], [], None]})
    write_table(table, tmp_path / f"t.{kind}")
    said = read_labels(tmp_path / f"t.{kind}", multi=True).choices["b"]
    assert said.votes().tolist() == [[0, 1], [1, 0], [0, 0]]


def test_json_keeps_types(tmp_path):
    table = pd.DataFrame({"item": ["007"], "label": [2**60], "p": pd.array([0.1], "float32")})
    write_table(table, tmp_path / "t.jsonl")
    assert json.loads((tmp_path / "t.jsonl").read_text()) == {
        "item": "007",
        "label": 2**60,
        "p": 0.1,
    }


@pytest.mark.parametrize("column", [["a", "b" * 40_000], range(2**20)])
def test_a_failed_write_leaves_the_old_file(tmp_path, column):
    path = tmp_path / "t.xlsx"
    path.write_text("old")
    with pytest.raises(ValueError, match=r"write \.csv or \.parquet instead"):
        write_table(pd.DataFrame({"item": column}), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
