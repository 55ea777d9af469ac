import copy
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.data.types import Query
from harness.ranking.definition import IndexDefinition
from harness.replay.planner import Planner
from harness.replay.tokens import Alternatives, Stack, Token, minimum_to_match, segments
from harness.study.configs import Engine, build_configs
from harness.util.errors import HarnessError, NotReplayableError
from tests.support.replay_cases import study_of
from tests.support.replay_configs import QUERY, configs_of
from tests.support.replay_indices import random_definition
from tests.support.replay_queries import QueryMaker

MATCH = {"match": {"title": "{{query}}"}}
COMBINED = {"combined_fields": {"query": "{{query}}", "fields": ["title", "body"]}}


def plan(config, query=QUERY):
    planner = Planner(config, lambda _, text: [Token(word, position) for position, word in enumerate(text.split())])
    return planner.plan(config.template.body(query))


def beside(clause, main=MATCH, **options):
    return {"query": {"bool": {"should": [main, clause], **options}}}


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"query": {"match": {"title": {"query": "{{query}}", "fuzziness": "{{edits=1}}"}}}}, "fuzziness"),
        ({"query": {"more_like_this": {"like": "{{query}}", "fields": ["heading"]}}}, "more_like_this"),
        ({"query": {"query_string": {"query": "({{query}}"}}}, '"(oak table"'),
        ({"query": {"match_phrase": {"title": {"query": "{{query}}", "slop": "{{slop=1}}"}}}}, "{{slop}}"),
        ({"query": {"match_phrase": {"paired": "{{query}}"}}}, "index_phrases"),
        ({"query": {"match": {"title": "{{query}} {{year=1999}}"}}}, "{{year}}"),
        ({"query": MATCH, "rescore": {"learning_to_rank": {"model_id": "m"}}}, "learning_to_rank"),
        ({"query": MATCH, "rescore": {"query": {"rescore_query": MATCH}}, "collapse": {"field": "sku"}}, "collapse"),
        ({"query": MATCH, "sort": ["year", "_score"]}, "sort"),
        (beside({"function_score": {"query": MATCH, "min_score": 1}}), "min_score"),
        ({"query": {"function_score": {"query": MATCH, "script_score": {"script": "Math.log(_score)"}}}}, "Math.log"),
        (beside({"range": {"year": {"gte": "{{since=1990}}"}}}), "{{since}}"),
        (beside({"term": {"colour": "red"}}, COMBINED), "colour"),
        (
            beside(
                {
                    "multi_match": {
                        "query": "{{query}}",
                        "type": "cross_fields",
                        "fields": ["title", "body"],
                        "tie_breaker": 1,
                    }
                }
            ),
            "also scores 'oak' on title",
        ),
        (beside(MATCH, shoud=[]), "shoud"),
        (beside({"match": {"title": "a", "body": "b"}}), '"body":"b"'),
        (beside({}), "{}, which seems malformed"),
    ],
)
def test_what_cannot_be_replayed_is_named(body, named):
    with pytest.raises(NotReplayableError, match=re.escape(named)):
        plan(configs_of(query=body).baseline)


def test_a_sort_must_be_the_same_for_every_query():
    queries = [Query(order, "oak", params={"order": order}) for order in ("asc", "desc")]
    config = configs_of(query={"query": MATCH, "sort": ["_score", {"year": "{{order}}"}]}, queries=queries).baseline
    planner = Planner(config, lambda *_: [])
    for query in queries:
        planner.plan(config.template.body(query))
    with pytest.raises(NotReplayableError, match="sort"):
        planner.ordering()


def locations(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from locations(child)


WRONG = [
    None,
    True,
    -1,
    1e400,
    "",
    "x",
    "title^x",
    "{{w=2}}",
    "a{{w=2}}",
    "2<x",
    [],
    [1],
    [[]],
    [{}],
    {},
    {"x": 1},
    MATCH,
]


@settings(max_examples=400)
@given(seed=st.integers(0, 10_000), wrong=st.sampled_from(WRONG), removed=st.booleans())
def test_malformed_queries_never_end_in_a_traceback(seed, wrong, removed):
    rng, combined = random.Random(seed), seed % 5 == 0
    definition = IndexDefinition.from_body(random_definition(rng, modules=True, combined=combined))
    keys = copy.deepcopy(QueryMaker(rng, definition, modules=True, combined=combined).study_keys(mustache=False))
    parent, key = rng.choice(list(locations(keys)))
    parent[key] = wrong
    if removed:
        del parent[key]
    query = Query("q", "oak 42", params={"colour": "red", "colours": ["red"]})
    try:
        configs = build_configs(study_of(**keys), definition, Engine("opensearch", (3, 5), False, None), [query])
        assert plan(configs.baseline, query) is not None
    except HarnessError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("specification", "needed"),
    [(2, 2), ("-1", 4), ("75%", 3), ("-25%", 4), ("5<50%", 5), ("2<-25% 4 < -3", 2), (9, 9), (-9, 0)],
)
def test_minimum_should_match_counts_as_the_engine_does(specification, needed):
    assert minimum_to_match(5, specification) == needed


def terms(segment):
    return segment if isinstance(segment, Stack) else [[token.term for token in path] for path in segment.paths]


def test_a_multi_word_synonym_is_one_clause_of_alternatives():
    found = segments([Token("new", 0), Token("ny", 0, 2), Token("york", 1), Token("sofa", 2), Token("couch", 2)])
    assert [*map(terms, found)] == [[["new", "york"], ["ny"]], Stack(("sofa", "couch"))]


def test_a_removed_stop_word_leaves_its_gap_in_a_wording():
    (found,) = segments([Token("state", 0), Token("modern", 0, 4), Token("art", 3)])
    assert isinstance(found, Alternatives)
    state, art = found.paths[0]
    assert art.position - state.position == 3


def test_combined_fields_runs_live_where_its_scores_depend_on_segments():
    with pytest.raises(NotReplayableError, match=r"before Elasticsearch 8\.8"):
        plan(configs_of((7, 17), query=COMBINED).baseline)


def test_a_range_below_zero_runs_live():
    config = configs_of(
        query={"function_score": {"query": MATCH, "field_value_factor": {"factor": "{{age=-1}}"}}}
    ).baseline
    with pytest.raises(NotReplayableError, match="age, whose range goes below 0"):
        plan(config)
