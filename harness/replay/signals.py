"""Trees for function_score and script_score. The engine computes each signal once, and replay combines them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from harness.ranking.clauses import tunables_in
from harness.ranking.template import Tunable
from harness.replay import tree
from harness.replay.tree import Node, Tree, Weight
from harness.util.errors import NotReplayableError

_OPTIONS = {"query", "functions", "score_mode", "boost_mode", "max_boost", "min_score", "boost", "_name"}
_BOOST_MODES = {"multiply": tree.PRODUCT, "sum": tree.SUM, "avg": tree.SUM, "max": tree.MAXIMUM, "min": tree.MINIMUM}
_SCORE_MODES = {"multiply": tree.PRODUCT, "max": tree.MAXIMUM, "min": tree.MINIMUM, "first": tree.FIRST}
# Each modifier as an operation on the value plus an offset.
_MODIFIERS = {
    "none": (tree.SUM, 0),
    "log": (tree.LOG10, 0),
    "log1p": (tree.LOG10, 1),
    "log2p": (tree.LOG10, 2),
    "ln": (tree.LOG, 0),
    "ln1p": (tree.LOG, 1),
    "ln2p": (tree.LOG, 2),
    "sqrt": (tree.SQRT, 0),
    "square": (tree.SQUARE, 0),
}
_NOT_LINEAR = "a script that does more with _score than multiply it and add to it"
_CURVES_SCORE = re.compile(r"\b(log\w*|sqrt|pow|exp|saturation|sigmoid)\([^()]*\b_score\b")


class Filters(Protocol):
    def matches(self, clause: Any, weight: Weight = ..., *, may_lower: bool = ...) -> Tree: ...

    def is_matched_locally(self, clause: Any) -> bool: ...


def function_score(options: Mapping[str, Any], query: Tree, filters: Filters) -> Tree:
    """`query` is the tree of the clause's own query."""
    inline = {key: value for key, value in options.items() if key not in _OPTIONS}
    functions = options.get("functions") or ([inline] if inline else [])
    scored = query
    if functions:
        signal = _signal(functions, options.get("score_mode", "multiply").lower(), query, filters)
        if "max_boost" in options:
            signal = tree.both(tree.MINIMUM, signal, tree.everything(tree.ONE.times(options["max_boost"])))
        mode = options.get("boost_mode", "multiply").lower()
        scored = tree.filtered(signal, query) if mode == "replace" else tree.both(_BOOST_MODES[mode], query, signal)
        if mode == "avg":
            scored = tree.times(scored, Weight(0.5))
    return tree.at_least(scored, options["min_score"]) if "min_score" in options else scored


def script_score(options: Mapping[str, Any], query: Tree, weight: Weight) -> Tree:
    """The query of that name, whose boost multiplies what the script returns."""
    script = options["script"]

    def given(score: float) -> dict[str, Any]:
        return {"script_score": {"query": _constant(None, score), "script": script}}

    scored = _of_score(script, given, query) if _reads_score(script) else tree.filtered(tree.captured(given(1)), query)
    if "min_score" in options and weight != tree.ONE:  # The engines differ on which of the two comes first.
        raise NotReplayableError("a script_score with both min_score and a boost")
    if "min_score" in options:
        return tree.at_least(scored, options["min_score"])
    return tree.times(scored, weight)


