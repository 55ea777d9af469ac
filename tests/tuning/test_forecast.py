"""`check` and a dry run say how a study will run."""

import pytest

from harness.tools.check.check import check
from harness.tuning.costs import Costs
from harness.tuning.preview import preview
from harness.tuning.tune import tune
from tests.support.made_up import user_index, write_study
from tests.support.proxy import proxy, refuse

MATCH = {"match": {"title": {"query": "{{query}}", "boost": "{{title=2}}"}}}
UNREPLAYED = {
    "bool": {
        "should": [
            {"match_phrase": {"title": {"query": "{{query}}", "slop": "{{slop=1}}"}}},
            {"more_like_this": {"fields": ["text"], "like": "{{query}}", "min_term_freq": 1, "min_doc_freq": 1}},
        ]
    }
}


@pytest.fixture(scope="module")
def index(main_cluster):
    with user_index(main_cluster) as alias:
        yield alias


@pytest.mark.parametrize(
    ("keys", "rules", "evaluator"),
    [
        ({"query": MATCH}, [], "replay"),
        ({"query": MATCH, "evaluator": "live"}, [], "live"),
        ({"query": UNREPLAYED}, [], "live"),
        ({"query": MATCH}, [refuse("termvectors")], "live"),
    ],
)
def test_check_and_a_dry_run_name_the_evaluator_that_tune_uses(tmp_path, index, main_url, keys, rules, evaluator):
    study = write_study(tmp_path, queries=30, index=index, fields=None, search={"trials": 2}, **keys)
    with proxy(main_url, *rules) as seen:
        found, lines = check(study, url=seen.url).as_json(), preview(study, url=seen.url)
        assert not [request for request in seen.requests if request.writes]
        run = tune(study, url=seen.url, out=tmp_path / "run", read_only=True)
    assert found["evaluator"] == run.result["evaluator"] == evaluator
    assert bool(found["replay_obstacles"]) == (evaluator == "live" and "evaluator" not in keys)
    assert ("Would replay, and take about" in "\n".join(lines)) == (evaluator == "replay")


def test_every_clause_that_prevents_replay_is_named_without_an_engine(tmp_path):
    checked = check(write_study(tmp_path, queries=30, query=UNREPLAYED))
    assert checked.summary["evaluator"] == "live"
    slop, similar = checked.summary["replay_obstacles"]
    assert ("slop" in slop, "more_like_this" in similar) == (True, True)
    assert check(write_study(tmp_path, queries=30)).summary["evaluator"] == "replay"


def test_a_live_estimate_grows_with_the_searches_that_trials_send():
    costs = Costs(0.01, 700, 300, 1e6, 1, changes_similarity=False, is_corpus=False)
    assert costs.study_seconds(110, replays=False) - costs.study_seconds(10, replays=False) == pytest.approx(700)
    assert costs.study_seconds(2000, replays=True) < costs.study_seconds(100, replays=False) / 5
