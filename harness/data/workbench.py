"""Query texts as OpenSearch's Search Relevance Workbench stores them, with their other fields after a `#`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from harness.data.types import Query

_FIELDS = re.compile(r'#(?=\{\s*["}]|\n\w+:)')
# The first versions append the reference answer as it is. `c# books` and `#1 dad` have a space on one side.
_BARE_ANSWER = re.compile(r"(?<=\S)#(?=[^\s#])")
# What speaks for such an answer: not `f#m`, `item#12` or `#{name}`.
ANSWER_LIKE = re.compile(r"[^\s#]{2}#[^\s#\d{]")


def split_query_texts(stored: Sequence[str]) -> list[tuple[str, dict[str, Any]]]:
    """Each query's text and its custom fields. The reference answer is for judges, and is dropped.

    A bare answer cannot be told from a query such as `item#12`, so it is cut off only if most of the set have one.
    """
    split = [_with_fields(text) for text in stored]
    answered = sum(bool(ANSWER_LIKE.search(text)) for text in stored)
    bare = not any(split) and answered > max(len(stored) / 2, 1)
    return [
        found or (_BARE_ANSWER.split(text, maxsplit=1)[0] if bare else text, {})
        for text, found in zip(stored, split, strict=True)
    ]


def without_stored_fields(query: Query) -> Query:
    """For a text that was copied from the Workbench into a file of another format."""
    if "#{" in query.text and (found := _with_fields(query.text)):
        return replace(query, text=found[0].strip(), params={**found[1], **query.params})
    return query


def _with_fields(stored: str) -> tuple[str, dict[str, Any]] | None:
    if match := _FIELDS.search(stored):
        rest = stored[match.end() :]
        with suppress(orjson.JSONDecodeError):
            fields = orjson.loads(rest) if rest[0] == "{" else dict(re.findall(r"\n(\w+): ?(.*)", rest))
            fields.pop("referenceAnswer", None)
            return stored[: match.start()], fields
    return None
