import pytest

from harness.data.types import Query
from harness.ranking.template import fill
from harness.util.errors import InputError, StudyError
from tests.support.replay_configs import QUERY, configs_of

FIELDS = ["title", "body"]


def combined(*fields):
    return {"combined_fields": {"query": "{{query}}", "fields": list(fields)}}


def exported_match(config, **changes):
    return config.template.export({**config.current.values, **changes}, 10)["source"]["query"]["multi_match"]


@pytest.mark.parametrize("keys", [{"fields": ["title^0.5", "body"]}, {"query": combined("title^{{t=2}}", "body")}])
def test_combined_fields_gets_one_similarity_and_no_weight_below_one(keys):
    (config,) = configs_of(model="bm25f", **keys).searched
    assert {name for name, parameter in config.parameters.items() if parameter.in_similarity} == {"k1", "b"}
    assert {parameter.low for parameter in config.parameters.values() if parameter.kind == "boost"} == {1}
    change = config.change({**config.current.values, "k1": 2.0})
    assert change.similarities == {"default": {"type": "BM25", "k1": 2.0, "b": 0.75}}
    assert all("similarity" not in config.definition.changed(change).field(name).mapping for name in FIELDS)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fields": FIELDS, "parameters": {"k1.title": [1, 2]}}, "one k1 and one b"),
        ({"fields": FIELDS, "parameters": {"boost.title": [0.5, 2]}}, "no weight below 1"),
        ({"fields": FIELDS, "parameters": {"boost": 0.5}}, "no weight below 1"),
        ({"query": combined("title^{{t=2}}"), "parameters": {"t": [0.5, 3]}}, "no weight below 1"),
        ({"fields": ["title", "stemmed"]}, "share a search analyzer"),
        ({"query": {"match": {"title": "{{query}}"}}}, "no combined_fields clause"),
    ],
)
def test_what_combined_fields_does_not_honour_is_refused(keys, message):
    with pytest.raises(StudyError, match=message):
        configs_of(model="bm25f", **keys)


def test_a_misspelt_field_in_the_users_query_is_pointed_out():
    def query(*fields):
        return {"multi_match": {"query": "{{query}}", "fields": list(fields)}}

    assert not configs_of(query=query("title", "bo*")).notes
    (note,) = configs_of(query=query("titel^2", "body")).notes
    assert "'titel'" in note and "Did you mean 'title'" in note
    with pytest.raises(StudyError, match=r"nothing to tune.*Did you mean 'title'"):
        configs_of(query=query("titel"))


def test_an_engine_without_combined_fields_names_the_nearest_choice():
    with pytest.raises(StudyError, match=r"needs opensearch 3\.2 or later.*cross_fields"):
        configs_of((2, 19), model="bm25f", fields=FIELDS)


def test_auto_passes_over_what_the_engine_lacks_and_says_so():
    configs = configs_of((2, 19), model="auto", fields=FIELDS)
    assert [config.model.name for config in configs.searched] == ["bm25", "bm25", "bm25plus", "bm25plus"]
    assert "bm25f was not tried" in configs.notes[0]


def test_auto_passes_over_a_model_that_would_make_the_study_live():
    configs = configs_of((7, 17), model="auto", fields=FIELDS)
    assert not any(config.model.pooled for config in configs.searched)
    assert "`model: bm25f` tunes it live" in configs.notes[0]
    assert any(config.model.pooled for config in configs_of((8, 19), model="auto", fields=FIELDS).searched)


def test_cross_fields_is_left_out_where_it_alone_would_make_the_study_live():
    fields = [*FIELDS, "colour", "sku"]
    assert [config.name for config in configs_of(fields=fields).searched] == ["bm25/best_fields"]
    assert [config.name for config in configs_of(fields=fields, query_types=["cross_fields"]).searched] == [
        "bm25/cross_fields"
    ]


def test_the_default_query_is_exported_as_a_person_would_write_it():
    best, cross = configs_of(fields=FIELDS).searched
    plain = {"query": "{{query}}", "fields": FIELDS}
    assert exported_match(best) == plain | {"type": "best_fields"}
    assert exported_match(best, tie_breaker=1) == plain | {"type": "most_fields"}
    assert exported_match(best, tie_breaker=0.3) == plain | {"type": "best_fields", "tie_breaker": 0.3}
    assert exported_match(cross, tie_breaker=1) == plain | {"type": "cross_fields", "tie_breaker": 1}


def test_a_users_own_query_is_exported_as_they_wrote_it():
    match = {"query": "{{query}}", "fields": FIELDS, "type": "best_fields"}
    config = configs_of(query={"multi_match": match | {"tie_breaker": "{{tie=0.5}}"}}).baseline
    assert exported_match(config, tie=1) == match | {"tie_breaker": 1}


def test_marked_numbers_get_the_range_of_their_place():
    match = {"query": "{{query}}", "fields": ["title^{{t=30}}", "body"], "tie_breaker": "{{tie=0.3}}", "boost": "{{w}}"}
    config = configs_of(query={"multi_match": match}, params={"w": 2}, parameters={"w": [1, 4]}).baseline
    found = {
        name: (parameter.current, parameter.low, parameter.high)
        for name, parameter in config.parameters.items()
        if not parameter.in_similarity
    }
    assert found == {"t": (30, 0.1, 300), "tie": (0.3, 0, 1), "w": (2, 1, 4)}


def test_the_tie_breaker_of_cross_fields_stops_short_of_one_unless_asked():
    query = {"multi_match": {"query": "{{query}}", "type": "cross_fields", "tie_breaker": "{{tie=0.3}}"}}
    assert configs_of(query=query).baseline.parameters["tie"].high == 0.99
    assert configs_of(query=query, parameters={"tie": [0, 1]}).baseline.parameters["tie"].high == 1
    assert [config.parameters["tie_breaker"].high for config in configs_of(fields=FIELDS).searched] == [1, 0.99]


def test_a_querys_own_parameter_wins_over_the_default_and_stays_text():
    config = configs_of(query={"match": {"title": "{{query}} {{more}}"}}, params={"more": "usual"}).baseline
    bodies = [config.template.body(query) for query in (QUERY, Query("q2", "{{more}}", params={"more": "{{query}}"}))]
    assert [fill(body, {})["query"]["match"]["title"] for body in bodies] == ["oak table usual", "{{more}} {{query}}"]


@pytest.mark.parametrize(
    ("clause", "error", "message"),
    [
        ({"match": {"title": "oak"}}, StudyError, "never uses"),
        ({"match": {"title": "{{query}} {{more}}"}}, InputError, "query 'q1' has no 'more'"),
        ({"match": {"title": {"query": "{{query}}", "boost": "{{t=high}}"}}}, StudyError, "must give a number"),
        ({"match": {"title": {"query": "{{query}}", "boost": "{{k1=2}}"}}}, StudyError, "name that is taken"),
        (
            {"multi_match": {"query": "{{query}}", "fields": ["title^{{t=2}}", "body^{{t=3}}"]}},
            StudyError,
            "two values",
        ),
        ({"multi_match": {"query": "{{query}}", "fields": ["title^high"]}}, StudyError, "'title\\^high' is not"),
        ({"match": {"colour": "{{query}}"}}, StudyError, "nothing to tune"),
    ],
)
def test_a_wrong_query_says_what_is_wrong(clause, error, message):
    with pytest.raises(error, match=message):
        configs_of(query=clause)
