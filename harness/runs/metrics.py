"""Scores and paired comparisons on some of a run's queries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from harness.data.types import Rankings
from harness.runs.run import Labelled
from harness.stats.measures import Measure
from harness.stats.metrics import score_rankings
from harness.stats.paired import Difference, paired_difference

ALL = "all"
# The baseline on the same scratch copy as the tuned side, where a user's index had to be copied.
CONTROL = "baseline_on_copy"


class QuerySample:
    """Some queries, with the topics and weights that comparisons on them need."""

    def __init__(self, queries: Sequence[Labelled]) -> None:
        self.queries = queries
        self.topics = np.unique([labelled.topic for labelled in queries], return_inverse=True)[1]
        self.weights = np.array([labelled.query.weight for labelled in queries])
        names = dict.fromkeys(group for labelled in queries for group in labelled.groups)
        self.groups = {name: np.zeros(len(queries), bool) for name in sorted(names)}
        for position, labelled in enumerate(queries):
            for group in labelled.groups:
                self.groups[group][position] = True

    def scores(
        self, measures: Sequence[Measure], rankings: Rankings, *, judged_only: bool = False
    ) -> dict[str, np.ndarray]:
        hits = [rankings[labelled.query.id] for labelled in self.queries]
        return score_rankings(measures, hits, [labelled.grades for labelled in self.queries], judged_only=judged_only)

    def no_hits(self, rankings: Rankings) -> float:
        """The share of the queries that return nothing."""
        return float(np.average([not rankings[labelled.query.id] for labelled in self.queries], weights=self.weights))

    def difference(
        self, baseline: np.ndarray, other: np.ndarray, *, alpha: float, within: np.ndarray | slice = slice(None)
    ) -> Difference:
        topics, weights = self.topics[within], self.weights[within]
        return paired_difference(baseline[within], other[within], topics=topics, weights=weights, alpha=alpha)

    def comparison(
        self,
        scores: Mapping[str, Mapping[str, np.ndarray]],
        *,
        alpha: float,
        variants: tuple[str, str] = ("baseline", "tuned"),
    ) -> Iterator[dict[str, Any]]:
        """A row for each group and metric, from scores by side and metric. Other sides get their mean."""
        whole: np.ndarray = np.ones(len(self.queries), bool)
        for group, mask in [(ALL, whole), *((f"'{g}'" if g == ALL else g, mask) for g, mask in self.groups.items())]:
            for metric in scores[variants[0]]:
                difference = self.difference(
                    *(scores[variant][metric] for variant in variants), alpha=alpha, within=mask
                )
                means = {
                    variant: float(np.average(by_metric[metric][mask], weights=self.weights[mask]))
                    for variant, by_metric in scores.items()
                    if variant not in variants
                }
                yield {"group": group, "metric": metric, **means, **asdict(difference)}
