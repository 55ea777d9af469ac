"""Text, as the index's own analyzers cut it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any

from harness.cluster.searching import Target
from harness.replay.tokens import OF_FIELD, Token
from harness.util.errors import ClusterError

# One request takes many texts, and fails beyond 10,000 tokens.
_CHARACTERS_PER_REQUEST = 9000

Json = dict[str, Any]
Key = tuple[str, str]  # An analyzer and a text.


def analyse(
    target: Target, wanted: Iterable[Key], advance: Callable[[float], None] | None = None
) -> dict[Key, list[Token]]:
    texts = defaultdict(list)
    for analyzer, text in sorted(wanted):
        texts[analyzer].append(text)
    batches = [(analyzer, batch) for analyzer in texts for batch in _batches(texts[analyzer])]
    found: dict[Key, list[Token]] = {}
    for tokens in target.cluster.overlap(lambda batch: _analyse(target, *batch), batches):
        found |= tokens
        if advance:
            advance(len(tokens))
    return found


def _batches(texts: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        if batch and size + 2 * len(text) > _CHARACTERS_PER_REQUEST:
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += len(text) + 1
    yield batch


def _analyse(target: Target, analyzer: str, texts: list[str]) -> dict[Key, list[Token]]:
    if len(texts) == 1:
        (tokens,) = _request(target, analyzer, texts)
        return {(analyzer, texts[0]): _tokens(tokens, texts[0], 0)}
    # An analyzer that stops reading early loses count of offsets. A text that is sent twice shows that.
    check = max(range(len(texts)), key=lambda position: len(texts[position]))
    try:
        *found, repeated = _request(target, analyzer, [*texts, texts[check]])
        sound = bool(repeated) and _outline(repeated) == _outline(found[check])
    except ClusterError as error:
        if error.status not in (400, 500):
            raise
        sound = False
    if not sound:
        half = len(texts) // 2
        return _analyse(target, analyzer, texts[:half]) | _analyse(target, analyzer, texts[half:])
    analysed: dict[Key, list[Token]] = {}
    for text, tokens in zip(texts, found, strict=True):
        # A gap before the first token matters only to a lone stack, and shows only in a request of its own.
        if len(tokens) > 1 and tokens[0]["start_offset"] and tokens[0]["position"] == tokens[-1]["position"]:
            analysed |= _analyse(target, analyzer, [text])
        else:
            analysed[analyzer, text] = _tokens(tokens, text, tokens[0]["position"] if tokens else 0)
    return analysed


def _request(target: Target, analyzer: str, texts: list[str]) -> list[list[Json]]:
    """Each text's tokens, with offsets from its own start."""
    named: Json = (
        {"field": analyzer.removeprefix(OF_FIELD)} if analyzer.startswith(OF_FIELD) else {"analyzer": analyzer}
    )
    answer = target.cluster.request("POST", f"/{target.concrete.index}/_analyze", body=named | {"text": texts})
    # Offsets run on from text to text, in UTF-16 units, with a gap of one.
    starts = [0, *accumulate(_length(text) + 1 for text in texts[:-1])]
    found: list[list[Json]] = [[] for _ in texts]
    for token in answer["tokens"]:
        position = bisect_right(starts, token["start_offset"]) - 1
        token["start_offset"] -= starts[position]
        token["end_offset"] -= starts[position]
        found[position].append(token)
    return found


def _outline(tokens: list[Json]) -> list[tuple[str, int]]:
    return [(token["token"], token["start_offset"]) for token in tokens]


def _length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _tokens(tokens: list[Json], text: str, first: int) -> list[Token]:
    end = _length(text)
    return [
        Token(
            t["token"],
            t["position"] - first,
            t.get("positionLength", 1),
            t["type"] == "shingle",
            t["end_offset"] == end,
        )
        for t in tokens
    ]
