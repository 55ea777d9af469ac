"""Tuning an index whose default search pipeline changes what searches return."""

from contextlib import contextmanager

import pytest

import harness
from tests.support.engines import require
from tests.support.made_up import generate, user_index, write_study
from tests.support.proxy import proxy, refuse

POPULAR = {"filter_query": {"query": {"range": {"popularity": {"gt": 15}}}}}
RENAMES = [{"rename_field": {"field": name, "target_field": f"shown_{name}"}} for name in ("text", "sku")]
FILTERING = {"request_processors": [POPULAR], "response_processors": RENAMES}
CUTTING = {"response_processors": [{"truncate_hits": {"target_size": 3}}]}


@contextmanager
def piped_index(cluster, pipeline):
    require(cluster, "search-pipeline-common")
    with user_index(cluster, settings={"number_of_shards": 2}) as alias:
        cluster.request("PUT", f"/_search/pipeline/{alias}", body=pipeline)
        cluster.request("PUT", f"/{alias}/_settings", body={"index.search.default_pipeline": alias})
        try:
            yield alias
        finally:
            cluster.request("DELETE", f"/_search/pipeline/{alias}")


def test_both_variants_are_filtered_as_the_users_searches_are_and_replay_agrees(cluster, engine_url, tmp_path):
    documents, _, rows = generate()
    rows = [(query, documents[name]["sku"], grade) for query, name, grade in rows]
    with piped_index(cluster, FILTERING) as alias:
        study = write_study(tmp_path, index=alias, id_field="sku", rows=rows, parameters={"boost": 1})
        run = harness.tune(study, url=engine_url, out=tmp_path / "run")
        query = run.queries[0].query
        body = {"query": {"multi_match": {"query": query.text, "fields": ["title", "text"]}}}
        theirs = cluster.request("POST", f"/{alias}/_search", body=body)["hits"]["hits"]
    assert (run.result["evaluator"], run.result["index"]["documents"]) == ("replay", len(documents))
    assert run.change("tuned").similarities
    assert run.rankings["baseline"][query.id] == [hit["_source"]["shown_sku"] for hit in theirs]
    popular = {document["sku"] for document in documents.values() if document["popularity"] > 15}
    for rankings in run.rankings.values():
        shown = {key for hits in rankings.values() for key in hits}
        assert shown and shown <= popular
    assert run.read_json("evidence.json")["missing"] == {}
    assert not any("fresh copy" in note for note in run.result["notes"])


@pytest.mark.parametrize(("rules", "cause"), [([], "truncate_hits"), ([refuse("_search/pipeline")], "may not read")])
def test_another_pipeline_is_tuned_live(main_cluster, main_url, tmp_path, rules, cause):
    with piped_index(main_cluster, CUTTING) as alias, proxy(main_url, *rules) as front:
        study = write_study(tmp_path, index=alias, queries=30, parameters={"boost": 1})
        run = harness.tune(study, url=front.url, out=tmp_path / "run", trials=6)
    assert cause in run.result["why_live"]
    assert {len(hits) for rankings in run.rankings.values() for hits in rankings.values()} == {3}
    assert run.result["judgments"]["missing_documents"] == 0
