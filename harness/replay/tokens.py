"""Analysed query text, grouped as Lucene's QueryBuilder groups it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from math import prod
from typing import NamedTuple

from harness.util.errors import NotReplayableError

MAX_PATHS = 256
OF_FIELD = "field:"  # Before a field's name, it stands for the analyzer that indexes that field.


class Token(NamedTuple):
    term: str
    position: int
    span: int = 1  # The positions that it covers.
    shingle: bool = False
    ends_text: bool = False  # Only then is a last word taken as a prefix.


Path = tuple[Token, ...]


class Stack(NamedTuple):
    """Terms at one position."""

    terms: tuple[str, ...]


class Alternatives(NamedTuple):
    """Wordings of different lengths for one stretch of the text, as multi-word synonyms give."""

    paths: tuple[Path, ...]


class _Edge(NamedTuple):
    end: int
    token: Token  # Its position is its distance from the token before.


def flattened(tokens: Sequence[Token]) -> Sequence[Token]:
    """The tokens as `match` takes them, for which the shingle filter switches graphs off."""
    return [token._replace(span=1) for token in tokens] if any(token.shingle for token in tokens) else tokens


def is_graph(tokens: Sequence[Token]) -> bool:
    return len(tokens) > 1 and any(token.span > 1 for token in tokens)


def is_one_clause(tokens: Sequence[Token]) -> bool:
    """Whether the engine builds a bare term or stack, with no `bool` around it for minimum_should_match to act on."""
    return len(tokens) == 1 or (tokens[-1].position == 0 and not is_graph(tokens))


def segments(tokens: Sequence[Token]) -> list[Stack | Alternatives]:
    """One for each top-level clause of a `match`."""
    if not is_graph(tokens):
        stacked = defaultdict(list)
        for token in tokens:
            stacked[token.position].append(token.term)
        return [Stack(tuple(terms)) for terms in stacked.values()]
    graph = _graph(tokens)
    cuts, furthest = [], 0
    for state, edges in graph.items():
        if state >= furthest:  # No edge passes over it.
            cuts.append(state)
        furthest = max(furthest, *(edge.end for edge in edges))
    return [
        Stack(tuple(edge.token.term for edge in graph[start]))
        if all(edge.end == end for edge in graph[start])
        else Alternatives(_limited(_paths(graph, start, end, 0)))
        for start, end in pairwise([*cuts, furthest])
    ]


def count_paths(tokens: Sequence[Token]) -> int:
    return prod(len(segment[0]) for segment in segments(tokens)) if is_graph(tokens) else 1


def _graph(tokens: Sequence[Token]) -> dict[int, list[_Edge]]:
    """The edges from each state, in order, that lie on a way from the first state to the last.

    Lucene stretches an edge back over the gap that a stop word left, which can cut other wordings off.
    """
    edges: dict[int, list[_Edge]] = defaultdict(list)
    before = position = -1
    for token in tokens:
        if token.position != position:
            before, position = position, token.position
        edges[before + 1].append(_Edge(position + token.span, token._replace(position=position - before)))
    leads_on = {max(edge.end for outgoing in edges.values() for edge in outgoing)}
    for state in reversed(edges):
        edges[state] = [edge for edge in edges[state] if edge.end in leads_on]
        if edges[state]:
            leads_on.add(state)
    reached = {0}
    for state, outgoing in edges.items():
        if state in reached:
            reached.update(edge.end for edge in outgoing)
    return {state: outgoing for state, outgoing in edges.items() if outgoing and state in reached}


def _paths(graph: Mapping[int, list[_Edge]], start: int, end: int, position: int) -> Iterator[Path]:
    if start == end:
        yield ()
        return
    for edge in graph[start]:
        token = edge.token._replace(position=position + edge.token.position)
        for rest in _paths(graph, edge.end, end, token.position):
            yield (token, *rest)


def _limited(paths: Iterator[Path]) -> tuple[Path, ...]:
    found = tuple(islice(paths, MAX_PATHS + 1))
    if len(found) > MAX_PATHS:
        raise NotReplayableError(f"a stretch of text with more than {MAX_PATHS} wordings")
    return found


def minimum_to_match(clauses: int, specification: object) -> int:
    """`minimum_should_match` as a count."""
    text = re.sub(r"\s*<\s*", "<", str(specification).strip())
    if "<" in text:
        needed = clauses
        for condition in text.split():
            above, _, rule = condition.partition("<")
            if clauses <= int(above):
                break
            needed = minimum_to_match(clauses, rule)
        return needed
    if not re.fullmatch(r"-?\d+%?", text):
        raise NotReplayableError(f"the minimum_should_match {text}")
    amount = int(text.removesuffix("%"))
    count = int(clauses * amount / 100) if text.endswith("%") else amount
    return max(clauses + count if amount < 0 else count, 0)
