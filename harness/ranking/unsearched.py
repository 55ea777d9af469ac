"""The text fields that no search of a study can reach. A scratch copy is made several times faster without them."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import orjson

from harness.ranking.clauses import clauses_of, matching
from harness.ranking.definition import IndexDefinition
from harness.ranking.template import tunable_text

_HIDE_THEIR_FIELDS = re.compile(r'"(wrapper|percolate|search_pipeline|retriever|more_like_this)":')
_SCRIPT = re.compile(r'"script":(\{"source":)?"(\\.|[^"\\])*"')  # Its `*` multiplies, and it cannot read indexed text.
_TAKE_DEFAULT_FIELDS = ("multi_match", "query_string", "simple_query_string")


def unsearched_fields(definition: IndexDefinition, searches: Sequence[Any]) -> list[str]:
    """Any mention of a field, of a pattern that fits it or of an object that holds it counts as a search of it."""
    text = orjson.dumps(searches, default=tunable_text, option=orjson.OPT_PASSTHROUGH_DATACLASS).decode()
    if _HIDE_THEIR_FIELDS.search(text):
        return []
    clauses = (clause for kind in _TAKE_DEFAULT_FIELDS if f'"{kind}"' in text for clause in clauses_of(searches, kind))
    if any(not (clause.get("fields") or clause.get("default_field")) for clause in clauses):
        text += str(definition.settings.get("index.query.default_field", "*"))
    text, known = _SCRIPT.sub("", text).replace("\\", ""), definition.fields
    patterns = set(re.findall(r"[\w.@-]*\*[\w.@*-]*", text)) if "*" in text else set()
    patterns |= {f"{name}.*" for name, field in known.items() if field.type == "object" and f'"{name}"' in text}
    patterns |= {f"*{suffix}" for suffix in re.findall(r'"quote_field_suffix":"([^"]*)"', text)}
    reached = {name for name in known if name in text}.union(*(matching(pattern, known) for pattern in patterns))
    reached = {definition.field(name).name for name in reached}
    return [name for name, f in known.items() if f.is_text and name not in reached and "fielddata" not in f.mapping]


def without_indexing(definition: IndexDefinition, names: Collection[str]) -> IndexDefinition:
    """A definition that takes the same documents, and analyses none of these fields."""
    # Through JSON, as a YAML anchor makes several fields share one mapping.
    lean = IndexDefinition(definition.settings, orjson.loads(orjson.dumps(definition.mappings)))
    for name in names:
        mapping: Any = lean.fields[name].mapping
        kept = {key: mapping[key] for key in ("type", "fields", "copy_to", "store") if key in mapping}
        mapping.clear()
        mapping.update(kept, index=False)
    return IndexDefinition(lean.settings, lean.mappings)
