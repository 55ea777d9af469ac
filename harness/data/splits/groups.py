"""The groups of queries that every metric is also reported for."""

import re
from collections import defaultdict
from collections.abc import Sequence

from harness.data.splits.text import UNSPACED_RUN
from harness.data.types import Query

UNGROUPED = "(no group)"
_SHORT_WORDS = 3
_CHARACTERS_PER_WORD = 2
# A number of five digits or more, snake_case, or a code that mixes letters with digits.
_CODE = re.compile(r"(?:\d[-./]?){5}|[^\W_]_[^\W_]|[^\W\d_][-./]?\d\d|\d[^\W\d_]+\d|^[^\W\d_]{1,2}-?\d")


def find_groups(queries: Sequence[Query]) -> dict[str, list[str]]:
    """Group name to query ids: the user's own groups, or else by kind and by length. No group is empty."""
    groups: dict[str, list[str]]
    if any(query.group for query in queries):
        groups = defaultdict(list)
        for query in queries:
            groups[query.group or UNGROUPED].append(query.id)
        return dict(sorted(groups.items()))
    groups = {"identifier": [], "natural language": [], "short": [], "long": []}
    for query in queries:
        groups["identifier" if is_identifier(query.text) else "natural language"].append(query.id)
        groups["short" if count_words(query.text) <= _SHORT_WORDS else "long"].append(query.id)
    return {name: ids for name, ids in groups.items() if ids}


def count_words(text: str) -> float:
    """Words between spaces. In scripts without spaces, two characters count as a word."""
    if text.isascii():
        return len(text.split())
    spaced = sum(any(map(str.isalnum, word)) for word in UNSPACED_RUN.sub(" ", text).split())
    return spaced + sum(map(len, UNSPACED_RUN.findall(text))) / _CHARACTERS_PER_WORD


def is_identifier(text: str) -> bool:
    """Whether this is a short query built around a code, such as a part number."""
    return count_words(text) <= _SHORT_WORDS and any(map(_CODE.search, UNSPACED_RUN.sub(" ", text).split()))
