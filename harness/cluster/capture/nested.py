"""The terms and statistics of nested fields, which term vectors leave out or mix up between a document's children."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from harness.cluster.capture.analysis import analyse
from harness.cluster.capture.clauses import bm25_parts, on_children
from harness.cluster.searching import Target
from harness.replay.tokens import Token
from harness.util.errors import NotReplayableError

Json = dict[str, Any]
# Each place among a document's children adds a copy of the nested query to every program.
MAX_CHILDREN = 250


def children_at(source: Mapping[str, Any], path: str) -> list[Json]:
    children = [child for child in _values(source, path) if isinstance(child, dict)]
    if len(children) > MAX_CHILDREN:
        raise NotReplayableError(f"a document with more than {MAX_CHILDREN} nested documents in {path}")
    return children


def analyse_children(
    target: Target, children: Sequence[Json], paths: Sequence[str], analyzer: str
) -> list[list[Sequence[Token]]]:
    """For each child, the tokens of each value that it has at these paths."""
    texts = [
        [v if isinstance(v, str) else orjson.dumps(v).decode() for path in paths for v in _values(child, path)]
        for child in children
    ]
    tokens = analyse(target, {(analyzer, text) for values in texts for text in values})
    return [[tokens[analyzer, text] for text in values] for values in texts]


def term_frequencies(values: Sequence[Sequence[Token]]) -> Counter[str]:
    return Counter(token.term for tokens in values for token in tokens)


def read_nested_statistics(shard: Target, path: str, field: str, terms: Sequence[str]) -> tuple[int, int, list[int]]:
    """The field's documents and total length, and the terms' document frequencies, from a search for each term."""
    any_term = {"prefix": {field: {"value": "", "rewrite": "top_terms_50"}}}
    queries = [any_term, *({"term": {field: term}} for term in terms)]
    one_hit = {"size": 1, "terminate_after": 1, "track_total_hits": False, "stored_fields": "_none_", "explain": True}
    answers = shard.look_up(
        [{"query": on_children(path, query), **one_hit} for query in queries], "hits.hits._explanation"
    )
    documents = total = 0
    frequencies = []
    for answer in answers:
        frequencies.append(0)
        for parts in (parts for hit in answer["hits"]["hits"] for parts in bm25_parts(hit["_explanation"])):
            frequencies[-1], documents = (int(detail["value"]) for detail in parts["idf"]["details"])
            total = round(parts["tf"]["details"][-1]["value"] * documents)
    return documents, total, frequencies[1:]


def _values(node: Any, path: str) -> Iterator[Any]:
    """Those at a dotted path, through arrays and keys with dots, in the order that the engine indexes them."""
    if isinstance(node, list):
        for item in node:
            yield from _values(item, path)
    elif not path and node is not None:
        yield node
    elif isinstance(node, dict):
        for key, value in node.items():
            if path == key or path.startswith(f"{key}."):
                yield from _values(value, path[len(key) + 1 :])
