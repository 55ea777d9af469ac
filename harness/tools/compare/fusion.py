"""Two rankings merged into one, and the weight between them."""

from collections.abc import Mapping

import numpy as np

from harness.data.types import Rankings
from harness.runs.metrics import QuerySample
from harness.stats.measures import Measure
from harness.tools.compare.run_files import Scored

METHODS = ("minmax", "rrf")
WEIGHTS = tuple(step / 20 for step in range(21))
RANK_CONSTANT = 60  # Cormack, Clarke and Buettcher (2009), and both engines' default.


def _points(hits: Scored, method: str) -> dict[str, float]:
    if method == "rrf":
        points = 1 / (RANK_CONSTANT + np.arange(1, len(hits) + 1))
    else:
        scores = np.array([score for _, score in hits], float)
        span = np.ptp(scores) if hits else 0
        points = (scores - scores.min()) / span if span else np.ones(len(hits))
    found: dict[str, float] = {}
    for (key, _), earned in zip(hits, points.tolist(), strict=True):
        found.setdefault(key, earned)
    return found


class Fusion:
    """Two rankings merged. `weight` is the other system's share: at 0 the ranking is BM25's, at 1 the other's."""

    def __init__(self, bm25: Mapping[str, Scored], other: Mapping[str, Scored], method: str) -> None:
        self._tables = {}
        for query, hits in bm25.items():
            systems = [_points(ranking, method) for ranking in (hits, other.get(query, []))]
            keys = list(systems[0] | systems[1])
            points = np.array([[system.get(key, 0.0) for key in keys] for system in systems])
            positions = [{key: position for position, key in enumerate(system)} for system in systems]
            ranks = np.array([[system.get(key, len(keys)) for key in keys] for system in positions])
            self._tables[query] = keys, points, ranks

    def rankings(self, sample: QuerySample, weight: float, depth: int) -> Rankings:
        found = {}
        for labelled in sample.queries:
            keys, points, ranks = self._tables[labelled.query.id]
            # Ties go to the order of the heavier side.
            order = np.lexsort((ranks[int(weight > 0.5)], -((1 - weight) * points[0] + weight * points[1])))
            found[labelled.query.id] = [keys[position] for position in order[:depth].tolist()]
        return found

    def curve(self, sample: QuerySample, measure: Measure) -> dict[float, float]:
        """The mean score at each weight."""

        def mean(weight: float) -> float:
            scores = sample.scores([measure], self.rankings(sample, weight, measure.depth))[str(measure)]
            return float(np.average(scores, weights=sample.weights))

        return {weight: mean(weight) for weight in WEIGHTS}
