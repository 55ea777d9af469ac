"""`search_as_you_type` fields, to which the engine adds sub-fields of word pairs, triples and prefixes."""

from collections.abc import Sequence
from typing import Any

from harness.ranking.analyzers import search_analyzer
from harness.ranking.clauses import clauses_of, matching, scored_patterns
from harness.ranking.definition import Field, IndexDefinition

AS_YOU_TYPE = "search_as_you_type"
_BEYOND_TERMS = ("match_phrase", "match_phrase_prefix", "query_string", "simple_query_string")


def shingle_fields(field: Field) -> list[str]:
    """The sub-fields of shingles. They share the field's similarity."""
    sizes = range(2, int(field.mapping.get("max_shingle_size", 3)) + 1) if field.type == AS_YOU_TYPE else ()
    return [f"{field.name}._{size}gram" for size in sizes]


def prefix_field(field: Field) -> str:
    return f"{field.name}._index_prefix"


def has_one_analyzer(definition: IndexDefinition, field: Field) -> bool:
    """Only then can `_analyze` show the shingles that a search makes."""
    return search_analyzer(definition, field) == field.mapping.get("analyzer", "default")


def is_scored_by_terms(field: Field, bodies: Sequence[Any]) -> bool:
    """Whether the searches score only its words and shingles. For a phrase, the engine picks a sub-field itself."""
    names = [field.name, *shingle_fields(field), prefix_field(field)]

    def named(clauses: Any) -> set[str]:
        return {name for pattern in scored_patterns(clauses) for name in matching(pattern, names)}.intersection(names)

    phrases = [{kind: options} for kind in _BEYOND_TERMS for options in clauses_of(bodies, kind)]
    phrases += [{"multi_match": m} for m in clauses_of(bodies, "multi_match") if "phrase" in str(m.get("type"))]
    return not named(phrases) and prefix_field(field) not in named(bodies)
