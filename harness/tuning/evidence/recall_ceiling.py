"""Relevant documents that share no term with their query, and the ceiling that they set."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from harness.cluster.inspecting import matching_documents
from harness.data.types import Query
from harness.ranking.template import fill
from harness.runs.run import Labelled
from harness.stats.metrics import score_rankings
from harness.tuning.confirming import Confirmation
from harness.tuning.workspace import Workspace

_MOST_KEYS = 500  # For one query. Any further ones count as within reach.


class Reach(NamedTuple):
    summary: dict[str, Any]
    found: dict[str, dict[str, str]]  # By query, the `_id` of each relevant key that matches it yet was not ranked.


def find_reach(
    workspace: Workspace, confirmation: Confirmation, queries: Sequence[Labelled], missing_ids: list[str]
) -> Reach:
    """The engine is asked, with its own analyzers, about each relevant document that no side ranked."""
    hits, absent = confirmation.hits, set(missing_ids)
    relevant = {labelled.query.id: _best_first(labelled, absent) for labelled in queries}
    asked = {}
    for judged_query in queries:
        ranked = {hit.key for variant in ("baseline", "tuned") for hit in hits[variant][judged_query.query.id]}
        if keys := [key for key in relevant[judged_query.query.id] if key not in ranked][:_MOST_KEYS]:
            asked[judged_query.query.id] = (_any_term(workspace, judged_query.query), keys)
    target = confirmation.targets["baseline"]
    answers = matching_documents(target, workspace.provider.definition, list(asked.values()))
    found = {id_: answer for id_, answer in zip(asked, answers, strict=True) if answer is not None}
    unmatched = {
        id_: lost for id_, matched in found.items() if (lost := [k for k in asked[id_][1] if k not in matched])
    }

    def best_score(rankings: list[list[str]]) -> float:
        (scores,) = score_rankings(
            [workspace.study.measure], rankings, [labelled.grades for labelled in queries]
        ).values()
        weights = np.array([labelled.query.weight for labelled in queries])
        return float(scores @ weights / (weights.sum() or 1))

    summary = {
        "queries": len(queries),
        "relevant": sum(map(len, relevant.values())),
        "perfect": best_score(list(relevant.values())),
        "ceiling": best_score([[k for k in keys if k not in unmatched.get(id_, ())] for id_, keys in relevant.items()]),
        "unmatched": unmatched,
    }
    return Reach(summary, found)


def _best_first(labelled: Labelled, absent: Collection[str]) -> list[str]:
    keys = [key for key, grade in labelled.grades.items() if grade > 0 and key not in absent]
    return sorted(keys, key=labelled.grades.__getitem__, reverse=True)


def _any_term(workspace: Workspace, query: Query) -> dict[str, Any]:
    """A study's own query may reach further than its terms do, as by fuzziness."""
    configs = workspace.configs
    shares_term = {"multi_match": {"query": query.text, "fields": configs.scored_fields, "lenient": True}}
    if workspace.study.source is None:
        return shares_term
    body = fill(configs.baseline.template.body(query), configs.baseline.current.values)
    if "query" not in body or "knn" in body:
        return {"match_all": {}}
    return {"bool": {"should": [shares_term, body["query"]]}}
