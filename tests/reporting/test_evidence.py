"""What is measured for the report, on every kind of study."""

import json
import uuid
from collections import Counter

import pytest

from harness.cluster.batches import bulk_load
from harness.evaluators import pooling
from harness.ranking.models import Bm25F
from harness.tuning import saving
from harness.tuning.evaluating import evaluate
from harness.tuning.evidence import lengths, sweeps
from harness.tuning.tune import tune
from tests.reporting.diagnosis.corpora import make_topics, ordinary, tuned, won_by_both_fields, write_study
from tests.support.proxy import proxy, read_only, refuse


def evidence_of(run):
    evidence = run.read_json("evidence.json")
    assert evidence["missing"] == {}
    assert b"NaN" not in run.read("report.html") and b" nan" not in run.read("report.html")
    return evidence


def test_a_heat_map_cell_is_what_the_engine_scores_on_the_training_queries(tmp_path, main_url):
    run = tuned(tmp_path, main_url, make_topics(ordinary))
    evidence = evidence_of(run)
    (heat,) = [grid for grid in evidence["sweeps"]["maps"] if grid["field"] == "text"]
    values = {"k1.text": heat["k1"]["values"][5], "b.text": heat["b"]["values"][1]}
    rows = evaluate(run, settings=run.settings("tuned"), values=values, split="train", url=main_url).rows
    assert heat["scores"][1][5] == pytest.approx(rows[0]["tuned"], abs=1e-5)
    assert sorted(evidence["sweeps"]["queries"]) == sorted(run.result["split"]["train"])

    counted = Counter(
        len(document["title"].split()) for topic in make_topics(ordinary) for _, document in topic.documents
    )
    titles = evidence["lengths"]["fields"]["title"]
    assert dict(zip(titles["lengths"], titles["counts"], strict=True)) == counted
    assert min(evidence["size"].values()) > 5000


def test_a_large_study_is_sampled_without_bias(tmp_path, main_url, monkeypatch):
    def fill(topic):
        ordinary(topic)
        # No query finds these, so no pool holds them, and they lie at the end of the index.
        for _ in range(360 if topic.number == 59 else 0):
            topic.add(None, (0, 3))

    monkeypatch.setattr(pooling, "MAX_WHOLE_DOCUMENTS", 0)
    monkeypatch.setattr(lengths, "_SAMPLED_DOCUMENTS", 300)
    monkeypatch.setattr(sweeps, "_MOST_RANKINGS", 0)
    monkeypatch.setattr(sweeps, "_FEWEST_QUERIES", 15)
    run = tuned(tmp_path, main_url, make_topics(fill))
    evidence = evidence_of(run)
    text = evidence["lengths"]["fields"]["text"]
    assert (run.result["capture"], text["lengths"][0]) == ("pooled", 3)
    assert 100 < text["counts"][0] < 200

    sample, line = evidence["sweeps"]["queries"], evidence["sweeps"]["parameters"][0]
    scores = [
        row["nDCG@10"] for row in run.read_lines("scores.jsonl") if row["side"] == "tuned" and row["query"] in sample
    ]
    at_winner = line["scores"][line["values"].index(run.settings("tuned").values[line["name"]])]
    assert len(scores) == 15 and at_winner == pytest.approx(sum(scores) / 15, abs=1e-5)
    assert "a random 15 of" in run.read("report.html").decode()


@pytest.mark.parametrize(
    ("keys", "maps", "shown"),
    [
        ({"model": "tfidf"}, [], "scripted similarity"),
        ({"model": "bm25plus"}, ["title", "text"], "scripted similarity"),
        ({"query": {"match": {"text": "{{query}}"}}, "fields": ["text"]}, ["text"], "nothing reliably better"),
        ({"parameters": {"k1.text": 1.2, "boost": 1}}, ["title"], "Adopt"),
        ({"parameters": {"k1": 1.2, "b": 0.75, "boost": 1, "tie_breaker": 0}}, [], "nothing reliably better"),
        ({"fields": ["title", "text^2"], "metric": "AP"}, ["title", "text"], "Engine defaults"),
        ({"evaluator": "live", "search": {"trials": 6}}, ["title", "text"], "best nearby trial"),
    ],
)
def test_other_kinds_of_study_get_their_report(tmp_path, main_url, keys, maps, shown):
    run = tuned(tmp_path, main_url, make_topics(won_by_both_fields, 40), **keys)
    assert [grid["field"] for grid in evidence_of(run)["sweeps"]["maps"]] == maps
    assert shown in run.read("report.html").decode()


