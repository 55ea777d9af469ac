"""Queries that people really run must replay, and what cannot must say so."""

import random

import pytest

from harness.cluster.scratch import Scratch
from harness.data.types import Query
from harness.evaluators import pooling
from harness.evaluators.live import LiveEvaluator
from harness.evaluators.replay import ReplayEvaluator
from harness.study.configs import build_configs
from harness.util.errors import NotReplayableError
from tests.support import engines
from tests.support.replay_cases import differences, random_settings, study_of
from tests.support.replay_indices import Served, engine_of, temporary_index, text

TEXTS = ["the sofa", "ny", "big apple of the art", "state of the art tv", "modern oak tables", "the tv", "42", "of the"]
TEXTS += ["lamp of new york", "couch", "television set", "oak", "Café 😀 lamp"]
QUERIES = [Query(f"q{position}", words) for position, words in enumerate(TEXTS)]
SYNONYMS = ["sofa, couch", "ny, new york, big apple", "tv, television set", "modern, state of the art"]


def films(count):
    rng = random.Random(0)
    return {
        str(number): {
            "title": text(rng, rng.randint(1, 3)),
            "overview": text(rng, rng.randint(5, 60)),
            "genre": rng.choice(["oak", "drama"]),
            "year": rng.randint(38, 46),
            "popularity": rng.lognormvariate(1, 1),
        }
        for number in range(count)
    }


def replayed(provider, **keys):
    configs = build_configs(study_of(**keys), provider.definition, engine_of(provider.cluster), QUERIES)
    replay = ReplayEvaluator(LiveEvaluator(provider, configs.by_name, QUERIES, 10))
    replay.capture(provider.target())
    return replay, configs.searched[-1]


def grown_and_compared(replay, settings):
    (hits,) = replay.live.hits(replay.live.target(settings), [settings])
    replay.grow(hits)
    ranked = replay.rank([settings])
    assert sum(map(bool, hits)) > len(hits) / 2
    assert not differences(QUERIES, hits, ranked)
    return hits, ranked


@pytest.fixture(scope="module")
def provider(cluster):
    engines.require(cluster, "analysis-common")
    analysis = {
        "filter": {"synonyms": {"type": "synonym_graph", "synonyms": SYNONYMS}},
        "analyzer": {
            "indexing": {"tokenizer": "standard", "filter": ["lowercase", "stop", "porter_stem"]},
            "searching": {"tokenizer": "standard", "filter": ["lowercase", "synonyms", "stop", "porter_stem"]},
        },
    }
    prose = {"type": "text", "analyzer": "indexing", "search_analyzer": "searching"}
    properties = {"title": prose | {"fields": {"raw": {"type": "keyword"}}}, "overview": prose}
    properties |= {"genre": {"type": "keyword"}, "year": {"type": "integer"}, "popularity": {"type": "float"}}
    settings = {"number_of_shards": 3, "number_of_replicas": 0, "analysis": analysis, "max_result_window": 50}
    body = {"settings": settings, "mappings": {"properties": properties}}
    with temporary_index(cluster, body, films(200)) as name, Scratch(cluster) as scratch:
        yield Served(name).provider(cluster, scratch)


def film_search(slop):
    match = {"query": "{{query}}", "fields": ["title^{{title=3}}", "overview"], "tie_breaker": "{{tie=0.3}}"}
    phrase = {"title": {"query": "{{query}}", "slop": slop, "boost": "{{phrase=2}}"}}
    query = {
        "must": {"multi_match": match},
        "should": {"match_phrase": phrase},
        "filter": {"range": {"year": {"gt": 39}}},
    }
    popularity = {"field": "popularity", "modifier": "log1p", "factor": "{{factor=0.5}}", "missing": 0}
    return {"function_score": {"query": {"bool": query}, "field_value_factor": popularity, "boost_mode": "sum"}}


@pytest.mark.parametrize(
    "query",
    [
        film_search(0),
        film_search(2),
        {"multi_match": {"query": "{{query}}"}},
        {"multi_match": {"query": "{{query}}", "fields": ["*", "title^{{title=2}}"], "type": "most_fields"}},
        {"multi_match": {"query": "{{query}}", "type": "cross_fields", "operator": "and"}},
    ],
    ids=["phrase", "sloppy-phrase", "no-fields", "all-fields", "blended-fields"],
)
@pytest.mark.parametrize("whole", [True, False], ids=["whole", "pooled"])
def test_they_replay_with_synonyms_and_stop_words(provider, query, whole, monkeypatch):
    monkeypatch.setattr(pooling, "MAX_WHOLE_DOCUMENTS", 1000 * whole)
    replay, config = replayed(provider, query=query, parameters={"k1": 2.5, "b": 0.3})
    assert replay.whole == whole
    grown_and_compared(replay, random_settings(config, random.Random(0)))


@pytest.mark.parametrize("whole", [True, False], ids=["whole", "pooled"])
def test_a_sort_after_the_score_orders_the_ties(provider, whole, monkeypatch):
    monkeypatch.setattr(pooling, "MAX_WHOLE_DOCUMENTS", 1000 * whole)
    query = {"match": {"title": "{{query}}"}}
    orders = []
    for sort in (["_score"], ["_score", {"year": "desc"}], ["_score", {"year": "asc"}, "popularity"]):
        replay, config = replayed(provider, query={"query": query, "sort": sort})
        hits, ranked = grown_and_compared(replay, config.current)
        orders.append([hit.key for query_hits in hits for hit in query_hits])
        assert [key for position in range(len(hits)) for key, _ in ranked.hits(0, position)] == orders[-1]
    assert orders[0] != orders[1] != orders[2]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"settings": {"number_of_shards": 3, "routing_partition_size": 2}, "_routing": {"required": True}}, "routing"),
        ({"_source": {"enabled": False}}, "title, whose text is left out of _source"),
        ({"_source": {"excludes": ["ti*"]}}, "title, whose text is left out of _source"),
    ],
)
def test_an_index_that_cannot_be_read_exactly_is_refused(cluster, body, message):
    mappings = {key: value for key, value in body.items() if key != "settings"}
    mappings["properties"] = {"title": {"type": "text"}}
    index = temporary_index(cluster, {"settings": body.get("settings", {}), "mappings": mappings})
    with index as name, pytest.raises(NotReplayableError, match=message):
        replayed(Served(name).provider(cluster), fields=["title"])


@pytest.mark.parametrize("kept", [{"store": True}, {"term_vector": "yes"}])
def test_a_field_that_keeps_its_own_text_needs_no_source(cluster, kept):
    mappings = {"_source": {"enabled": False}, "properties": {"title": {"type": "text"} | kept}}
    with temporary_index(cluster, {"mappings": mappings}, films(40)) as name:
        replay, config = replayed(Served(name).provider(cluster), fields=["title"])
        grown_and_compared(replay, config.current)


def test_a_clause_that_the_engine_refuses_is_named_with_its_reason(provider):
    query = {"bool": {"must": {"match": {"title": "{{query}}"}}, "filter": {"rang": {"year": {"gt": 1}}}}}
    with pytest.raises(NotReplayableError, match=r"unknown query \[rang\]"):
        replayed(provider, query=query)