def line_through(outputs: Sequence[Mapping[int, float]], clause: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Documents with each one's factor and offset, from what a script returned for each of `SCRIPT_INPUTS`."""
    documents = [number for number in outputs[0] if all(number in output for output in outputs)]
    values = np.array([[output[number] for number in documents] for output in outputs])
    offsets, factors = values[0], (values[1] - values[0]) / tree.SCRIPT_INPUTS[1]
    if (factors < 0).any() or not np.allclose(offsets + np.outer(tree.SCRIPT_INPUTS, factors), values, 1e-5, 0):
        script = clause.decode().partition('"script":')[2]
        raise NotReplayableError(f"{_NOT_LINEAR}: {script[:200]}")
    return np.array(documents, np.int64), factors, offsets


def _reads_score(script: Any) -> bool:
    """A stored script may."""
    return bool(re.search(r"(?<![\w.])_score\b", str(script))) or (isinstance(script, Mapping) and "id" in script)


def _of_score(script: Any, given: Callable[[float], Any], query: Tree) -> Tree:
    """A script's value as `factor * _score + offset`. The engine runs it on made-up scores to find the two."""
    if _CURVES_SCORE.search(str(script)):
        raise NotReplayableError(f"{_NOT_LINEAR}: {tree.shown(script)}")
    clauses = tuple(tree.clause_bytes(given(score)) for score in tree.SCRIPT_INPUTS)
    factor, offset = (tree.Leaf(tree.Scripted(clauses, is_factor), may_lower=True) for is_factor in (True, False))
    return tree.both(tree.SUM, tree.both(tree.PRODUCT, query, factor), offset)


def _constant(where: Any, score: float) -> dict[str, Any]:
    return {"constant_score": {"filter": where or {"match_all": {}}, "boost": score}}


def _alone(functions: list[Any], mode: str = "multiply", where: Any = None, score: float = 1) -> dict[str, Any]:
    query = _constant(where, score)
    return {"function_score": {"query": query, "functions": functions, "score_mode": mode, "boost_mode": "replace"}}


def _signal(functions: list[Any], mode: str, query: Tree, filters: Filters) -> Tree:
    """The functions' combined value. It matches every document, and scores 1 where no function applies."""
    # A filter may hold the query's text, and captured together with it the others would be read for each query.
    if not any(tunables_in(functions)) and not any("filter" in f or _reads_score(_script(f)) for f in functions):
        return tree.captured(_alone(functions, mode))
    weights = [tree.ONE.times(function.get("weight", 1)) for function in functions]
    values = [_function(function, weight, query, filters) for function, weight in zip(functions, weights, strict=True)]
    conditions = [function.get("filter", {"match_all": {}}) for function in functions]
    if len(conditions) == 1 and "match_all" in conditions[0]:  # The engines then ignore the mode.
        return values[0]
    if mode in _SCORE_MODES:
        applied = Node(_SCORE_MODES[mode], [(tree.OPTIONAL, value) for value in values], 1)
    elif mode == "sum" and all(weight.constant and not weight.parameters for weight in weights):
        applied = tree.any_of(values)
    else:
        total = tree.any_of([filters.matches(c, w, may_lower=True) for c, w in zip(conditions, weights, strict=True)])
        applied = tree.both(tree.MEAN_OR_ONE if mode == "avg" else tree.SUM_OR_ONE, tree.any_of(values), total)
    if any("filter" not in function for function in functions):
        return applied
    return Node(tree.FIRST, [(tree.OPTIONAL, applied), (tree.REQUIRED, tree.everything())])


def _script(function: Mapping[str, Any]) -> Any:
    return function.get("script_score", {}).get("script")


def _function(function: Mapping[str, Any], weight: Weight, query: Tree, filters: Filters) -> Tree:
    """One function's value, matching only where the function applies."""
    where = function.get("filter")
    rest = {key: value for key, value in function.items() if key not in ("filter", "weight")}
    if not rest:
        return filters.matches(where or {"match_all": {}}, weight, may_lower=True)
    if where and filters.is_matched_locally(where):
        return tree.filtered(_function(rest, weight, query, filters), filters.matches(where, may_lower=True))
    if _reads_score(script := _script(rest)):
        value = _of_score(script, lambda score: _alone([rest], where=where, score=score), query)
        return tree.times(value, weight)
    field_value = dict(rest.get("field_value_factor", {}))
    factor, modifier = field_value.pop("factor", 1), field_value.pop("modifier", "none").lower()
    if not isinstance(factor, Tunable) or modifier not in _MODIFIERS:
        return tree.captured(_alone([rest], where=where), weight, may_lower=True)
    operation, offset = _MODIFIERS[modifier]
    raw = tree.captured(
        _alone([{"field_value_factor": field_value}], where=where), tree.ONE.times(factor), may_lower=True
    )
    modified = Node(operation, [(tree.REQUIRED, tree.both(tree.SUM, raw, tree.everything(Weight(offset))))])
    return tree.times(modified, weight)
