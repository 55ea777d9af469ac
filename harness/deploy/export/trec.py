"""Rankings and grades in trec_eval's formats, written so that it computes the run's own figure."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from harness.data.types import Rankings
from harness.runs.run import Labelled
from harness.util.errors import RunError

# trec_eval leaves a query without lines out of its mean, and refuses a document that is ranked twice.
NO_HITS = "__no_hits__"
_REPEAT = "__repeat_{}__"
_SPACE = re.compile(r"\s")


def trec_id(id_: str) -> str:
    """White space separates the columns, so within an id it is percent-encoded."""
    return _SPACE.sub(lambda match: quote(match[0]), id_)


def run_lines(queries: Sequence[Labelled], rankings: Rankings, tag: str) -> str:
    """The score counts down the ranks, as trec_eval would order equal scores by id and not as the engine did."""
    _check_distinct(queries, rankings)
    lines = []
    for labelled in queries:
        hits, seen = rankings[labelled.query.id] or [NO_HITS], set()
        for rank, key in enumerate(hits, 1):
            document = _REPEAT.format(rank) if key in seen else trec_id(key)
            seen.add(key)
            lines.append(f"{trec_id(labelled.query.id)} Q0 {document} {rank} {len(hits) + 1 - rank} {trec_id(tag)}\n")
    return "".join(lines)


def qrels_lines(queries: Sequence[Labelled]) -> str:
    _check_distinct(queries, {})
    rows = [(labelled.query.id, key, grade) for labelled in queries for key, grade in labelled.grades.items()]
    for query, key, grade in rows:
        if grade != int(grade):
            raise RunError(f"TREC qrels hold whole grades only, and '{key}' has {grade:g} for the query '{query}'.")
    return "".join(f"{trec_id(query)} 0 {trec_id(key)} {int(grade)}\n" for query, key, grade in rows)


def has_spaces(queries: Sequence[Labelled], rankings: Rankings) -> bool:
    return any(
        _SPACE.search(id_) for labelled in queries for id_ in (labelled.query.id, *rankings.get(labelled.query.id, ()))
    )


def _check_distinct(queries: Sequence[Labelled], rankings: Rankings) -> None:
    def check(ids: Iterable[str]) -> None:
        known = set(ids)
        for id_ in known:
            if (written := trec_id(id_)) != id_ and written in known:
                raise RunError(f"A TREC file cannot hold white space, and '{id_}' would become the id '{written}'.")

    check(labelled.query.id for labelled in queries)
    for judged_query in queries:
        check([*judged_query.grades, *rankings.get(judged_query.query.id, ())])