def test_bm25f_has_one_heat_map_for_all_fields(tmp_path, main_url, main_cluster):
    if main_cluster.info.release < Bm25F.since[main_cluster.info.distribution]:
        pytest.skip("this engine has no combined_fields")

    def fill(topic):
        topic.add(1, (3, 20), (2, 4))
        topic.add(0, (4, 20), (0, 4))
        topic.add(0, (0, 20), (3, 6))

    run = tuned(tmp_path, main_url, make_topics(fill, 40), model="bm25f")
    assert [grid["field"] for grid in evidence_of(run)["sweeps"]["maps"]] == [None]
    assert "<figcaption>all fields" in run.read("report.html").decode()


def test_short_and_long_queries_get_their_own_maps_and_curves(tmp_path, main_url):
    def fill(topic):
        is_long = topic.number % 2
        topic.text += "".join(f" {term}{end}" for term in topic.terms for end in "ao") * is_long
        topic.add(is_long, (3, 40))
        topic.add(1 - is_long, (1, 10))

    options = {"fields": ["text"], "by_length": 4, "search": {"trials": 200}}
    run = tuned(tmp_path, main_url, make_topics(fill), **options)
    assert [grid["field"] for grid in evidence_of(run)["sweeps"]["maps"]] == ["text", "text.long"]
    assert run.read("report.html").count(b'class="line tuned long"') == 2


def test_searches_are_timed_in_turn_and_uncached(tmp_path, main_url):
    with proxy(main_url) as between:
        run = tuned(tmp_path, between.url, make_topics(won_by_both_fields, 40))
    timed = between.sent(r"/_search\?.*filter_path=took")
    latency = evidence_of(run)["latency"]
    assert len(timed) > 2 * latency["searches"] >= 10
    assert all("request_cache=false" in request.target for request in timed)
    sent = [json.loads(request.body)["query"]["multi_match"] for request in timed]
    pairs = list(zip(sent[::2], sent[1::2], strict=True))
    assert all(first["query"] == second["query"] and first != second for first, second in pairs)
    assert pairs[0][0] | {"query": ""} == pairs[1][1] | {"query": ""}
    assert 0 < latency["tuned"]["p50"] <= latency["tuned"]["p95"]


def test_read_only_credentials_lose_the_size_and_nothing_else(tmp_path, main_url, main_cluster):
    def fill(topic):
        topic.add(1, (2, 20))
        topic.add(0, (1, 6))

    study = write_study(tmp_path, make_topics(fill, 40), fields=["text"], index=f"report-{uuid.uuid4().hex}")
    del study["corpus"]
    rows = map(json.loads, (tmp_path / "corpus.jsonl").read_text().splitlines())
    main_cluster.request("PUT", study["index"], body={"settings": {"number_of_replicas": 0}})
    try:
        bulk_load(main_cluster, study["index"], ((row.pop("_id"), row) for row in rows))
        with proxy(main_url, read_only(), refuse("/_segments")) as between:
            run = tune(study, url=between.url, out=tmp_path / "run", read_only=True)
    finally:
        main_cluster.request("DELETE", study["index"])
    assert list(run.read_json("evidence.json")["missing"]) == ["size"]
    for name in ("report.html", "summary.md"):
        assert all(text in run.read(name).decode() for text in ("index size could not be had", "P95"))


def test_a_fault_in_the_report_does_not_lose_the_run(tmp_path, main_url, monkeypatch):
    monkeypatch.setattr(saving, "write_report", lambda run: 1 / 0)
    with pytest.warns(UserWarning, match="report could not be written"):
        run = tuned(tmp_path, main_url, make_topics(won_by_both_fields, 40))
    assert run.verdict == "adopt" and (run.path / "manifest.json").exists()
