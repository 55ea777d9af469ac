"""Fields whose mapping makes the engine send each indexed document to a model, whatever the ingest pipeline."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import orjson

from harness.ranking.definition import IndexDefinition

_SEMANTIC_OPTIONS = (
    "raw_field_type",
    "model_id",
    "search_model_id",
    "semantic_info_field_name",
    "semantic_field_search_analyzer",
    "chunking",
    "dense_embedding_config",
    "sparse_encoding_config",
    "skip_existing_embedding",
)


def inference_fields(definition: IndexDefinition) -> list[str]:
    return [name for name, field in definition.fields.items() if field.type in ("semantic_text", "semantic")]


def searched_by_model(definition: IndexDefinition, search: str) -> list[str]:
    """The inference fields whose embeddings a search, given as text, uses."""
    words = set(re.findall(r"[\w.@-]+", search))
    # OpenSearch's field is plain text to every query but `neural`.
    return [
        name
        for name in inference_fields(definition)
        if name in words and (definition.fields[name].type == "semantic_text" or "neural" in words)
    ]


def without_inference(definition: IndexDefinition, kept: Collection[str] = ()) -> IndexDefinition:
    """A definition that takes the same documents and indexes their other fields alike."""
    names = [name for name in inference_fields(definition) if name not in kept]
    if not names:
        return definition
    # Through JSON, as a YAML anchor makes several fields share one mapping.
    plain = IndexDefinition(definition.settings, orjson.loads(orjson.dumps(definition.mappings)))
    for name in names:
        mapping: Any = plain.fields[name].mapping
        replacement = _plain_mapping(mapping, may_hold_object=_stores_results(definition, name))
        mapping.clear()
        mapping.update(replacement)
    return IndexDefinition(plain.settings, plain.mappings)


def _stores_results(definition: IndexDefinition, name: str) -> bool:
    """Before 8.18, Elasticsearch replaced the text in `_source` with an object that holds the embeddings too."""
    field = definition.fields[name]
    copied_into = any(name in _listed(other.mapping.get("copy_to", [])) for other in definition.fields.values())
    return field.source == name and not copied_into and not field.mapping.keys() & {"fields", "copy_to"}


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def _plain_mapping(mapping: Mapping[str, Any], *, may_hold_object: bool) -> dict[str, Any]:
    if mapping["type"] == "semantic":
        options = {key: value for key, value in mapping.items() if key not in _SEMANTIC_OPTIONS}
        return options | {"type": mapping.get("raw_field_type", "text")}
    if may_hold_object:
        return {"type": "object", "enabled": False}
    fed = {key: mapping[key] for key in ("fields", "copy_to") if key in mapping}
    return {"type": "keyword", "index": False, "doc_values": False, **fed}
