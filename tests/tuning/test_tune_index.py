import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import harness
from harness.cluster.batches import bulk_load, multi_search, refresh
from harness.cluster.client import connect
from harness.cluster.indices import fingerprint
from harness.evaluators import pooling
from harness.stats.measures import Measure
from harness.stats.metrics import score_rankings
from tests.support.engines import require
from tests.support.made_up import generate, run_command, scratch_indices_in, user_index, write_study
from tests.support.proxy import proxy

OWN_QUERY = {
    "function_score": {
        "query": {
            "bool": {
                "must": {"multi_match": {"query": "{{query}}", "fields": ["title^{{title=0.5}}", "text"]}},
                "should": {"match_phrase": {"title": {"query": "{{query}}", "boost": "{{phrase=0.1}}"}}},
                "filter": {"term": {"stock": True}},
            }
        },
        "functions": [{"field_value_factor": {"field": "popularity", "modifier": "log1p"}, "weight": "{{popular=2}}"}],
        "boost_mode": "sum",
    }
}


def own_score(cluster, index, run, search_type="query_then_fetch"):
    """The baseline's validation score, by searches of our own."""
    held_out = [labelled for labelled in run.queries if labelled.split == "validation"]
    bodies = [
        {"query": {"multi_match": {"query": labelled.query.text, "fields": ["title", "text"]}}} for labelled in held_out
    ]
    answers = multi_search(cluster, index, bodies, header={"search_type": search_type})
    rankings = [[hit["_id"] for hit in answer["hits"]["hits"]] for answer in answers]
    return np.mean(
        score_rankings([Measure.parse("nDCG@10")], rankings, [labelled.grades for labelled in held_out])["nDCG@10"]
    )


def delete_some(cluster, index):
    """Leaves deleted documents that still count in the statistics."""
    texts = generate()[1].values()
    bulk_load(cluster, index, [(f"gone{n}", {"title": text, "text": "gone"}) for n, text in enumerate(texts)])
    bulk_load(cluster, index, [(f"gone{n}", {"text": "replaced"}) for n in range(0, len(texts), 8)])


def test_an_own_query_on_an_alias_replays_and_the_index_is_only_read(cluster, engine_url, tmp_path):
    rows = [(query, f"SKU-{int(document[1:]):04}", grade) for query, document, grade in generate()[2]]
    with user_index(cluster, settings={"number_of_shards": 3}) as alias, proxy(engine_url) as watched:
        before = fingerprint(cluster, alias)
        study = write_study(tmp_path, index=alias, id_field="sku", query=OWN_QUERY, fields=None, rows=rows)
        run = harness.tune(study, url=watched.url, out=tmp_path / "run")
        assert fingerprint(cluster, alias) == before
    assert (run.result["evaluator"], run.verdict) == ("replay", "adopt")
    assert run.settings("baseline").values["title"] == 0.5
    assert run.settings("defaults").values["title"] == 1
    assert not [request.path for request in watched.requests if request.writes and alias in request.path]
    made = scratch_indices_in(watched.requests)
    assert made and not any(cluster.find(f"/{index}") for index in made)
    assert all(word in run_command("compare", run.path).stdout for word in ("defaults", "current", "tuned"))
    assert harness.verify(run).ok
    assert run.read_json("evidence.json")["missing"] == {}


@pytest.mark.parametrize("search_type", ["query_then_fetch", "dfs_query_then_fetch"])
def test_five_shards_with_replicas_and_deletions_give_the_users_own_figures_twice(two_node_url, tmp_path, search_type):
    settings = {"number_of_shards": 5, "number_of_replicas": 1}
    with connect(two_node_url) as cluster, user_index(cluster, settings=settings) as alias:
        cluster.request("GET", f"/_cluster/health/{alias}", params={"wait_for_status": "green"})
        delete_some(cluster, alias)
        study = write_study(tmp_path, index=alias, search_type=search_type)
        first, second = (harness.tune(study, url=two_node_url, out=tmp_path / out, cache=False) for out in "ab")
        assert first.result["validation"]["baseline"] == pytest.approx(own_score(cluster, alias, first, search_type))
    assert first.result["evaluator"] == "replay"
    assert first.read("trials.jsonl") == second.read("trials.jsonl")
    assert first.result["validation"] == second.result["validation"]


def test_a_clause_that_cannot_be_replayed_is_named_and_runs_live(main_cluster, main_url, tmp_path):
    query = {"more_like_this": {"like": "{{query}}", "fields": ["title", "text"], "min_term_freq": 1}}
    with user_index(main_cluster) as alias:
        study = write_study(tmp_path, queries=30, index=alias, query=query, fields=None)
        run = harness.tune(study, url=main_url, out=tmp_path / "run", trials=6)
    assert run.result["evaluator"] == "live"
    assert "more_like_this" in run.result["why_live"]


@pytest.mark.parametrize("option", ["--dry-run", "--read-only"])
def test_some_options_create_nothing(main_cluster, main_url, tmp_path, option):
    with user_index(main_cluster) as alias, proxy(main_url) as watched:
        done = run_command(
            "tune", write_study(tmp_path, index=alias), "--url", watched.url, "--out", tmp_path / "run", option
        )
    assert done.returncode == 0, done.stderr
    assert not [request.path for request in watched.requests if request.writes]
    assert ("B each" in done.stdout) == (option == "--dry-run") != (tmp_path / "run").exists()


