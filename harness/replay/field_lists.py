"""The fields that a clause's `fields` stand for, as the engine resolves them."""

from typing import Any

from harness.ranking.as_you_type import AS_YOU_TYPE, prefix_field, shingle_fields
from harness.ranking.clauses import matching, split_boost
from harness.ranking.config import RankingConfig
from harness.ranking.definition import VALUE_TYPES, Field, IndexDefinition
from harness.replay import tree
from harness.replay.tree import Weight
from harness.util.errors import NotReplayableError

TEXT_TYPES = frozenset({"text", "match_only_text", AS_YOU_TYPE})
# What a pattern takes in, and what it passes over. Other types differ by engine, or bring hidden sub-fields.
_SEARCHED = VALUE_TYPES | TEXT_TYPES | {"keyword", "constant_keyword", "boolean", "ip"}
_NOT_SEARCHED = frozenset(
    {"object", "nested", "binary", "geo_point", "geo_shape", "rank_feature", "rank_features"}
    | {"dense_vector", "knn_vector"}
)


def _implicit_fields(definition: IndexDefinition) -> dict[str, Field]:
    """Those that the engine adds to each `search_as_you_type` field."""
    parents = [field for field in definition.fields.values() if field.type == AS_YOU_TYPE]
    return {name: definition.field(name) for field in parents for name in (*shingle_fields(field), prefix_field(field))}


class FieldLists:
    def __init__(self, config: RankingConfig) -> None:
        self._definition, self._twins = config.definition, config.twins
        self.known = _implicit_fields(config.definition) | config.definition.fields
        self._resolved: dict[tuple[Any, ...], dict[str, Weight]] = {}

    def resolve(self, listed: Any) -> dict[str, Weight]:
        listed = listed or self._definition.settings.get("index.query.default_field", "*")
        entries = tuple(listed) if isinstance(listed, list) else (listed,)
        if entries not in self._resolved:
            fields: dict[str, Weight] = {}
            # Of equal entries the last counts, while the boosts of different ones that name a field multiply.
            for pattern, boost in dict(map(split_boost, entries)).items():
                for name in self._named_by(pattern):
                    fields[name] = fields.get(name, tree.ONE).times(boost)
            if not fields:
                raise NotReplayableError(f"a clause on no mapped field: {tree.shown(listed)}")
            self._resolved[entries] = fields
        return self._resolved[entries]

    def field(self, name: str) -> Field:
        """The mapped field behind a name, an alias or a twin."""
        found = self.known.get(self._twins.get(name, name)) or self._definition.field(name)
        return self.known[found.mapping["path"]] if found.type == "alias" else found

    def _named_by(self, pattern: str) -> list[str]:
        known = self.known
        if "*" not in pattern:
            mapped = pattern in known and known[pattern].type not in ("object", "nested")
            return [pattern] if mapped or pattern in self._twins or self._definition.implied(pattern) else []
        if self._definition.mappings.keys() & {"runtime", "derived"}:
            raise NotReplayableError(f"the field pattern {pattern}, on an index with fields that scripts compute")
        names = matching(pattern, known)
        found = []
        for name in names:
            field = self.field(name)
            if field.type in _SEARCHED:
                found.append(field.name if field.name in names else name)  # An alias gives way to its field.
            elif field.type not in _NOT_SEARCHED:
                raise NotReplayableError(f"the field pattern {pattern}, which takes in the {field.type} {name}")
        return found
