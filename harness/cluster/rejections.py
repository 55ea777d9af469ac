"""The queries that an engine refuses to run."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from harness.cluster.batches import failed_search
from harness.cluster.searching import Target
from harness.data.types import Query
from harness.ranking.config import RankingConfig
from harness.util.errors import ClusterError

# Words of letters alone, none of them an operator of `query_string`.
_PLAIN = re.compile(r"(?!.*\b(?:AND|OR|NOT)\b)(?:[^\W\d_]| )+")


class Rejection(NamedTuple):
    query: Query
    reason: str
    error: ClusterError


def rejections(target: Target, config: RankingConfig, queries: Sequence[Query]) -> Iterator[Rejection]:
    """Each query whose search fails under today's settings. Those that fail are found by halving."""
    if not queries:
        return
    bodies = [config.template.body(query) for query in queries]
    # The engine builds a query in full before it collects, so one hit is enough. Rankers of several lists need all.
    early = {"terminate_after": 1, "track_total_hits": False}
    bodies = [body | early if body.keys() == {"query"} and not target.pipeline else body for body in bodies]
    try:
        target.search(target.requests(bodies, config.current.values, 1), [query.id for query in queries])
    except ClusterError as error:
        if error.status not in (400, 500):
            raise
        if len(queries) == 1:
            yield Rejection(queries[0], str(error).removeprefix(f"{failed_search(queries[0].id)}: "), error)
        else:
            yield from rejections(target, config, queries[: len(queries) // 2])
            yield from rejections(target, config, queries[len(queries) // 2 :])


def representatives(queries: Sequence[Query]) -> list[Query]:
    """Those worth trying: of plain texts with as many words and the same parameters the longest, and every other."""
    chosen = {}
    for query in sorted(queries, key=lambda query: len(query.text)):
        shape = len(query.text.split()) if _PLAIN.fullmatch(query.text) else query.text
        chosen[orjson.dumps([shape, query.params], default=dict, option=orjson.OPT_SORT_KEYS)] = query
    return list(chosen.values())
