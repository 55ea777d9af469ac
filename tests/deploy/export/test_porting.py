"""Converted boosts, on real engines with and without the factor 1 + k1."""

import random
import uuid
from contextlib import ExitStack, contextmanager

import pytest

from harness.cluster.batches import bulk_load
from harness.cluster.client import connect
from harness.cluster.indices import includes_k1_factor
from harness.data.types import Query
from harness.deploy.export.export import export
from harness.deploy.export.ported import ported_source
from harness.ranking.definition import IndexChange, IndexDefinition
from harness.ranking.porting import Porter
from harness.ranking.template import JsonTemplate
from harness.tuning.tune import tune
from harness.util.errors import RunError
from tests.support import engines
from tests.support.made_up import generate, write_study

WORDS = ["oak", "desk", "lamp", "pine", "chair", "table", "shelf", "oaken"]
SCRIPTED = {"type": "scripted", "script": {"source": "return query.boost * Math.sqrt(doc.freq);"}}
SIMILARITIES = {"short": {"type": "BM25", "k1": 0.3}, "long": {"type": "BM25", "k1": 4, "b": 0.4}, "own": SCRIPTED}
PROPERTIES = {
    "title": {"type": "text", "similarity": "short", "fields": {"plain": {"type": "text"}}},
    "text": {"type": "text", "similarity": "long"},
    "notes": {"type": "text", "similarity": "own"},
    "heading": {"type": "alias", "path": "title"},
    "tag": {"type": "keyword"},
    "stock": {"type": "boolean"},
    "price": {"type": "integer"},
    "reviews": {"type": "nested", "properties": {"body": {"type": "text", "similarity": "long"}}},
}
DEFINITION = IndexDefinition.from_body(
    {"settings": {"number_of_replicas": 0, "similarity": SIMILARITIES}, "mappings": {"properties": PROPERTIES}}
)
Q = "{{query}}"
TITLE, TEXT = {"match": {"title": Q}}, {"match": {"text": {"query": Q, "boost": 0.5}}}
SPANS = [{"span_term": {"text": "oak"}}, {"span_term": {"text": "desk"}}]


def fields(kind, *listed, **options):
    return {"multi_match": {"query": Q, "type": kind, "fields": list(listed), **options}}


def beside_title(clause):
    return {"bool": {"should": [TITLE, clause]}}


CLAUSES = {
    "best_fields": fields("best_fields", "title^2", "text", tie_breaker=0.3),
    "cross_fields": fields("cross_fields", "title", "text^0.5", tie_breaker=0.2),
    "untuned, scripted and keyword fields": fields("most_fields", "title.plain", "notes^3", "tag^2", "heading"),
    "patterns": fields("most_fields", "t*^2", "text^3"),
    "no fields": {"multi_match": {"query": Q}},
    "phrases": beside_title(fields("phrase_prefix", "text", "title.plain")),
    "fuzziness": fields("most_fields", "title", "text", fuzziness=1),
    "filters and constants": {
        "bool": {
            "must": {"dis_max": {"queries": [TITLE, TEXT]}},
            "filter": {"match": {"text": "oak desk pine"}},
            "should": [
                {"term": {"tag": "oak"}},
                {"term": {"stock": {"value": True, "boost": 2}}},
                {"term": {"price": 3}},
                {"terms": {"tag": ["pine"], "boost": 0.2}},
                {"prefix": {"text": "sh"}},
                {"prefix": {"text": {"value": "oa", "rewrite": "scoring_boolean"}}},
                {"constant_score": {"filter": {"match": {"text": "lamp"}}}},
                {"match_phrase": {"text": Q}},
                {"match": {"unmapped": Q}},
            ],
        }
    },
    "functions": {"function_score": {"query": TEXT, "field_value_factor": {"field": "price"}, "boost_mode": "sum"}},
    "boosting": beside_title({"boosting": {"positive": TEXT, "negative": TITLE, "negative_boost": 0.4}}),
    "nested": beside_title({"nested": {"path": "reviews", "query": {"match": {"reviews.body": Q}}}}),
    "spans": beside_title({"span_near": {"clauses": SPANS, "slop": 3}}),
    "simple_query_string": {"simple_query_string": {"query": Q, "fields": ["title", "text"], "flags": "OR|WHITESPACE"}},
    "a boost from the caller": beside_title({"match": {"text": {"query": Q, "boost": "{{weight}}"}}}),
}
SOURCES = {name: {"query": clause} for name, clause in CLAUSES.items()} | {
    "rescore": {"query": TITLE, "rescore": {"window_size": 99, "query": {"rescore_query": TEXT}}},
    "mustache": """{"query": {"bool": {"should": [{"match": {"title": "{{query}}"}}
        {{#weight}}, {"match": {"text": {"query": "{{query}}", "boost": {{weight}} }}}{{/weight}}
        {{^weight}}, {"multi_match": {"query": "{{query}}", "fields": ["text"]}}{{/weight}}]
        {{#tags}}, "filter": {"term": {"tag": "oak"}}{{/tags}} }}, "size": {{size}}{{^size}}99{{/size}} }""",
}


