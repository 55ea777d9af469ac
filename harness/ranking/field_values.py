"""What a document holds for a field of the index."""

from collections.abc import Iterable, Mapping
from typing import Any

from harness.data.cells import cell_text
from harness.ranking.definition import IndexDefinition
from harness.util.text import shortened

TITLE_NAMES = ("title", "name", "product_title", "product_name", "headline", "subject", "question", "label")


def copy_sources(definition: IndexDefinition, name: str) -> list[str]:
    """The paths that `copy_to` adds to a field."""
    source_path = definition.field(name).source
    targets = {
        found.source: found.mapping["copy_to"] for found in definition.fields.values() if "copy_to" in found.mapping
    }
    return [path for path, to in targets.items() if source_path in ([to] if isinstance(to, str) else to)]


def source_paths(definition: IndexDefinition, names: Iterable[str]) -> list[str]:
    """The paths in a document that feed these fields. A name that the index lacks stands for itself."""
    paths = []
    for name in names:
        known = name in definition.fields
        paths += [definition.field(name).source, *copy_sources(definition, name)] if known else [name]
    return list(dict.fromkeys(paths))


def values_at(node: Any, path: str) -> list[str]:
    """The values at a dotted path, through arrays and keys with dots. Blank ones are left out."""
    if isinstance(node, list):
        return [value for item in node for value in values_at(item, path)]
    if not isinstance(node, Mapping):
        return [text] if not path and (text := cell_text(node).strip()) else []
    if not path:
        return values_at(list(node.values()), "")
    found = values_at(node[path], "") if path in node else []
    for end in (position for position, character in enumerate(path) if character == ".") if "." in path else ():
        found += values_at(node.get(path[:end]), path[end + 1 :])
    return found


def excerpt(document: Mapping[str, Any], path: str, length: int) -> str:
    """The start of what a document holds at a path, on one line."""
    text = " | ".join(values_at(document, path))
    # Half a surrogate pair, which the engines store, cannot be written as UTF-8.
    text = " ".join(text[: 4 * length].encode(errors="replace").decode().split())
    return shortened(text, length)


def key_path(id_field: str | None, definition: IndexDefinition) -> str | None:
    """Where a document holds the id that judgments use. None for its `_id`."""
    return None if id_field is None else definition.field(id_field).source


def document_key(path: str | None, doc_id: str, document: Mapping[str, Any]) -> str:
    """What the judgments call a document of a corpus, as `Target.key` has it for a hit."""
    return doc_id if path is None else next(iter(values_at(document, path)), f"_id:{doc_id}")
