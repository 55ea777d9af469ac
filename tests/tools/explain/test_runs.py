"""`explain` for a run, against the scores and explanations of real engines."""

import json
import random
import uuid
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from harness.cli.app import build_app
from harness.cluster.batches import bulk_load, refresh
from harness.optimize.task import SearchOutcome, Trial
from harness.ranking.parameters import Settings
from harness.study.loading import load_study
from harness.tools.explain.explain import explain
from harness.tuning.tune import judge_outcome
from harness.util.errors import InputError
from tests.support.engines import require

QUERIES = ["oak desk", "pine shelf", "red lamp", "tv stand", "blue chair", "rug", "sofa", "long oak desk lamp"]
WORDS = [*" ".join(QUERIES).split(), "table", "flat screen", "plain", "plain"]
SYNONYMS = {
    "filter": {"same": {"type": "synonym_graph", "synonyms": ["desk, table", "tv, flat screen"]}},
    "analyzer": {"same": {"tokenizer": "standard", "filter": ["lowercase", "same"]}},
}
FIELDS = {
    "title": {"type": "text", "copy_to": "all"},
    "text": {"type": "text", "copy_to": "all"},
    "all": {"type": "text", "analyzer": "standard", "search_analyzer": "same"},
    "sku": {"type": "keyword"},
    "kind": {"type": "keyword"},
    "votes": {"type": "float"},
}
MATCH = {"match": {"text": "{{query}}"}}
TREE = {
    "bool": {
        "should": [
            {"multi_match": {"query": "{{query}}", "fields": ["title^{{heading=2}}", "all"], "tie_breaker": 0.3}},
            {"match_phrase": {"text": {"query": "{{query}}", "slop": 2}}},
            {"term": {"kind": "a"}},
            {"constant_score": {"filter": {"range": {"votes": {"gte": 3}}}, "boost": 0.5}},
        ],
        "filter": {"exists": {"field": "sku"}},
    }
}
APART = {"k1.title": 0.5, "b.title": 0.2, "k1.text": 2.5, "b.text": 0.4}


def documents():
    chance = random.Random(3)
    for number in range(40):
        text = "oak desk " + "plain " * 98 if number == 0 else " ".join(chance.choices(WORDS, k=chance.randint(3, 90)))
        title = " ".join(chance.choices(WORDS, k=3))
        yield (
            f"d{number}",
            {"title": title, "text": text, "sku": f"s{number}", "kind": "ab"[number % 2], "votes": number % 7},
        )


@contextmanager
def made_index(cluster, similarity=None, shards=1):
    name = f"explained-{uuid.uuid4().hex[:10]}"
    settings = {"number_of_shards": shards, "number_of_replicas": 0, "analysis": SYNONYMS}
    settings |= {"similarity": similarity} if similarity else {}
    cluster.request("PUT", f"/{name}", body={"settings": settings, "mappings": {"properties": FIELDS}})
    try:
        bulk_load(cluster, name, documents())
        refresh(cluster, name)
        yield name
    finally:
        cluster.request("DELETE", f"/{name}")


@pytest.fixture(scope="module")
def index(cluster):
    require(cluster, "analysis-common")
    with made_index(cluster) as name:
        yield name


@pytest.fixture
def run_with(index, engine_url, tmp_path):
    """A real run whose winner is given, so that each model and query shape gets its turn."""

    def make(config, values, prefix="d", **keys):
        rows = [f"q{position},{text},{prefix}{position},1" for position, text in enumerate(QUERIES)]
        (tmp_path / "judgments.csv").write_text("\n".join(["query_id,query,doc_id,grade", *rows]))
        base = {"name": "explained", "index": index, "judgments": tmp_path / "judgments.csv", "evaluator": "live"}
        winner = Settings(config, values)
        outcome = SearchOutcome(winner, [Trial("given", winner, 0.0)], [], [])
        return judge_outcome(load_study(base | keys), outcome, [], engine_url, tmp_path / "run")

    return make


def engine_scores(cluster, run, variant, text):
    """From an index that is built with the side's exported files."""
    name = f"explained-{uuid.uuid4().hex[:10]}"
    cluster.request("PUT", f"/{name}", body=run.index_template(variant)["template"])
    try:
        bulk_load(cluster, name, documents())
        refresh(cluster, name)
        template = run.search_template(variant)
        body = {"source": template["source"] | {"size": 40}, "params": {"query": text}}
        params = {"search_type": run.study.search_type}
        hits = cluster.request("POST", f"/{name}/_search/template", body=body, params=params)["hits"]["hits"]
        return {hit["_id"]: hit["_score"] for hit in hits}
    finally:
        cluster.request("DELETE", f"/{name}")


def assert_agrees(cluster, run, found):
    for variant in ("baseline", "tuned"):
        scores = engine_scores(cluster, run, variant, found.query.text)
        assert scores
        breakdowns = {document.id: document.sides[variant] for document in found.documents if document.sides[variant]}
        assert {key: breakdown.score for key, breakdown in breakdowns.items()} == pytest.approx(scores, rel=1e-5)
        for breakdown in breakdowns.values():
            assert sum(part.share for part in breakdown.parts) == pytest.approx(breakdown.score)
            terms = [part for part in breakdown.parts if part.field]
            assert sum(breakdown.fields.values()) == pytest.approx(sum(part.share for part in terms))
            for part in terms:
                assert part.share == pytest.approx(part.boost * part.idf * part.saturation * part.scale, rel=1e-5)


