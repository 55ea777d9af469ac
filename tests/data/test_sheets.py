import csv

import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness.data.dataset import load_dataset
from harness.data.sheets import write_sheet
from harness.data.sources import JudgmentsSource
from harness.data.tables import read_table

FORMULAS = ["=1+1", "+a", "-b", "@c", "'=d"]
TEXT = st.text("a07 ,;|\t\n\"'=+-@#\\{<é東", min_size=1, max_size=8)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(rows=st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=4))
@example(rows=[(text, "007") for text in FORMULAS])
def test_a_sheet_reads_back_as_the_same_text(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"sheet{suffix}"
    rows = [["q1", *row] for row in rows]
    write_sheet(path, pd.DataFrame(rows, columns=["query_id", "query", "docid"]))
    assert [cells for _, cells in read_table(path, known=["query", "docid"]).rows] == rows


def test_no_cell_is_a_formula(tmp_path):
    frame = pd.DataFrame({"query": FORMULAS})
    write_sheet(tmp_path / "a.csv", frame)
    write_sheet(tmp_path / "a.xlsx", frame)
    assert {row[0][0] for row in csv.reader((tmp_path / "a.csv").read_text().splitlines()[1:])} == {"'"}
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]} == {"s"}


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_partly_graded_sheet_is_judgments(tmp_path, name):
    columns = {"query_id": "007", "query": "=1+1", "docid": ["-a", "b", "c"], "rating": [2, None, -1]}
    write_sheet(
        tmp_path / name, pd.DataFrame({**columns, "label": "own", "id": "x", "weight": [1, 2, 3], "judge": "y"})
    )
    dataset = load_dataset(JudgmentsSource(path=tmp_path / name))
    assert dataset.grades == {"007": {"-a": 2, "c": -1}}
    assert (dataset.queries[0].text, dataset.queries[0].weight) == ("=1+1", 1)
