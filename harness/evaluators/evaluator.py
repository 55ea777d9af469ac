"""What both evaluators offer, and how their rankings become scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from harness.ranking.parameters import Settings
from harness.stats.measures import Measure
from harness.stats.metrics import NO_HIT, UNJUDGED, Metric


@dataclass(frozen=True, eq=False)
class Pairs:
    """A table of (query, document) pairs that rankings refer to by row."""

    queries: np.ndarray  # Places in the evaluator's list of queries.
    documents: np.ndarray  # Places in `keys`.
    keys: Sequence[str]


@dataclass(frozen=True)
class Ranked:
    pairs: Pairs
    rows: np.ndarray  # [trial, query, rank], with -1 where the hits ran out.
    scores: np.ndarray
    ranks: np.ndarray | None = None  # From 0, where `rows` lists only some of the hits.

    def of(self, queries: slice) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows and ranks of some of the queries."""
        return self.rows[:, queries], None if self.ranks is None else self.ranks[:, queries]

    def hits(self, trial: int, query: int) -> list[tuple[str, float]]:
        rows, scores = self.rows[trial, query].tolist(), self.scores[trial, query].tolist()
        keys, documents = self.pairs.keys, self.pairs.documents
        return [(keys[documents[row]], score) for row, score in zip(rows, scores, strict=True) if row >= 0]


class Evaluator(Protocol):
    """Built for one list of queries and one depth."""

    @property
    def name(self) -> Literal["replay", "live"]: ...

    def rank(self, batch: Sequence[Settings], queries: np.ndarray | None = None) -> Ranked:
        """The top hits under each of these settings, which share a form, for all queries or those at some places."""


class Grader:
    """Scores rankings against one set of labels."""

    def __init__(
        self, measure: Measure, judged: Sequence[Mapping[str, float]], positions: Sequence[int] | None = None
    ) -> None:
        """`positions` are those of the judged queries in the evaluator's list, if they are not its first."""
        self._judged = dict(zip(range(len(judged)) if positions is None else positions, judged, strict=True))
        self._metric = Metric(measure, judged)
        self._tables: WeakKeyDictionary[Pairs, tuple[np.ndarray, np.ndarray | None]] = WeakKeyDictionary()

    def __call__(self, pairs: Pairs, rows: np.ndarray, ranks: np.ndarray | None = None) -> np.ndarray:
        """Score the rankings of the judged queries, as [trial, query]."""
        table, shared_keys = self._known_table(pairs)
        grades = table[rows]
        if shared_keys is not None:
            keys = shared_keys[rows]
            for rank in range(1, rows.shape[-1]):
                repeated = (keys[..., :rank] == keys[..., rank, None]).any(-1)
                grades[..., rank] = np.where(repeated, np.minimum(grades[..., rank], 0), grades[..., rank])
        return self._metric(grades, ranks)

    def earning(self, pairs: Pairs) -> np.ndarray:
        """Whether each pair can add to a score."""
        grades = self._known_table(pairs)[0][:-1]
        return (grades > 0) | self._metric.is_relevant(grades)

    def _known_table(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray | None]:
        if pairs not in self._tables:
            self._tables[pairs] = self._table(pairs)
        return self._tables[pairs]

    def _table(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray | None]:
        """Each pair's grade, and its key's number if some documents share a key. The last entry is for no hit."""
        number = {key: position for position, key in enumerate(pairs.keys)}
        keys = np.array([number[key] for key in pairs.keys], np.int64)[pairs.documents]
        known = {
            (query * len(pairs.keys) + number[key]): max(grade, 0.0)
            for query, grades in self._judged.items()
            for key, grade in grades.items()
            if key in number
        } | {-1: UNJUDGED}
        codes = np.array(sorted(known))
        wanted = pairs.queries.astype(np.int64) * len(pairs.keys) + keys
        positions = np.searchsorted(codes, wanted, side="right") - 1
        grades = np.array([known[code] for code in codes.tolist()], np.float32)
        table = np.append(np.where(codes[positions] == wanted, grades[positions], UNJUDGED), NO_HIT).astype(np.float32)
        return table, np.append(keys, -1) if len(number) < len(pairs.keys) else None
