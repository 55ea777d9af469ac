"""Queries that are documents too."""

import pandas as pd
import pytest

import harness
from harness.data.dataset import Dataset
from harness.data.types import Query
from harness.deploy.rollout.recheck import exported_template
from harness.tuning.self_hits import self_hit_notes
from tests.support.replay_indices import temporary_index

# Each query is a document, and its one relevant document holds its text among other words.
TEXTS = {f"q{n}": f"topic{n} matter{n}" for n in range(40)}
DOCUMENTS = {key: {"text": text} for key, text in TEXTS.items()}
DOCUMENTS |= {f"a{key}": {"text": f"{text} and an answer"} for key, text in TEXTS.items()}
MUSTACHE = """{"query": {"bool": {"must": {"match": {"text": "{{query}}"}}
    {{#query_id}}, "must_not": {"ids": {"values": ["{{query_id}}"]}}{{/query_id}} }}}"""


def excluding(placeholder):
    return {"bool": {"must": {"match": {"text": "{{query}}"}}, "must_not": {"ids": {"values": [placeholder]}}}}


@pytest.fixture(scope="module")
def study(main_cluster, tmp_path_factory):
    judgments = tmp_path_factory.mktemp("self-hits") / "judgments.csv"
    rows = [{"query_id": key, "query": text, "doc_id": f"a{key}", "grade": 1} for key, text in TEXTS.items()]
    pd.DataFrame(rows).to_csv(judgments, index=False)
    with temporary_index(main_cluster, {"mappings": {"properties": {"text": {"type": "text"}}}}, DOCUMENTS) as index:
        yield {"name": "self-hits", "index": index, "judgments": str(judgments), "fields": ["text"]}


@pytest.mark.parametrize(
    ("keys", "score"),
    [
        ({}, 0.6309),  # The relevant document is second: 1 / log2(3).
        ({"query": excluding("{{_id}}")}, 1),
        ({"search_template": {"source": MUSTACHE}}, 1),
    ],
)
def test_a_study_excludes_self_hits_or_says_that_they_occur(study, main_url, keys, score):
    scored = harness.evaluate(study | keys, split="all", url=main_url)
    assert scored.rows[0]["baseline"] == pytest.approx(score, abs=1e-4)
    assert any("40 of 40 queries checked find themselves" in note for note in scored.notes) == (not keys)


def test_the_exclusion_holds_in_replay_in_the_export_and_in_a_comparison(study, main_cluster, main_url, tmp_path):
    keys = {"query": excluding("{{query_id}}"), "search": {"trials": 10}}
    run = harness.tune(study | keys, url=main_url, out=tmp_path / "run")
    assert (run.summary.evaluator, run.summary.validation["tuned"]) == ("replay", 1)
    assert not harness.verify(run).problems
    assert exported_template(main_cluster, run.search_template()).body(Query("q7", "a"))["query"]["bool"][
        "must_not"
    ] == {"ids": {"values": ["q7"]}}

    (tmp_path / "other").write_text("".join(f"{key} Q0 {key} 1 9 x\n{key} Q0 a{key} 2 8 x\n" for key in TEXTS))
    for other in (tmp_path / "other", {"match": {"text": "{{query}}"}}):
        versus = harness.compare(run, other, url=main_url)
        assert versus.rows[0]["gain"] == 0
        assert "Dropped the other system's hits" in versus.notes[0]


def test_numbered_ids_that_meet_by_chance_are_not_reported(study):
    queries = [Query(str(n), f"oak {n}") for n in range(4)]
    dataset = Dataset(queries, {query.id: {"d": 1} for query in queries})
    documents = {"0": {"text": "oak 0"}, "1": {"text": "pine"}, "2": {"text": "oak"}}
    assert not self_hit_notes(harness.load_study(study), dataset, documents)
    assert self_hit_notes(harness.load_study(study), dataset, documents | {"1": {"text": ["1", "Oak"]}})
