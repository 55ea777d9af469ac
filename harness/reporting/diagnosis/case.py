"""What a check reads, and what it returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.runs.run import Labelled, Run
from harness.stats.measures import Measure

EVIDENCE = "evidence.json"
EXAMPLES = 3


@dataclass(frozen=True)
class Example:
    query: str  # Its id.
    text: str
    detail: str


@dataclass(frozen=True)
class Finding:
    kind: str  # length, vocabulary, weak_group, overfit, no_effect, no_hits or unjudged
    title: str
    evidence: str
    examples: list[Example]
    next_step: str


def names_relevant_only(queries: Iterable[Labelled]) -> bool:
    """Leaving unjudged hits out then leaves nothing to outrank a relevant one, whatever the settings."""
    return all(grade > 0 for labelled in queries for grade in labelled.grades.values())


class Case:
    """A run with its evidence, and its scores by query."""

    def __init__(self, run: Run) -> None:
        self.run, self.result = run, run.summary
        self.metric: str = run.summary.metric
        self.measure = Measure.parse(self.metric)
        self.judged_metric = str(self.measure.companions()[-1])
        self.changed = run.settings("tuned") != run.settings("baseline")

    @cached_property
    def evidence(self) -> dict[str, Any]:
        return self.run.read_json(EVIDENCE) if (self.run.path / EVIDENCE).exists() else {}

    @cached_property
    def queries(self) -> dict[str, Labelled]:
        return {labelled.query.id: labelled for labelled in self.run.queries}

    @cached_property
    def names_relevant_only(self) -> bool:
        return names_relevant_only(self.run.queries)

    @cached_property
    def validation(self) -> list[str]:
        return self.result.split["validation"]

    @cached_property
    def rows(self) -> dict[str, dict[str, dict[str, float]]]:
        """By side, query and metric."""
        rows: dict[str, dict[str, Any]] = {}
        for row in self.run.read_lines("scores.jsonl"):
            rows.setdefault(row["side"], {})[row["query"]] = row
        return rows

    def suggest_exploring(self, what: str) -> str:
        """A sentence for a finding's next step, unless the study has explored."""
        return "" if "additions" in self.evidence else f" `explore: true` in the study tries {what}."

    def score(self, variant: str, query: str) -> float:
        return self.rows[variant][query][self.metric]

    def change(self, query: str) -> float:
        return self.score("tuned", query) - self.score("baseline", query)

    def overall(self, split: str, metric: str) -> dict[str, Any]:
        """The comparison's row for all queries of a split."""
        wanted = (split, "all", metric)
        return next(row for row in self.result.comparison if (row["split"], row["group"], row["metric"]) == wanted)

    def example(self, query: str, detail: str) -> Example:
        return Example(query, self.queries[query].query.text, detail)

    def moves(self, queries: list[str], *, sign: int, count: int = EXAMPLES) -> list[Example]:
        """The greatest gains among these queries, or with a `sign` of -1 the greatest losses."""
        moved = sorted((id_ for id_ in queries if sign * self.change(id_) > 1e-9), key=lambda q: -sign * self.change(q))
        return [
            self.example(id_, f"{self.score('baseline', id_):.3f} → {self.score('tuned', id_):.3f}")
            for id_ in moved[:count]
        ]