def scored(query, mode):
    return {"function_score": {"query": query, "field_value_factor": {"field": "votes"}, "boost_mode": mode}}


EVERY = [f"d{number}" for number in range(40)]
PLAIN = {"fields": ["title", "text"]}
CASES = {
    "best_fields": ("bm25/best_fields", APART | {"boost.title": 3, "tie_breaker": 0.4}, PLAIN),
    "cross_fields": ("bm25/cross_fields", APART | {"tie_breaker": 0.2}, PLAIN),
    "bm25f": ("bm25f/combined_fields", {"k1": 2, "b": 0.3, "boost.title": 2.5}, PLAIN | {"model": "bm25f"}),
    "tfidf": ("tfidf/best_fields", {"boost.title": 2}, PLAIN | {"model": "tfidf"}),
    "by_length": ("bm25/best_fields/by_length", {"k1.text.long": 3, "b.title": 0.1}, PLAIN | {"by_length": 3}),
    "tree": ("bm25/query", APART | {"heading": 4, "k1.all": 0.7}, {"query": scored(TREE, "multiply")}),
    "bm25plus": ("bm25plus/query", APART | {"delta": 0.6}, {"query": scored(TREE, "sum"), "model": "bm25plus"}),
    "modes": (
        "bm25/query",
        {"k1.text": 3},
        {"query": {"dis_max": {"queries": [scored(MATCH, m) for m in ("avg", "min")]}}},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_shares_add_up_to_the_engines_scores_without_a_copy(case, run_with, cluster, engine_url, monkeypatch):
    if case == "bm25f" and cluster.info.distribution == "opensearch" and cluster.info.release < (3, 2):
        pytest.skip("no combined_fields")
    config, values, keys = CASES[case]
    run = run_with(config, values, **keys)
    monkeypatch.setattr(
        "harness.cluster.provider.UserIndexProvider._build", lambda *_: pytest.fail("the index was copied")
    )
    found = explain(run, "long oak desk tv" if case == "by_length" else "oak desk", EVERY, url=engine_url)
    assert_agrees(cluster, run, found)
    assert not any("approximate" in note for note in found.notes)
    if case in ("tree", "bm25plus"):
        terms = set(found.parts().term)
        assert {'"oak desk"~2', "desk | table"} <= terms
        assert_agrees(cluster, run, explain(run, "tv stand", EVERY, url=engine_url))
    if case == "bm25f":
        assert {
            name for document in found.documents if document.sides["tuned"] for name in document.sides["tuned"].fields
        } == {
            "title",
            "text",
        }


def test_each_factor_is_the_engines_own(run_with, cluster, index, engine_url):
    run = run_with("bm25/best_fields", {"k1.text": 2}, prefix="s", fields=["text^3"], id_field="sku")
    found = explain(run, "q0", ["s0"], url=engine_url)
    (document,) = found.documents
    part = next(part for part in document.sides["baseline"].parts if part.term == "oak")
    body = {"query": {"match": {"text": {"query": "oak", "boost": 3}}}}
    told = cluster.request("POST", f"/{index}/_explain/d0", body=body)["explanation"]
    boost, idf, saturation = (detail["value"] for detail in told["details"][0]["details"])
    assert part.score == pytest.approx(told["value"], rel=1e-6)
    assert (part.boost, part.idf, part.saturation) == pytest.approx((3, idf, saturation * boost / 3), rel=1e-6)
    assert (part.frequency, part.length, part.stored_length, document.grade) == (1, 100, 96, 1)
    assert any("100 is stored as 96" in note for note in found.notes)

    line = ["explain", str(run.path), "oak desk", "s0", "--url", engine_url]
    assert "100 as 96" in CliRunner().invoke(build_app(), line).stdout
    assert json.loads(CliRunner().invoke(build_app(), [*line, "--json"]).stdout)["query"]["id"] == "q0"
    with pytest.raises(InputError, match="No document has the sku 'd0'"):
        explain(run, "q0", ["d0"], url=engine_url)

    free = explain(run, "lamp {{x}} rug", top=2, url=engine_url)
    best = list(engine_scores(cluster, run, "tuned", "lamp x rug"))[:2]
    ranks = {document.id: document.ranks["tuned"] for document in free.documents}
    assert [ranks[key.replace("d", "s")] for key in best] == [1, 2]


def test_a_script_is_owned_up_to_and_a_copy_settles_it(run_with, cluster, engine_url):
    script = {"script_score": {"query": MATCH, "script": {"source": "Math.sqrt(_score)"}}}
    run = run_with("bm25/query", {"k1.text": 4}, query=script)
    assert any("tuned scores are approximate" in note for note in explain(run, "q0", url=engine_url).notes)
    copied = explain(run, "q0", EVERY, url=engine_url, copy=True)
    assert not any("approximate" in note for note in copied.notes)
    assert_agrees(cluster, run, copied)


def test_pooled_statistics_and_a_rescorer_are_followed(run_with, cluster, engine_url):
    rescore = {"window_size": 40, "query": {"rescore_query": {"match": {"title": "{{query}}"}}, "query_weight": 0.5}}
    with made_index(cluster, {"default": {"type": "BM25", "k1": 0.6, "b": 0.5}}, shards=2) as name:
        keys = {"index": name, "query": {"query": MATCH, "rescore": rescore}, "search_type": "dfs_query_then_fetch"}
        run = run_with("bm25/query", APART, **keys)
        assert_agrees(cluster, run, explain(run, "q0", EVERY, url=engine_url))
