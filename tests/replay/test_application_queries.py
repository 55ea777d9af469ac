"""Whole studies of the clauses that applications add to a plain match."""

import json
import random
import time

import pytest

import harness
from harness.cluster.client import connect
from harness.cluster.scratch import Scratch
from harness.data.types import Query
from harness.evaluators.live import LiveEvaluator
from harness.evaluators.obstacles import replay_obstacles
from harness.evaluators.replay import ReplayEvaluator
from harness.study.configs import build_configs
from harness.tuning.self_check import check_before_search
from harness.util.errors import NotReplayableError
from tests.support import engines
from tests.support.replay_cases import differences, random_settings, study_of
from tests.support.replay_configs import configs_of
from tests.support.replay_indices import VECTOR, Served, engine_of, random_vector, temporary_index, text

MATCH = {"match": {"title": "{{query}}"}}
TEXTS = ["red sofa", "oak tables", "lamp", "new york", "the tv", "big apple", "modern art", "sofas bed", "wifi", "of"]
QUERIES = [Query(f"q{position}", words) for position, words in enumerate(TEXTS)]


def replayed(cluster, index, query, queries=QUERIES, snapshot=None, scratch=None):
    provider = Served(index).provider(cluster, scratch)
    configs = build_configs(study_of(query=query), provider.definition, engine_of(cluster), queries)
    replay = ReplayEvaluator(LiveEvaluator(provider, configs.by_name, queries, 10), snapshot)
    replay.capture(provider.target())
    return replay, configs.baseline


def assert_exact(replay, settings):
    (hits,) = replay.live.hits(replay.live.target(settings), [settings])
    assert sum(map(bool, hits)) > len(hits) / 2
    assert not differences(replay.live.queries, hits, replay.rank([settings]))


