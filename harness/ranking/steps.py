"""What it costs to deploy some settings: a new query, a restart of the index, or a rebuild."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args

import orjson

from harness.ranking.config import RankingConfig
from harness.ranking.definition import IndexChange, IndexDefinition, flatten
from harness.ranking.parameters import Values

Step = Literal["query", "in_place", "rebuild"]
STEPS: tuple[Step, ...] = get_args(Step)  # Cheapest first. Each allows all that the cheaper ones do.
_BUILT_IN_SIMILARITIES = ("BM25", "LegacyBM25", "boolean", "classic")


def step_of(config: RankingConfig, values: Values, scored_fields: Collection[str] = ()) -> Step:
    """The cheapest step that deploys these values on the index as it is today."""
    if (change := config.needed_change(values)) is None:
        return "query"
    today = config.definition.as_given or config.definition
    return "rebuild" if isinstance(in_place_change(today, change, scored_fields), str) else "in_place"


def _leaves(definition: IndexDefinition) -> dict[str, str]:
    leaves = dict(definition.settings)
    for name, found in definition.fields.items():
        options = {key: value for key, value in found.mapping.items() if key not in ("properties", "fields")}
        leaves |= flatten(options, f"field {name}: ")
    return {key: _spelled(value) for key, value in leaves.items()}


def _spelled(value: Any) -> str:
    """The engines give every setting back as text."""
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    return value if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def diff(before: IndexDefinition, after: IndexDefinition) -> list[str]:
    old, new = _leaves(before), _leaves(after)
    return [
        f"  {sign} {key} = {version[key]}"
        for key in sorted(old | new)
        for sign, version in (("-", old), ("+", new))
        if key in version and old.get(key) != new.get(key)
    ]


def _meaning(similarity: Mapping[str, Any]) -> dict[str, str]:
    return {"discount_overlaps": "true"} | {key: _spelled(value) for key, value in flatten(similarity).items()}


def in_place_change(before: IndexDefinition, change: IndexChange, scored_fields: Collection[str]) -> IndexChange | str:
    """A change to similarity definitions alone that scores as `change` does, or the reason why there is none."""
    after = before.changed(change)
    others = {name: {k: v for k, v in keys.items() if k != "similarity"} for name, keys in change.fields.items()}
    if diff(before, before.changed(IndexChange(fields=others, settings=change.settings))):
        return "the mappings or the analysis change"
    for name, keys in change.fields.items():
        if keys.get("similarity", "") is None and "similarity" in before.field(name).mapping:
            return f"'{name}' has to lose its own similarity, and a field's mapping cannot change"

    scored = {before.field(name).name for name in (*scored_fields, *change.fields) if name in before.fields}
    first_user: dict[str, str] = {}
    wanted: dict[str, dict[str, Any]] = {}
    for name, found in before.fields.items():
        if found.is_text or name in scored:
            similarity = after.similarity(after.fields[name].similarity)
            other = first_user.setdefault(found.similarity, name)
            if _meaning(wanted.setdefault(found.similarity, similarity)) != _meaning(similarity):
                return f"'{other}' and '{name}' share the similarity '{found.similarity}' and need different values"

    changed = {}
    for name, similarity in wanted.items():
        old, new = _meaning(before.similarity(name)), _meaning(similarity)
        if old == new:
            continue
        if name in _BUILT_IN_SIMILARITIES:
            return f"'{first_user[name]}' names the built-in similarity '{name}', which cannot be redefined"
        if old["discount_overlaps"] != new["discount_overlaps"]:
            return "discount_overlaps changes, which acts when a document is indexed"
        changed[name] = similarity
    return IndexChange(similarities=changed)
