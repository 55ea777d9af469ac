"""Per-query scores from ranked grades, by trec_eval's definitions, for many trials at once."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from harness.stats.measures import Measure

# A ranked list of grades holds these beside grades, which are never negative there.
UNJUDGED = -1.0
NO_HIT = -2.0


class Metric:
    """A measure, prepared for one list of queries."""

    def __init__(self, measure: Measure, judged: Sequence[Mapping[str, float]]) -> None:
        self.measure = measure
        self._judged = judged

    def __call__(self, grades: np.ndarray, ranks: np.ndarray | None = None) -> np.ndarray:
        """From [..., queries, rank] to [..., queries].

        With `ranks`, which count from 0, `grades` may leave out the hits that earn nothing. `Judged` needs them all.
        """
        grades = grades[..., : self.measure.depth]
        if ranks is None:
            ranks = np.arange(grades.shape[-1])
        else:
            ranks = ranks[..., : self.measure.depth]
            grades = np.where(ranks < self.measure.depth, grades, NO_HIT)
        if self.measure.kind == "nDCG":
            return _share(self._discounted_gain(grades, ranks), self._ideal_gain)
        if self.measure.kind == "Judged":
            return _share((grades >= 0).sum(-1), (grades != NO_HIT).sum(-1))
        relevant = self.is_relevant(grades)
        if self.measure.kind == "RR":
            first = np.take_along_axis(np.broadcast_to(ranks, grades.shape), relevant.argmax(-1)[..., None], -1)
            return relevant.any(-1) / (first[..., 0] + 1)
        if self.measure.kind == "AP":
            found = relevant.cumsum(-1, dtype=grades.dtype) * relevant
            return _share(
                np.einsum("...r,...r->...", found, 1 / (ranks + 1).astype(grades.dtype)), self._relevant_count
            )
        return _share(relevant.sum(-1), self._relevant_count if self.measure.kind == "R" else self.measure.depth)

    def is_relevant(self, grades: np.ndarray) -> np.ndarray:
        return grades > 0 if self.measure.min_grade is None else grades >= self.measure.min_grade

    def _discounted_gain(self, grades: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        gains = np.maximum(grades, 0)
        if self.measure.exponential:
            gains = np.exp2(gains, dtype=np.float64) - 1
        discounts = (1 / np.log2(np.arange(2, ranks.max(initial=0) + 3))).astype(gains.dtype)[ranks]
        # Not a matrix product: BLAS may round equal rows differently, and equal rankings must tie.
        return np.einsum("...r,...r->...", gains, discounts)

    @cached_property
    def _ideal_gain(self) -> np.ndarray:
        best = [sorted(grades.values(), reverse=True)[: self.measure.cutoff] for grades in self._judged]
        grades = pad(best, max(map(len, best), default=1))
        return self._discounted_gain(grades, np.arange(grades.shape[-1]))

    @cached_property
    def _relevant_count(self) -> np.ndarray:
        return np.array([self.is_relevant(np.fromiter(grades.values(), float)).sum() for grades in self._judged])


def _share(part: np.ndarray, whole: np.ndarray | int) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def pad(rows: Sequence[Sequence[float]], width: int) -> np.ndarray:
    padded = np.full((len(rows), max(width, 1)), NO_HIT)
    for row, values in zip(padded, rows, strict=True):
        row[: len(values)] = values
    return padded


def ranked_grades(
    rankings: Sequence[Sequence[str]], judged: Sequence[Mapping[str, float]], *, judged_only: bool = False
) -> np.ndarray:
    """The grades down each ranking. A document that is ranked twice earns its grade once."""
    rows = []
    for ranking, grades in zip(rankings, judged, strict=True):
        row = [max(grades[document], 0.0) if document in grades else UNJUDGED for document in ranking]
        if len(set(ranking)) < len(ranking):
            row = [
                grade if ranking.index(document) == rank else min(grade, 0.0)
                for rank, (document, grade) in enumerate(zip(ranking, row, strict=True))
            ]
        rows.append([grade for grade in row if grade != UNJUDGED] if judged_only else row)
    return pad(rows, max(map(len, rows), default=1))


def score_rankings(
    measures: Sequence[Measure],
    rankings: Sequence[Sequence[str]],
    judged: Sequence[Mapping[str, float]],
    *,
    judged_only: bool = False,
) -> dict[str, np.ndarray]:
    """Each measure's score for each query, by the measure's name."""
    grades = ranked_grades(rankings, judged, judged_only=judged_only)
    return {str(measure): Metric(measure, judged)(grades) for measure in measures}
