"""Studies of an alias over several indices, and of a data stream."""

import uuid
from contextlib import contextmanager

import pytest

import harness
from harness.cluster.batches import bulk_load, bulk_write, multi_search, refresh
from harness.cluster.client import encode
from harness.evaluators import pooling
from harness.util.errors import StudyError
from tests.support.made_up import MAPPINGS, generate, write_study
from tests.support.proxy import proxy

FIELDS = MAPPINGS["properties"]


@contextmanager
def alias_of(cluster, *, older=None, alias_options=None, same_ids=False):
    """The collection in two indices of unlike size and shards. `older` replaces keys of the first one's body."""
    alias, documents = f"several-{uuid.uuid4().hex[:8]}", list(generate()[0].items())
    try:
        for name, shards, part, changes in [
            ("a", 2, documents[::3], older or {}),
            (
                "b",
                3,
                documents[1::3] + documents[2::3],
                {"mappings": {"properties": FIELDS | {"new": {"type": "text"}}}},
            ),
        ]:
            body = {"mappings": MAPPINGS, "aliases": {alias: (alias_options or {}).get(name, {})}} | changes
            body["settings"] = {"number_of_shards": shards, "number_of_replicas": 0, **body.get("settings", {})}
            cluster.request("PUT", f"/{alias}-{name}", body=body)
            bulk_load(cluster, f"{alias}-{name}", [(str(n) if same_ids else k, d) for n, (k, d) in enumerate(part)])
        yield alias
    finally:
        for index in cluster.find(f"/{alias}*", params={"expand_wildcards": "all"}):
            cluster.request("DELETE", f"/{index}")


def real_rankings(cluster, name, run, variant, key=lambda hit: hit["_id"]):
    bodies = [
        {"query": {"multi_match": run.search_template(variant)["source"]["query"]["multi_match"] | {"query": text}}}
        for text in (labelled.query.text for labelled in run.queries)
    ]
    answers = multi_search(cluster, name, bodies, keep="hits.hits._id,hits.hits._source.sku")
    return {row.query.id: [*map(key, found["hits"]["hits"])] for row, found in zip(run.queries, answers, strict=True)}


def test_an_alias_is_tuned_and_applied_one_index_at_a_time(cluster, engine_url, tmp_path):
    with alias_of(cluster, alias_options={"a": {"filter": {"term": {"stock": True}}}}) as alias:
        run = harness.tune(
            write_study(tmp_path, index=alias, parameters={"boost": 1}), url=engine_url, out=tmp_path / "r"
        )
        assert (run.summary.evaluator, run.verdict, run.summary.index.shards) == ("replay", "adopt", 5)
        assert run.summary.by_replay.sample_documents and harness.verify(run).ok
        assert run.read_json("evidence.json")["missing"] == {}
        assert run.rankings["baseline"] == real_rankings(cluster, alias, run, "baseline")
        with pytest.raises(StudyError, match=f"--index {alias}-a.*--index {alias}-b"):
            harness.apply(run, url=engine_url)
        for name in "ab":
            harness.apply(run, url=engine_url, index=f"{alias}-{name}", rebuild=name == "b")
        real = real_rankings(cluster, alias, run, run.candidate)
        assert sum(hits == real[query] for query, hits in run.rankings[run.candidate].items()) >= 0.95 * len(real)


def test_indices_may_share_ids_and_be_pooled(main_cluster, main_url, tmp_path, monkeypatch):
    monkeypatch.setattr(pooling, "MAX_WHOLE_DOCUMENTS", 0)
    rows = [(query, f"SKU-{int(document[1:]):04}", grade) for query, document, grade in generate()[2]]
    with alias_of(main_cluster, same_ids=True) as alias:
        study = write_study(tmp_path, index=alias, id_field="sku", rows=rows, search_type="dfs_query_then_fetch")
        run = harness.tune(study, url=main_url, out=tmp_path / "run")
    assert (run.summary.evaluator, run.summary.capture, run.verdict) == ("replay", "pooled", "adopt")
    assert run.summary.by_replay.unproven == 0


@pytest.mark.parametrize(
    ("older", "named"),
    [
        ({"mappings": {"properties": FIELDS | {"text": {"type": "text", "norms": False}}}}, "the norms of 'text'"),
        ({"mappings": {"properties": FIELDS | {"title": {"type": "keyword"}}}}, "the type of 'title'.*keyword"),
        ({"settings": {"similarity.default": {"type": "BM25", "b": 0.3}}}, r"b of 'title': it is 0\.3"),
        ({"settings": {"analysis.analyzer.default.tokenizer": "whitespace"}}, "default.tokenizer of 'title'"),
    ],
)
def test_a_difference_in_a_searched_field_is_named(main_cluster, main_url, tmp_path, older, named):
    with alias_of(main_cluster, older=older) as alias, pytest.raises(StudyError, match=named):
        harness.tune(write_study(tmp_path, index=alias), url=main_url, out=tmp_path / "run")


def test_a_data_stream_is_tuned_and_its_next_index_gets_the_settings(main_cluster, main_url, tmp_path):
    cluster, stream = main_cluster, f"stream-{uuid.uuid4().hex[:8]}"
    template = {"settings": {"number_of_replicas": 0}, "mappings": MAPPINGS}
    body = {"index_patterns": [f"{stream}*"], "data_stream": {}, "template": template, "priority": 500}
    cluster.request("PUT", f"/_index_template/{stream}", body=body)
    documents = list(generate()[0].items())
    try:
        for part in (documents[::2], documents[1::2]):
            lines = (({"create": {"_id": id_}}, source | {"@timestamp": "2020-01-01"}) for id_, source in part)
            bulk_write(cluster, stream, (b"\n".join(map(encode, pair)) for pair in lines))
            refresh(cluster, stream)
            cluster.request("POST", f"/{stream}/_rollover")
        with proxy(main_url) as watched:
            study = write_study(tmp_path, index=stream, parameters={"boost": 1})
            run = harness.tune(study, url=watched.url, out=tmp_path / "run")
        assert (run.summary.evaluator, run.verdict) == ("replay", "adopt") and run.summary.by_replay.sample_documents
        assert not [request.path for request in watched.requests if request.writes and stream in request.path]
        with pytest.raises(StudyError, match=f"push.*{stream}/_rollover"):
            harness.apply(run, url=main_url)
        harness.push(run, url=main_url, name=stream)
        newest = cluster.request("POST", f"/{stream}/_rollover")["new_index"]
        assert "similarity" in cluster.request("GET", f"/{newest}")[newest]["settings"]["index"]
    finally:
        cluster.request("DELETE", f"/_data_stream/{stream}")
        cluster.request("DELETE", f"/_index_template/{stream}")