@pytest.fixture(scope="module")
def by_factor():
    """An OpenSearch that has the factor, and one that lacks it."""
    with ExitStack() as stack:
        clusters = [stack.enter_context(connect(engines.shared_url(name))) for name in engines.names()[:2]]
        found = {includes_k1_factor(cluster.info): cluster for cluster in clusters}
        if len(found) < 2:
            pytest.skip("needs OpenSearch 2 and 3")
        yield found


def documents():
    rng = random.Random(0)
    for number in range(60):
        texts = {name: " ".join(rng.choices(WORDS, k=rng.randint(1, 9))) for name in ("title", "text", "notes", "body")}
        others = {"tag": rng.choice(WORDS), "stock": rng.random() < 0.3, "price": rng.randint(1, 5)}
        yield f"d{number}", {"reviews": [{"body": texts.pop("body")}], **texts, **others}


@contextmanager
def loaded(cluster, body, rows):
    index = f"ported-{uuid.uuid4().hex}"
    cluster.request("PUT", f"/{index}", body=body)
    try:
        bulk_load(cluster, index, rows)
        yield index
    finally:
        cluster.request("DELETE", f"/{index}")


def scores(cluster, index, source, text):
    source = source if isinstance(source, str) else {**source, "size": 99}
    body = {"source": source, "params": {"query": text, "weight": 3}}
    hits = cluster.request("POST", f"/{index}/_search/template", body=body)["hits"]["hits"]
    return {hit["_id"]: hit["_score"] for hit in hits}


@pytest.fixture(scope="module", params=[False, True], ids=["to OpenSearch 3", "to OpenSearch 2"])
def move(request, by_factor):
    """Each source converted, and a search of the index before the move and after it."""
    porter = Porter(DEFINITION, to_factor=request.param)
    converted = {name: ported_source(source, porter) for name, source in SOURCES.items()}
    old, new = by_factor[not request.param], by_factor[request.param]
    with (
        loaded(old, DEFINITION.body(), documents()) as before,
        loaded(new, porter.definition().body(), documents()) as after,
    ):
        yield converted, lambda *asked: scores(old, before, *asked), lambda *asked: scores(new, after, *asked)


@pytest.mark.parametrize("name", SOURCES)
def test_every_document_scores_the_same_on_the_other_engine(move, name):
    converted, before, after = move
    for text in ("oak desk", "pine", "lamp table chair"):
        expected = before(SOURCES[name], text)
        assert len(expected) > 10
        assert after(converted[name], text) == pytest.approx(expected, rel=1e-5)
    assert after(SOURCES[name], text) != pytest.approx(expected, rel=1e-2)


def test_legacy_bm25_on_opensearch_3_scores_as_opensearch_2_does(by_factor):
    legacy = {name: {**SIMILARITIES[name], "type": "LegacyBM25"} for name in ("short", "long")}
    definition = DEFINITION.changed(IndexChange(legacy))
    porter, source = Porter(definition, to_factor=True), SOURCES["best_fields"]
    assert porter.body(source) == source
    with (
        loaded(by_factor[False], definition.body(), documents()) as before,
        loaded(by_factor[True], porter.definition().body(), documents()) as after,
    ):
        expected = scores(by_factor[False], before, source, "oak desk")
        assert scores(by_factor[True], after, source, "oak desk") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("k1_factor", "engine"), [(True, "opensearch-3"), (False, "opensearch-2")])
