import pytest

from harness.ranking.definition import IndexDefinition
from harness.ranking.unsearched import unsearched_fields, without_indexing

STEMMED = {"type": "text", "analyzer": "english"}
PROPERTIES = {
    "title": {"type": "text", "copy_to": "everything", "fields": {"stem": STEMMED}},
    "everything": {"type": "text"},
    "heading": {"type": "alias", "path": "title"},
    "maker": {"properties": {"name": STEMMED}},
}
DEFINITION = IndexDefinition({"index.query.default_field": ["everything"]}, {"properties": PROPERTIES})
TEXT = {"title", "title.stem", "everything", "maker.name"}


@pytest.mark.parametrize(
    ("query", "reached"),
    [
        ({"match": {"heading": "oak"}}, {"title"}),
        ({"multi_match": {"query": "oak", "fields": ["*.stem^2"]}}, {"title.stem"}),
        ({"bool": {"filter": {"simple_query_string": {"query": "oak"}}}}, {"everything"}),
        ({"query_string": {"query": r"maker.\*:oak", "fields": ["title"]}}, {"title", "maker.name"}),
        ({"script_score": {"query": {"match": {"title": "oak"}}, "script": {"source": "_score * 2"}}}, {"title"}),
        ({"query_string": {"query": "a", "fields": ["title"], "quote_field_suffix": ".stem"}}, {"title", "title.stem"}),
        ({"exists": {"field": "maker"}}, {"maker.name"}),
        ({"wrapper": {"query": "e30="}}, TEXT),
    ],
)
def test_every_way_to_reach_a_field_keeps_it(query, reached):
    assert TEXT - set(unsearched_fields(DEFINITION, [{"query": query}])) == reached


def test_a_field_that_is_not_indexed_still_feeds_others():
    fields = without_indexing(DEFINITION, ["title", "maker.name"]).fields
    assert {name for name, field in fields.items() if field.is_text} == {"title.stem", "everything"}
    assert fields["title"].mapping["copy_to"] == "everything"
    assert fields["title.stem"].mapping == STEMMED
