"""How long the documents are, and how long those are that outrank relevant ones."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import numpy as np

from harness.cluster.inspecting import random_ids, read_lengths
from harness.cluster.searching import Hit
from harness.evaluators.replay import ReplayEvaluator
from harness.runs.run import Labelled
from harness.runs.shown_hits import SHOWN_HITS
from harness.tuning.confirming import Confirmation, HitsByVariant
from harness.tuning.workspace import Workspace

# Where the index was not captured whole, lengths are read for samples of these sizes.
_SAMPLED_DOCUMENTS = 500
_SAMPLED_QUERIES = 100
_COMPARED = 5

Contest = tuple[list[str], list[str]]  # The `_id`s of outranked relevant documents, and of other hits above them.


def measure_lengths(
    workspace: Workspace,
    replay: ReplayEvaluator | None,
    confirmation: Confirmation,
    queries: Sequence[Labelled],
    unranked: Mapping[str, Mapping[str, str]],
) -> dict[str, Any] | None:
    """Measure lengths. `queries` are in random order; `unranked` holds their relevant matches that were not ranked."""
    provider, target = workspace.provider, confirmation.targets["baseline"]
    scored = map(provider.definition.field, workspace.configs.scored_fields)
    fields = list(dict.fromkeys(field.name for field in scored if field.is_text and not field.nested))
    if not fields:
        return None
    if replay and replay.whole:
        snapshot, contests = replay.snapshot, _contests(confirmation.hits, queries, unranked)
        counted = list(snapshot.numbers.values())
    else:
        queries = queries[:_SAMPLED_QUERIES]
        contests = _contests(confirmation.hits, queries, unranked)
        sample = random_ids(target, provider.definition, _SAMPLED_DOCUMENTS, workspace.study.seed)
        ids = {id_ for by_query in contests.values() for pair in by_query.values() for group in pair for id_ in group}
        snapshot = read_lengths(target, provider.definition, provider.shards, fields, sorted(ids.union(sample)))
        counted = [snapshot.numbers[id_] for id_ in sample if id_ in snapshot.numbers]
    lengths = {
        name: np.concatenate([part.lengths for part in snapshot.terms[name]])
        for name in fields
        if name in snapshot.terms
    }
    totals = np.sum(list(lengths.values()), axis=0).tolist()

    def typical(ids: list[str]) -> float:
        return median([totals[snapshot.numbers[id_]] for id_ in ids if id_ in snapshot.numbers] or [0])

    return {
        "documents": len(counted),
        "sampled": not (replay and replay.whole) and len(counted) < provider.documents,
        "fields": {name: _distribution(counts[counted]) for name, counts in lengths.items() if counts[counted].any()},
        "queries": len(queries),
        "outranked": {
            variant: {id_: [typical(relevant), typical(others)] for id_, (relevant, others) in by_query.items()}
            for variant, by_query in contests.items()
        },
    }


def _distribution(lengths: np.ndarray) -> dict[str, Any]:
    filled = lengths[lengths > 0]
    values, counts = np.unique(filled, return_counts=True)
    return {"average": float(filled.mean()), "lengths": values.tolist(), "counts": counts.tolist()}


def _contests(
    hits: HitsByVariant, queries: Sequence[Labelled], unranked: Mapping[str, Mapping[str, str]]
) -> dict[str, dict[str, Contest]]:
    contests: dict[str, dict[str, Contest]] = {"baseline": {}, "tuned": {}}
    for labelled in queries:
        id_ = labelled.query.id
        relevant = [hit.id for variant in contests for hit in hits[variant][id_] if labelled.grades.get(hit.key, 0) > 0]
        relevant += unranked.get(id_, {}).values()
        for contested, found in contests.items():
            if contest := _contest(hits[contested][id_][:SHOWN_HITS], list(dict.fromkeys(relevant))):
                found[id_] = contest
    return contests


def _contest(hits: Sequence[Hit], relevant: list[str]) -> Contest | None:
    ranks = {hit.id: rank for rank, hit in enumerate(hits)}
    last = max((ranks.get(id_, len(hits)) for id_ in relevant), default=0)
    others = [hit.id for hit in hits[:last] if hit.id not in relevant]
    if not others:
        return None
    outranked = [id_ for id_ in relevant if ranks.get(id_, len(hits)) > ranks[others[0]]]
    return outranked[:_COMPARED], others[:_COMPARED]