def test_a_run_exported_for_the_other_engine_ranks_as_it_did(by_factor, tmp_path, k1_factor, engine):
    study = write_study(tmp_path, parameters={"k1.title": 0.2, "k1.text": 5})
    run = tune(study, url=by_factor[k1_factor].connection, out=tmp_path / "run")
    index = export(run, side="tuned", engine=engine)
    search = export(run, side="tuned", engine=engine, format="search-template").json()
    assert any("converted" in note for note in index.notes)
    rows, texts, _ = generate()
    old, new = by_factor[k1_factor], by_factor[not k1_factor]
    with (
        loaded(old, run.index_template("tuned")["template"], rows.items()) as before,
        loaded(new, index.json()["template"], rows.items()) as after,
    ):
        for query in run.result["split"]["validation"][:15]:
            found = scores(new, after, search["source"], texts[query])
            expected = scores(old, before, run.search_template("tuned")["source"], texts[query])
            assert found == pytest.approx(expected, rel=1e-5)
            assert list(found)[:10] == run.rankings["tuned"][query]
    values, tuned = export(run, side="tuned", engine=engine, format="settings").json()["values"], run.settings("tuned")
    assert values["boost.text"] == pytest.approx(tuned.values["boost.text"] * (6 if k1_factor else 1 / 6))


def test_filters_and_the_weights_of_combined_fields_stay_as_they_are():
    pooled = {"query": Q, "fields": ["title.plain^2"]}
    body = {"query": {"bool": {"filter": TITLE, "must_not": TEXT, "must": {"combined_fields": pooled}}}}
    converted = Porter(DEFINITION, to_factor=False).body(body)["query"]["bool"]
    assert converted == {"filter": TITLE, "must_not": TEXT, "must": {"combined_fields": pooled | {"boost": 2.2}}}


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ({"query": {"query_string": {"query": Q}}}, "query_string"),
        ({"query": fields("bool_prefix", "title")}, "constant score"),
        ({"query": {"wrapper": {"query": "e30="}}}, "wrapper"),
        ({"query": {"match": {"{{field}}": Q}}}, "{{field}}"),
        ({"query": fields("best_fields", "title^{{weight}}")}, "boost of 'title'"),
        ('{"query": {{#toJson}}clause{{/toJson}} }', "toJson"),
        ('{"query": {"match": { {{#a}}"title"{{/a}}{{^a}}"text"{{/a}}: "{{query}}"}}}', "Mustache"),
    ],
)
def test_what_boosts_cannot_mend_is_refused_by_name(source, named):
    with pytest.raises(RunError, match="LegacyBM25") as raised:
        ported_source(source, Porter(DEFINITION, to_factor=False))
    assert named in str(raised.value)


def test_a_field_that_dynamic_mapping_adds_is_refused():
    with pytest.raises(RunError, match="'colour'"):
        Porter(DEFINITION, to_factor=False, complete=False).body({"query": {"term": {"colour": "red"}}})


def test_opensearch_3_converts_for_elasticsearch(by_factor, cluster):
    if cluster.info.distribution != "elasticsearch":
        pytest.skip("needs Elasticsearch")
    # Its test builds run neither scripts nor Mustache.
    definition = DEFINITION.changed(IndexChange({"own": {"type": "BM25", "k1": 2}}))
    pooled = beside_title({"combined_fields": {"query": Q, "fields": ["title.plain^2"]}})
    porter, query = Porter(definition, to_factor=True), Query("q", "oak desk", params={"weight": 3})
    sources = [{"query": clause} for clause in (*CLAUSES.values(), pooled)]
    converted = list(map(porter.body, sources))
    with (
        loaded(by_factor[False], definition.body(), documents()) as before,
        loaded(cluster, porter.definition().body(), documents()) as after,
    ):
        for source, ported in zip(sources, converted, strict=True):
            body = JsonTemplate(ported, {}).body(query) | {"size": 99}
            hits = cluster.request("POST", f"/{after}/_search", body=body)["hits"]["hits"]
            expected = scores(by_factor[False], before, source, query.text)
            assert {hit["_id"]: hit["_score"] for hit in hits} == pytest.approx(expected, rel=1e-5), source
