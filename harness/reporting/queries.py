"""Every query with its rankings, packed small for the page's script."""

from collections import defaultdict
from itertools import count
from typing import Any

from harness.reporting.diagnosis.case import Case
from harness.runs.shown_hits import SHOWN_HITS, missed_relevant


def pack_queries(case: Case) -> dict[str, Any]:
    """Documents and groups are numbered, and a query is a list in the order that `report.js` unpacks."""
    documents: dict[str, int] = defaultdict(count().__next__)
    groups: dict[str, int] = defaultdict(count().__next__)
    unmatched = (case.evidence.get("reach") or {}).get("unmatched", {})
    rankings, rows, metric = case.run.rankings, case.rows, case.metric
    packed = []
    for id_, labelled in case.queries.items():
        before, after = rankings["baseline"][id_][:SHOWN_HITS], rankings["tuned"][id_][:SHOWN_HITS]
        missed = missed_relevant(labelled.grades, before, after)
        keys = list(dict.fromkeys(before + after + missed))
        packed.append(
            [
                id_,
                labelled.query.text,
                int(labelled.split == "validation"),
                [groups[group] for group in labelled.groups],
                round(rows["baseline"][id_][metric], 6),
                round(rows["tuned"][id_][metric], 6),
                round(rows["tuned"][id_][case.judged_metric], 2),
                [documents[key] for key in keys],
                [_compact(labelled.grades.get(key)) for key in keys],
                # The rest are places among those documents.
                list(map(keys.index, before)),
                list(map(keys.index, after)),
                [keys.index(key) for key in unmatched.get(id_, ()) if key in missed],
            ]
        )
    titles = case.evidence.get("titles") or {}
    return {
        "queries": packed,
        "groups": list(groups),
        "keys": list(documents),
        "titles": [titles.get(key, "") for key in documents],
    }


def _compact(grade: float | None) -> float | str:
    if grade is None:
        return ""
    return int(grade) if grade == int(grade) else round(grade, 3)
