"""No engine here has an inference plugin, so a real one is shown to take the mappings that replace those fields."""

from dataclasses import replace

import pytest

from harness.cluster.batches import bulk_load
from harness.cluster.indices import count, describe
from harness.cluster.inference import inference_fields, searched_by_model
from harness.cluster.provider import UserIndexProvider
from harness.cluster.scratch import Scratch
from harness.cluster.searching import Target
from harness.ranking.definition import IndexDefinition
from tests.support.shop import APART, shop

EMBEDDED = {"type": "semantic_text", "inference_id": "model"}
DEFINITION = IndexDefinition(
    {},
    {
        "properties": {
            "title": {"type": "text", "copy_to": "meaning", "fields": {"sense": EMBEDDED}},
            "text": {"type": "semantic", "model_id": "model", "raw_field_type": "text", "analyzer": "standard"},
            "meaning": EMBEDDED,
            "body": EMBEDDED | {"fields": {"words": {"type": "text"}}},
            "old": EMBEDDED,
        }
    },
)


def provider_of(scratch, made):
    info = replace(describe(scratch.cluster, made.alias), definition=DEFINITION)
    return UserIndexProvider(scratch, Target(scratch.cluster, ""), info, read_only=False)


def test_a_copy_has_no_inference_field_and_the_same_text(cluster):
    with shop(cluster) as made, Scratch(cluster) as scratch:
        bulk_load(cluster, made.index, [("x", {"body": "teak", "old": {"text": "a", "inference": {"chunks": []}}})])
        index = provider_of(scratch, made).target(APART).index
        assert inference_fields(describe(cluster, index).definition) == []
        assert count(cluster, index) == 61
        assert made.score(index) > 0
        assert cluster.request("POST", f"/{index}/_count", body={"query": {"match": {"body.words": "teak"}}})["count"]
    assert len(inference_fields(DEFINITION)) == 5


@pytest.mark.parametrize(
    ("query", "fields"),
    [
        ({"semantic": {"field": "meaning"}}, ["meaning"]),
        ({"multi_match": {"fields": ["title.sense^2", "text", "body.words"]}}, ["title.sense"]),
        ({"neural": {"text": {}}}, ["text"]),
    ],
)
def test_a_query_that_needs_the_embeddings_gets_no_copy(main_cluster, query, fields):
    with shop(main_cluster, count=1) as made:
        provider = provider_of(Scratch(main_cluster), made)
        provider.needed_inference = searched_by_model(DEFINITION, str(query))
        assert provider.needed_inference == fields
        assert fields[0] in provider.obstacle
