"""`explain` on bare numbers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from harness.cli.app import build_app
from harness.tools.explain.textbook import explain_numbers
from harness.util.errors import StudyError


@pytest.mark.parametrize(("tf", "dl", "score"), [(3, 100, 3.557), (6, 200, 3.689), (1, 50, 2.846)])
def test_scores_follow_the_textbook(tf, dl, score):
    assert round(explain_numbers(tf=tf, dl=dl, avgdl=100, df=10, docs=100).score, 3) == score


@pytest.mark.parametrize(("tf", "score"), [(0, 0), (1, 2), (3, 3), (9, 3.6)])
def test_frequency_saturates(tf, score):
    assert explain_numbers(tf=tf, idf=2, k1=1, b=0).score == pytest.approx(score)


def test_the_engines_differences_are_named():
    line = ["explain", "--tf", "3", "--dl", "100", "--avgdl", "100", "--df", "10", "--docs", "100"]
    shown = CliRunner().invoke(build_app(), line).stdout
    assert shown.startswith("3.557")
    assert "100 is stored as 96" in shown
    assert "1 + k1" in shown
    engines = json.loads(CliRunner().invoke(build_app(), [*line, "--json"]).stdout)["engines"]
    assert engines["Elasticsearch, OpenSearch 2"] == pytest.approx(2.26374 * 6.6 / (3 + 1.2 * 0.97), rel=1e-5)
    assert engines["OpenSearch 3"] == pytest.approx(engines["Elasticsearch, OpenSearch 2"] / 2.2)


def test_other_models():
    assert explain_numbers(tf=1, idf=2, k1=1, b=0, model="BM25+", delta=0.5).score == pytest.approx(3)
    assert explain_numbers(tf=4, dl=16, df=9, docs=9, model="tfidf").score == pytest.approx(0.5)


@given(st.integers(1, 1000), st.integers(1, 10_000), st.just(0) | st.floats(0.001, 8), st.floats(0, 1))
def test_a_score_never_passes_its_ceiling(tf, dl, k1, b):
    assert 0 < explain_numbers(tf=tf, dl=dl, avgdl=50, idf=2, k1=k1, b=b).score <= 2 * (1 + k1) + 1e-9


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ({"df": 10}, "--df and --docs"),
        ({"df": 11, "docs": 10}, "more than --docs"),
        ({"idf": 1, "b": 2}, "'b' must be between 0 and 1"),
        ({"idf": 1, "dl": 5}, "both --dl and --avgdl"),
        ({"idf": 1, "dl": 5, "avgdl": 0}, "--avgdl must be above 0"),
        ({"idf": float("nan")}, "--idf must be a number"),
        ({"idf": 1, "model": "bm26"}, "Did you mean"),
    ],
)
def test_impossible_numbers_are_refused(numbers, message):
    with pytest.raises(StudyError, match=message):
        explain_numbers(tf=1, **numbers)
