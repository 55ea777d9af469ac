"""A search for an engine that differs in BM25's `1 + k1` factor, with boosts that give the same scores."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from harness.ranking.clauses import matching
from harness.ranking.definition import SIMILARITY_PREFIX, VALUE_TYPES, IndexChange, IndexDefinition, is_true
from harness.ranking.template import number
from harness.util.errors import RunError

_SCORED_TYPES = frozenset({"text", "search_as_you_type", "annotated_text", "keyword", "boolean"})
_CONSTANT_TYPES = VALUE_TYPES | {
    *("match_only_text", "constant_keyword", "ip", "object", "nested", "binary", "geo_point", "geo_shape"),
    *("rank_feature", "rank_features", "dense_vector", "sparse_vector", "knn_vector"),
}
# Where a compound clause keeps the clauses whose scores count.
_INNER = {
    "bool": ("must", "should"),
    "dis_max": ("queries",),
    "hybrid": ("queries",),
    "boosting": ("positive",),
    "pinned": ("organic",),
    **dict.fromkeys(("function_score", "script_score", "nested", "has_child", "has_parent"), ("query",)),
}
_WITHOUT_BM25 = frozenset(
    {"constant_score", "match_all", "match_none", "exists", "ids", "range", "intervals", "script"}
    | {"rank_feature", "distance_feature", "knn", "neural", "neural_sparse", "sparse_vector"}
    | {"geo_distance", "geo_bounding_box", "geo_polygon", "geo_shape"}
)
# Clauses on one field, and what their short form leaves out.
_VALUE_KEY = {
    **dict.fromkeys(("match", "match_phrase", "match_phrase_prefix"), "query"),
    **dict.fromkeys(("term", "fuzzy", "prefix", "wildcard", "regexp", "span_term", "terms_set"), "value"),
}
_SCORING_REWRITE = re.compile(r"scoring_boolean|top_terms_(blended_freqs_)?\d+")
_PARTLY_CONSTANT = "it gives some of its matches, such as prefixes, a constant score"


class Porter:
    """Converts for an engine that has the factor if `to_factor`, from one that is the other way.

    A definition that was read from an index is `complete`. To a template, dynamic mapping may add fields.
    """

    def __init__(self, definition: IndexDefinition, *, to_factor: bool, complete: bool = True) -> None:
        self._definition, self._to_factor = definition, to_factor
        self._complete = complete or not is_true(definition.mappings.get("dynamic", True))
        self._keywords: set[str] = set()

    def body(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """A search body, whose strings may hold placeholders."""
        if "retriever" in body:
            raise self.refusal("a retriever", "only Elasticsearch has them")
        return _with(_with(body, "query", self._clause), "rescore", self._rescorer)

    def definition(self) -> IndexDefinition:
        """The index for the bodies converted so far.

        OpenSearch 3 scores a keyword as a constant unless told otherwise, and alone knows `LegacyBM25`.
        """
        if not self._to_factor:
            fields = {name: {"use_similarity": True} for name in self._keywords}
            return self._definition.changed(IndexChange(fields=fields))
        changes: dict[str, dict[str, Any]] = {name: {} for name in self._definition.fields}
        for name, found in self._definition.fields.items():
            if "use_similarity" in found.mapping:
                changes[name]["use_similarity"] = None
            if found.similarity == "LegacyBM25":
                changes[name]["similarity"] = "BM25"
            if name in self._keywords and self._is_constant_keyword(name):
                changes[name]["similarity"] = "boolean"
        settings = {
            key: "BM25"
            for key, value in self._definition.settings.items()
            if key.startswith(SIMILARITY_PREFIX) and value == "LegacyBM25"
        }
        return self._definition.changed(IndexChange(fields=changes, settings=settings))

    def factor(self, name: str) -> float:
        """What a boost on this field is multiplied by."""
        known = self._definition.fields
        if "{{" in name:
            raise self.refusal(f"the field {_shown(name)}", "it is only known when a search is made")
        if name not in known:
            parent = name.rpartition(".")[0]
            if parent in known and known[parent].type not in ("object", "nested", "text", "keyword"):
                return self.factor(parent)
            if not self._complete and not name.startswith("_"):
                raise self.refusal(f"the field '{name}'", "the study's `template` does not say what type it has")
            return 1.0
        found = self._definition.field(name)
        if found.type in _CONSTANT_TYPES or not is_true(found.mapping.get("index", True)):
            return 1.0
        if found.type not in _SCORED_TYPES:
            raise self.refusal(f"the field '{name}'", f"the engines score a {found.type} field in their own ways")
        if found.type == "keyword":
            self._keywords.add(found.name)
        return 1.0 if self._is_constant_keyword(name) else self._similarity_factor(found.similarity)

    def _is_constant_keyword(self, name: str) -> bool:
        if not self._to_factor or name not in self._definition.fields:
            return False
        found = self._definition.field(name)
        return found.type == "keyword" and not is_true(found.mapping.get("use_similarity"))

    def _similarity_factor(self, name: str) -> float:
        similarity = self._definition.similarity(name)
        return (1 + similarity["k1"]) ** (-1 if self._to_factor else 1) if similarity["type"] == "BM25" else 1.0

    def _rescorer(self, rescorer: Any) -> dict[str, Any]:
        if not isinstance(rescorer, Mapping) or rescorer.keys() - {"window_size"} != {"query"}:
            raise self.refusal(f"the rescorer {_shown(rescorer)}", "it is not a query")
        return _with(rescorer, "query", lambda options: _with(options, "rescore_query", self._clause))

    def _clause(self, clause: Any) -> Any:
        if not isinstance(clause, Mapping) or len(clause) != 1 or not isinstance(next(iter(clause.values())), Mapping):
            raise self.refusal(f"the clause {_shown(clause)}", "it is only known when a search is made")
        ((kind, options),) = clause.items()
        if kind in _INNER:
            for key in _INNER[kind]:
                options = _with(options, key, self._clause)
            return {kind: options}
        if kind in _WITHOUT_BM25 or (kind == "terms" and not any(map(self._is_boolean, options))):
            return clause
        if kind in _VALUE_KEY and len(options) == 1:
            return self._on_one_field(kind, *next(iter(options.items())))
        if kind == "combined_fields":
            return _boosted(options, self._similarity_factor("default"), lambda boosted: {kind: boosted})
        if kind in ("span_near", "span_or", "span_first", "span_not", "span_containing", "span_within"):
            names = set(re.findall(rb'"span_term":\{("(?:[^"\\]|\\.)*")', orjson.dumps(options)))
            if len(names) == 1:
                return _boosted(options, self.factor(orjson.loads(names.pop())), lambda boosted: {kind: boosted})
        if kind == "multi_match" and options.get("type") != "bool_prefix":
            return {kind: {**options, "fields": self._fields(options)}}
        if kind == "simple_query_string" and not re.search("ALL|PREFIX|NOT", str(options.get("flags", "ALL")).upper()):
            return {kind: {**options, "fields": self._fields(options)}}
        mixed = kind in ("multi_match", "match_bool_prefix", "query_string", "simple_query_string")
        raise self.refusal(f"the {kind} clause", _PARTLY_CONSTANT if mixed else "its use of BM25 is not known")

    def _is_boolean(self, name: str) -> bool:
        """On these OpenSearch scores `terms` by BM25, unlike on any other field."""
        return name in self._definition.fields and self._definition.field(name).type == "boolean"

    def _on_one_field(self, kind: str, name: str, given: Any) -> Any:
        options = given if isinstance(given, Mapping) else {_VALUE_KEY[kind]: given}
        rewrite = options.get("rewrite", "constant_score" if kind in ("prefix", "wildcard", "regexp") else None)
        if kind == "term" and is_true(options.get("case_insensitive")):
            rewrite = "constant_score"
        if rewrite and not _SCORING_REWRITE.fullmatch(str(rewrite)):
            return {kind: {name: given}}
        self._check_expansion(name, options, expands=bool(rewrite) or kind == "fuzzy")
        factor = self.factor(name)
        return (
            {kind: {name: given}} if factor == 1 else _boosted(options, factor, lambda boosted: {kind: {name: boosted}})
        )

    def _check_expansion(self, name: str, options: Mapping[str, Any], *, expands: bool = False) -> None:
        if not _SCORING_REWRITE.fullmatch(str(options.get("fuzzy_rewrite", "scoring_boolean"))):
            raise self.refusal(f"the fuzzy_rewrite on '{name}'", _PARTLY_CONSTANT)
        if (expands or "fuzziness" in options) and self._is_constant_keyword(name):
            raise self.refusal(f"the fuzzy search of the keyword '{name}'", "OpenSearch 3 scores only that by BM25")

    def _fields(self, options: Mapping[str, Any]) -> list[str]:
        listed = options.get("fields") or self._definition.settings.get("index.query.default_field", "*")
        entries = [str(entry).partition("^")[::2] for entry in (listed if isinstance(listed, list) else [listed])]
        # The boosts of different entries that name one field multiply, so a pattern stays and its fields are added.
        named = dict(entries)
        for pattern in [name for name in named if "*" in name]:
            if not self._complete:
                raise self.refusal(f"the fields '{pattern}'", "dynamic mapping may add more of them")
            found = matching(pattern, self._definition.fields)
            for name in found:
                field = self._definition.field(name)
                if (field.name == name or field.name not in found) and self.factor(name) != 1:
                    named.setdefault(name, "")
                self._check_expansion(name, options)
        converted = []
        for name, boost in named.items():
            self._check_expansion(name, options)
            factor = 1.0 if "*" in name and "{{" not in name else self.factor(name)
            if factor != 1 and "{{" in boost:
                raise self.refusal(f"the boost of '{name}'", "it is only known when a search is made")
            boost = boost if factor == 1 else str(scaled(float(boost or 1), factor))
            converted.append(f"{name}^{boost}" if boost else name)
        return converted

    def refusal(self, what: str, why: str) -> RunError:
        advice = "Tune on the engine that will run it."
        if not self._to_factor:
            advice = (
                "Export without --for, and on OpenSearch 3 give each similarity the type LegacyBM25; or tune there."
            )
        return RunError(f"Boosts cannot be converted for {what}: {why}. {advice}")


def scaled(boost: float, factor: float) -> float:
    """To the precision of the engines' floats."""
    return number(float(f"{boost * factor:.8g}"))


def _with(options: Mapping[str, Any], key: str, convert: Callable[[Any], Any]) -> dict[str, Any]:
    if key not in options:
        return dict(options)
    given = options[key]
    return {**options, key: list(map(convert, given)) if isinstance(given, list) else convert(given)}


def _boosted(options: Mapping[str, Any], factor: float, clause: Callable[[Mapping[str, Any]], Any]) -> Any:
    if factor == 1:
        return clause(options)
    try:
        return clause({**options, "boost": scaled(float(options.get("boost", 1)), factor)})
    except ValueError:  # The boost is a placeholder.
        return {"bool": {"must": clause(options), "boost": scaled(1, factor)}}


def _shown(value: Any) -> str:
    return orjson.dumps(value).decode()[:80]