def test_writes_during_a_study_are_noticed_and_do_not_stop_replay(main_cluster, main_url, tmp_path):
    ended = threading.Event()

    def keep_writing(alias):
        for number in range(2000):
            if ended.wait(0.05):
                return
            main_cluster.request("PUT", f"/{alias}/_doc/new{number}", body={"title": "new", "text": "a new text"})
            refresh(main_cluster, alias)

    with user_index(main_cluster) as alias, ThreadPoolExecutor() as threads:
        threads.submit(keep_writing, alias)
        try:
            run = harness.tune(write_study(tmp_path, index=alias), url=main_url, out=tmp_path / "run")
        finally:
            ended.set()
    assert (run.result["evaluator"], run.verdict) == ("replay", "adopt")
    assert any("changed during the study" in note for note in run.result["notes"])


def test_two_runs_at_once_do_not_disturb_each_other(main_cluster, main_url, tmp_path):
    with user_index(main_cluster) as alias, ThreadPoolExecutor() as threads:
        study = write_study(tmp_path, index=alias)
        done = list(
            threads.map(lambda out: run_command("tune", study, "--url", main_url, "--out", tmp_path / out), "ab")
        )
    assert [process.returncode for process in done] == [0, 0], done
    first, second = (harness.open_run(tmp_path / out).result for out in "ab")
    assert (first["settings"], first["validation"]) == (second["settings"], second["validation"])


def test_a_large_index_is_pooled_and_the_pools_hold_the_winners_hits(main_cluster, main_url, tmp_path, monkeypatch):
    monkeypatch.setattr(pooling, "MAX_WHOLE_DOCUMENTS", 0)
    query = {"multi_match": {"query": "{{query}} filler1 filler2 filler3", "fields": ["title^{{title=1}}", "text"]}}
    with user_index(main_cluster, settings={"number_of_shards": 2}) as alias:
        study = write_study(tmp_path, index=alias, query=query, fields=None)
        first, second = (harness.tune(study, url=main_url, out=tmp_path / out) for out in "ab")
    assert (first.result["evaluator"], first.result["capture"], first.verdict) == ("replay", "pooled", "adopt")
    assert first.read("trials.jsonl") == second.read("trials.jsonl")


def test_a_stored_search_template_with_a_parameter_for_each_query(main_cluster, main_url, tmp_path):
    require(main_cluster, "lang-mustache")
    source = """{"query": {"bool": {"must": {"multi_match": {"query": "{{query}}", "fields": ["title^{{t}}", "text"]}}
        {{#stocked}}, "filter": {"term": {"stock": true}} {{/stocked}} } } }"""
    with user_index(main_cluster) as alias:
        main_cluster.request("PUT", f"/_scripts/{alias}", body={"script": {"lang": "mustache", "source": source}})
        template = {"id": alias, "params": {"t": 0.5}}
        study = write_study(tmp_path, index=alias, search_template=template, parameters={"t": [0.2, 8]}, fields=None)
        queries = tmp_path / "queries.jsonl"
        queries.write_text(queries.read_text().replace("}", ', "stocked": true}', 80))
        try:
            run = harness.tune(study, url=main_url, out=tmp_path / "run")
        finally:
            main_cluster.request("DELETE", f"/_scripts/{alias}")
    assert (run.result["evaluator"], run.verdict) == ("replay", "adopt")
    assert "{{#stocked}}" in run.search_template()["source"]
    out_of_stock = {name for name, document in generate()[0].items() if not document["stock"]}
    shown = {query for query, hits in run.rankings["tuned"].items() if out_of_stock & set(hits)}
    assert shown and all(int(query[1:]) >= 80 for query in shown)


def test_init_tune_and_explain(cluster, engine_url, tmp_path):
    write_study(tmp_path).unlink()
    with user_index(cluster) as alias:
        files = {"judgments": tmp_path / "qrels.tsv", "queries": tmp_path / "queries.jsonl"}
        harness.init(alias, url=engine_url, out=tmp_path / "study.yaml", **files)
        run = harness.tune(tmp_path / "study.yaml", url=engine_url, out=tmp_path / "run", trials=100)
        done = run_command("explain", run.path, "q1", "--url", engine_url)
    assert (run.result["evaluator"], run.verdict, done.returncode) == ("replay", "adopt", 0), done.stderr
    assert run.rankings["tuned"]["q1"][0] in done.stdout


def test_tune_apply_and_rollback(cluster, engine_url, tmp_path):
    with user_index(cluster, settings={"number_of_shards": 3}) as alias:
        run = harness.tune(
            write_study(tmp_path, index=alias, parameters={"boost": 1}), url=engine_url, out=tmp_path / "run"
        )
        harness.apply(run, url=engine_url, rebuild=True)
        (applied,) = cluster.request("GET", f"/{alias}")
        after = own_score(cluster, alias, run)
        harness.rollback(run, url=engine_url)
        assert applied != f"{alias}-1"
        assert after > own_score(cluster, alias, run) == pytest.approx(run.result["validation"]["baseline"])
