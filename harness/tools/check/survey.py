"""Which fields of an index are worth searching, and which one the judgments name documents by."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.cluster.coverage import documents_with, find_documents
from harness.cluster.searching import Target
from harness.data.cells import some
from harness.ranking.definition import Field, IndexDefinition
from harness.ranking.field_values import copy_sources, values_at
from harness.util.errors import ClusterError, InputError

MAX_FIELDS = 12
_TEXT_TYPES = ("text", "match_only_text", "search_as_you_type")
_KEY_TYPES = ("keyword", "long", "integer", "unsigned_long", "text")
_KEY_CANDIDATES = 50
_KEYS_TRIED = 200
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:ids?|sku|uu?id|guid|asin|isbn|ean|upc|gtin|docno))$|[a-z](?:Ids?|ID)$")
_ADDRESS = re.compile(r"(?:\w+:/)?/\S+|[^\s@]+@[^\s@]+")
_CODE = re.compile(r"(?=.*\d)[!-~]+")
_FRAGMENTS = re.compile(r"ngram|phonetic|reverse|path_?hierarchy", re.IGNORECASE)

Hits = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Surveyed:
    field: Field
    documents: int
    left_out: str | None  # Why it is not searched.


def survey_fields(target: Target, definition: IndexDefinition, sample: Hits, id_field: str | None) -> list[Surveyed]:
    """Every field of text, titles first."""
    fields = [found for found in definition.fields.values() if found.type in _TEXT_TYPES]
    fields.sort(key=lambda found: [found.source.lower() != usual for usual in ("title", "name")])
    filled = documents_with(target, definition, [found.name for found in fields if found.is_text and not found.nested])
    key = id_field and definition.field(id_field).source
    reasons = {found.name: _unusable(found, filled) for found in fields}
    doubts = {found.name: reasons[found.name] or _doubt(definition, found, sample, key) for found in fields}
    if not all(doubts.values()):  # Codes are searched where there is nothing else.
        reasons = doubts
    for found in fields:
        if reasons[found.name]:
            continue
        searched = {other.source for other in fields if not reasons[other.name]}
        if copied := [path for path in copy_sources(definition, found.name) if path in searched - {found.source}]:
            reasons[found.name] = f"copy_to fills it from {some(copied, 3)}, whose words would count twice"
        elif twin := _earlier_twin(found, [other for other in fields if not reasons[other.name]]):
            reasons[found.name] = f"analysed like '{twin}'"
    kept = [found for found in fields if not reasons[found.name]]
    for found in sorted(kept, key=lambda found: (found.name != found.source, -filled[found.name]))[MAX_FIELDS:]:
        reasons[found.name] = f"beyond the {MAX_FIELDS} fullest fields"
    return [Surveyed(found, filled.get(found.name, 0), reasons[found.name]) for found in fields]


def _unusable(found: Field, filled: Mapping[str, int]) -> str | None:
    if found.nested:
        return "nested, so it needs a `query`"
    if not found.is_text:
        return "not indexed" if found.type == "text" else f"of the type {found.type}"
    if re.search(r"[\^{}*]", found.name):
        return "its name holds a character with a meaning in `fields`"
    return None if filled[found.name] else "empty"


def _doubt(definition: IndexDefinition, found: Field, sample: Hits, key: str | None) -> str | None:
    values = [value for hit in sample for value in values_at(hit.get("_source", {}), found.source)]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.fullmatch(value[:500])) for value in values) > 0.8 * len(values)

    if mostly(_ADDRESS):
        return "holds URLs or addresses"
    if mostly(_CODE) or _ID_NAME.search(found.source) or (found.source == key and " " not in "".join(values)):
        return "holds ids or codes"
    if found.name != found.source and _FRAGMENTS.search(_analysis_types(definition, found)):
        return "matches parts of words"
    return None


def _analysis_types(definition: IndexDefinition, found: Field) -> str:
    """The names and types of the field's tokenizer and filters."""
    settings, analyzer = definition.settings, f"index.analysis.analyzer.{found.mapping.get('analyzer')}"
    words = []
    for kind in ("tokenizer", "filter"):
        given = settings.get(f"{analyzer}.{kind}", [])
        for name in [given] if isinstance(given, str) else given:
            words.append(str(settings.get(f"index.analysis.{kind}.{name}.type", name)))
    return " ".join(words)


def _earlier_twin(found: Field, searched: Sequence[Field]) -> str | None:
    def analysis(text_field: Field) -> tuple[Any, ...]:
        analyzer = text_field.mapping.get("analyzer", "default")
        return text_field.source, analyzer, text_field.mapping.get("search_analyzer", analyzer)

    first = next(other for other in searched if analysis(other) == analysis(found))
    return None if first is found else first.name


def find_id_field(target: Target, definition: IndexDefinition, sample: Hits, judged: Collection[str]) -> list[str]:
    """The fields that hold the most judged ids, the likeliest first. `_id` counts as one."""
    ordered = sorted(judged)
    keys = ordered[:: -(-len(ordered) // _KEYS_TRIED)]
    key_fields = [f for f in definition.fields.values() if f.type in _KEY_TYPES and f.name == f.source and not f.nested]
    candidates = [found.name for found in key_fields if _ID_NAME.search(found.name)]
    candidates += [found.name for found in key_fields if found.name not in candidates and _tells_apart(found, sample)]
    held = {"_id": len(find_documents(target, definition, keys))}
    for name in candidates[:_KEY_CANDIDATES]:
        if held["_id"] == len(keys) and not _ID_NAME.search(name):
            break
        try:
            held[name] = len(find_documents(replace(target, id_field=name), definition, keys))
        except ClusterError as error:
            if error.status != 400:  # As for an id beyond an integer's range, or a field that is not indexed.
                raise
    if not (most := max(held.values())):
        raise InputError(
            f"No judged document is in the index, by _id or by {some(candidates, 8) or 'any other field'}. "
            f"The judgments have {some(ordered)}; its _id values are like {some([hit['_id'] for hit in sample[:5]])}."
        )
    best = [name for name in held if held[name] == most]
    # A field that repeats the _id is no rival to it.
    return [name for name in best if best[0] != "_id" or name == "_id" or not _repeats_id(name, sample)]


def _tells_apart(found: Field, sample: Hits) -> bool:
    values = [value for hit in sample for value in values_at(hit.get("_source", {}), found.name)[:1]]
    return len(set(values)) > 0.8 * len(values) and max(map(len, values)) <= 512


def _repeats_id(name: str, sample: Hits) -> bool:
    return all(values_at(hit.get("_source", {}), name) in ([], [hit["_id"]]) for hit in sample)