def write_study(folder, index, query, queries, relevant):
    (folder / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    (folder / "qrels.txt").write_text("".join(f"{query['id']} 0 {relevant(query)} 1\n" for query in queries))
    files = {"queries": str(folder / "queries.jsonl"), "judgments": str(folder / "qrels.txt")}
    return {"name": "test", "index": index, "query": query, **files}


@pytest.fixture(scope="module")
def shop(main_cluster):
    rng, now = random.Random(0), int(time.time() * 1000)
    documents = {
        str(number): {"title": text(rng, 4), "added": now - rng.randint(0, 3_600_000), "stock": rng.randint(1, 9)}
        for number in range(300)
    }
    properties = {"title": {"type": "text"}, "added": {"type": "date"}, "stock": {"type": "integer"}}
    with temporary_index(main_cluster, {"mappings": {"properties": properties}}, documents) as name:
        yield name


def test_fuzzy_terms_may_hold_what_a_rewritten_query_is_printed_with(cluster):
    titles = [
        "a (b)^2.0",
        "a (c)^2.0",
        "title:x y",
        "title:x z",
        "a) (title:b",
        "a) (title:c",
        'x"\ny',
        'x"\nz',
        "x",
        "y",
    ]
    whole = {"type": "text", "analyzer": "keyword"}
    documents = {str(number): {"title": title} for number, title in enumerate(titles + titles[::3])}
    body = {"settings": {"number_of_shards": 2}, "mappings": {"properties": {"title": whole}}}
    with temporary_index(cluster, body, documents) as index:
        fuzzy = {"match": {"title": {"query": "{{query}}", "fuzziness": 1}}}
        replay, config = replayed(cluster, index, fuzzy, [Query(title, title) for title in titles])
        assert_exact(replay, config.current)
    assert {term for shards in replay.snapshot.expansions.values() for terms in shards for term in terms} == set(titles)


def test_fuzzy_words_that_share_a_term_take_the_frequency_that_the_engine_keeps(main_cluster, shop):
    queries = [Query(words, words) for words in ("bed rod", "red bid", "bid bag", "bid rod", "beg big")]
    replay, config = replayed(main_cluster, shop, {"match": {"title": {"query": "{{query}}", "fuzziness": 1}}}, queries)
    assert any(replay.snapshot.merged.values())
    assert not replay.approximate
    assert_exact(replay, config.current)


def test_a_few_queries_that_cannot_be_replayed_keep_the_baselines_hits(main_cluster, shop):
    query = {"query_string": {"query": "{{query}}", "fields": ["title^{{title=2}}"], "analyze_wildcard": True}}
    replay, config = replayed(main_cluster, shop, query, [*QUERIES, Query("odd", "wi-fi*")])
    assert list(replay.unreplayed) == [10]
    assert_exact(replay, config.current)
    ranked = replay.rank([config.current, random_settings(config, random.Random(1))])
    assert ranked.hits(0, 10) == ranked.hits(1, 10) != []
    assert ranked.hits(0, 0) != ranked.hits(1, 0)
    (note,) = check_before_search(replay, replay.live.provider.fingerprint(), 0)
    assert "left out 1 query" in note
    assert "wi-fi*" in note
    with pytest.raises(NotReplayableError, match="analyze_wildcard"):
        replayed(main_cluster, shop, query, [*QUERIES[:3], Query("odd", "wi-fi*")])


def test_a_decay_from_now_spoils_neither_the_check_nor_a_cached_capture(main_cluster, shop):
    query = {"function_score": {"query": MATCH, "exp": {"added": {"scale": "30m"}}}}
    replay, config = replayed(main_cluster, shop, query)
    time.sleep(0.5)
    (hits,) = replay.live.hits(replay.live.provider.target(), [config.current])
    assert differences(QUERIES, hits, replay.rank([config.current]))
    assert check_before_search(replay, replay.live.provider.fingerprint(), 0) == []
    (before,) = replay.snapshot.scores.values()
    (after,) = replayed(main_cluster, shop, query, snapshot=replay.snapshot)[0].snapshot.scores.values()
    assert after[0] < before[0]


def test_a_function_whose_filter_holds_the_text_reads_no_hits_for_each_query(main_cluster, shop):
    every_word = {"match": {"title": {"query": "{{query}}", "operator": "and"}}}
    functions = [{"filter": every_word, "weight": 3}, {"filter": MATCH, "field_value_factor": {"field": "stock"}}]
    replay, config = replayed(main_cluster, shop, {"function_score": {"query": MATCH, "functions": functions}})
    assert len(replay.snapshot.scores) == 1
    assert_exact(replay, config.current)


def test_a_script_that_bends_the_score_is_found_out(main_cluster, shop):
    engines.require(main_cluster, "lang-painless")
    replay, config = replayed(
        main_cluster, shop, {"script_score": {"query": MATCH, "script": {"source": "_score / (1 + _score)"}}}
    )
    with pytest.raises(NotReplayableError, match=r"does more with _score.*1 \+ _score"):
        replay.rank([config.current])


def test_search_as_you_type_replays(main_cluster):
    engines.require(main_cluster, "mapper-extras")
    rng = random.Random(0)
    documents = {str(number): {"title": text(rng, 4)} for number in range(80)}
    fields = ["title^{{words=1}}", "title._2gram^{{pairs=2}}", "title._3gram"]
    query = {"multi_match": {"query": "{{query}}", "type": "bool_prefix", "fields": fields}}
    mappings = {"properties": {"title": {"type": "search_as_you_type"}}}
    with temporary_index(main_cluster, {"mappings": mappings}, documents) as index, Scratch(main_cluster) as scratch:
        replay, config = replayed(main_cluster, index, query, [Query(t, t[:-1]) for t in TEXTS], scratch=scratch)
        assert {"k1.title", "b.title"} < config.parameters.keys()
        assert_exact(replay, random_settings(config, rng))
        with_phrase = {"bool": {"should": [query, {"match_phrase": {"title": "{{query}}"}}]}}
        replay, config = replayed(main_cluster, index, with_phrase)
        assert config.parameters.keys() == {"words", "pairs"}
        assert_exact(replay, random_settings(config, rng))


def test_a_nested_field_gets_k1_and_b(main_cluster, main_url, tmp_path):
    # The relevant section is long, and repeats the word. Only a low b puts it first.
    def document(words):
        return {"sections": [{"text": "preface"}, {"text": words}]}

    documents = {f"long{n}": document(f"word{n} word{n}" + " filler" * 30) for n in range(40)}
    documents |= {f"short{n}": document(f"word{n}") for n in range(40)}
    sections = {"type": "nested", "properties": {"text": {"type": "text"}}}
    query = {"nested": {"path": "sections", "query": {"match": {"sections.text": "{{query}}"}}}}
    queries = [{"id": str(n), "text": f"word{n}"} for n in range(40)]
    with temporary_index(main_cluster, {"mappings": {"properties": {"sections": sections}}}, documents) as index:
        study = write_study(tmp_path, index, query, queries, lambda query: f"long{query['id']}")
        run = harness.tune(study, url=main_url, out=tmp_path / "run", trials=100)
    assert (run.result["evaluator"], run.result["verdict"]) == ("replay", "adopt")
    assert run.settings("tuned").values["b.sections.text"] < 0.3
    assert run.result["validation"]["tuned"] == pytest.approx(1)


@pytest.mark.parametrize("engine", ["elasticsearch_url", "knn_url"])
def test_the_weight_of_a_vector_clause_is_tuned(engine, request, tmp_path):
    # The text favours a decoy, and the vector the relevant document, by too little at today's weight.
    rng, url = random.Random(0), request.getfixturevalue(engine)
    queries = [{"id": str(n), "text": f"word{n}", "params": {"vector": random_vector(rng)}} for n in range(40)]
    documents = {f"near{q['id']}": {"title": "other", "vector": q["params"]["vector"]} for q in queries}
    documents |= {f"decoy{q['id']}": {"title": q["text"] + " filler" * rng.randint(1, 9)} for q in queries}
    options = {"k": 5, "boost": "{{vector_weight=1}}"}
    if engine == "knn_url":
        body = {
            "settings": {"knn": True},
            "mappings": {"properties": {"title": {"type": "text"}, "vector": VECTOR["opensearch"]}},
        }
        query = {"bool": {"should": [MATCH, {"knn": {"vector": options | {"vector": "{{vector}}"}}}]}}
    else:
        body = {"mappings": {"properties": {"title": {"type": "text"}, "vector": VECTOR["elasticsearch"]}}}
        query = {"query": MATCH, "knn": options | {"field": "vector", "query_vector": "{{vector}}"}}
    with connect(url) as cluster, temporary_index(cluster, body, documents) as index:
        study = write_study(tmp_path, index, query, queries, lambda query: f"near{query['id']}")
        run = harness.tune(study | {"parameters": {"k1": 1.2, "b": 0.75}}, url=url, out=tmp_path / "run", trials=300)
    assert (run.result["evaluator"], run.result["verdict"]) == ("replay", "adopt")
    assert run.settings("tuned").values["vector_weight"] > 1
    assert run.result["validation"]["tuned"] == pytest.approx(1)


def test_every_clause_that_prevents_replay_is_named():
    clauses = [MATCH, {"more_like_this": {"like": "{{query}}"}}, {"terms_set": {"title": {"terms": ["oak"]}}}]
    body = {"query": {"bool": {"should": clauses}}, "sort": ["year"]}
    obstacles = replay_obstacles(configs_of(query=body).by_name, QUERIES)
    assert [name in obstacle for name, obstacle in zip(("sort", "more_like", "terms_set"), obstacles, strict=True)] == [
        True
    ] * 3
    assert replay_obstacles(configs_of(query=MATCH).by_name, QUERIES) == []
