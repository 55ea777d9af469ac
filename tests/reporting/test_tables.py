"""The labels and figures of the report's tables and charts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.ranking.parameters import Settings
from harness.reporting import charts, tables
from harness.reporting.diagnosis.case import Case
from harness.runs.run import open_run
from harness.tuning.evidence.sweeps import within_noise
from harness.util.text import signed


@pytest.fixture
def case():
    return Case(open_run(Path(__file__).parents[1] / "runs/format-1"))


def texts(table):
    return [[cell.text for cell in row] for row in table.rows]


def test_marks_and_fields_of_one_name_get_distinct_rows(case):
    values = {"title": 3, "title.exact": 2, "k1.title": 1.2, "k1.title.exact": 0.5}
    result = replace(case.result, settings={"baseline": Settings("bm25/query", values)})
    assert texts(tables.settings_table(result, ["baseline"])) == [
        ["Model", "bm25"],
        ["{{title}} in your query", "3"],
        ["{{title.exact}} in your query", "2"],
        ["Field title", "k1\u00a01.2"],
        ["Field title.exact", "k1\u00a00.5"],
    ]


@given(st.floats(-1, 1) | st.floats(-1e-4, 1e-4), st.integers(2, 4))
def test_a_change_has_a_sign_unless_it_reads_as_zero(change, places):
    text = signed(change, places)
    assert float(text) == round(change, places)
    assert (text[0] in "+-") == (float(text) != 0)


def test_no_table_shows_a_negative_zero(case):
    rows = [row | {"gain": -1e-5, "low": -2e-5, "high": -0.0} for row in case.result.comparison]
    table = tables.metrics_table(replace(case.result, comparison=rows), "validation")
    assert texts(table)[0][-3:-1] == ["0.0000", "0.0000 to 0.0000"]


def test_a_time_below_what_the_engine_counts_is_no_figure(case):
    timing = {"p50": 2.0, "p95": 3.0}
    sides = {"baseline": timing | {"in_engine": 0.02}, "tuned": timing | {"in_engine": 1.5}}
    case.evidence = {"latency": {"searches": 100, "slower": 100, **sides}}
    assert texts(tables.cost_table(case))[2] == ["Mean time in the engine", "under 1 ms", "1.5 ms", "–"]


def test_an_outline_follows_the_edge_of_its_region():
    edges = charts.outline([[False, True, True], [False, False, False]]).split("M")[1:]
    assert sorted(edges) == ["1 0h1", "1 0v1", "1 1h1", "2 0h1", "2 1h1", "3 0v1"]


def test_a_small_steady_gap_is_real_and_a_larger_erratic_one_is_noise():
    best, swings = np.full(100, 0.5), np.resize([0.3, -0.3], 100)
    scores = np.array([best - 0.01, best, best - 0.03 + swings, best - 0.2 + swings])
    assert within_noise(scores, np.arange(100), np.ones(100)).tolist() == [False, True, True, False]
