"""Posting lists, in blocks whose postings share a table of rows.

A posting scores `weight * table[row]`. Only the table depends on the settings, and it has one row for each distinct
(frequency, length), so a trial computes saturation a few thousand times, not once for every posting.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence

import numpy as np

from harness.ranking.config import Scorer
from harness.ranking.lengths import stored_length
from harness.replay.snapshot import Snapshot
from harness.replay.tree import Weight

Lanes = Mapping[str, np.ndarray]  # Each parameter's value in each trial of a batch.
Span = tuple[int, int]


def weight_in(weight: Weight, lanes: Lanes) -> np.ndarray:
    value = np.asarray(weight.constant, np.float32)
    for name in weight.parameters:
        value = value * lanes[name]
    return value


class Documents:
    """Captured documents, renumbered so that the lower number wins a tie."""

    def __init__(self, snapshot: Snapshot, sort: bytes | None) -> None:
        self.order = snapshot.tie_order(sort)
        self.renumbered = np.empty(len(self.order), np.int32)
        self.renumbered[self.order] = np.arange(len(self.order))
        self.shard = np.asarray(snapshot.shard, np.int32)[self.order]


class Block(ABC):
    def __init__(self) -> None:
        self._chunks: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._starts: list[int] = []
        self.size = 0

    def append(self, documents: np.ndarray, values: np.ndarray, frequencies: np.ndarray) -> Span:
        """Add a posting list."""
        self._starts.append(self.size)
        self._chunks.append((documents, values, frequencies))
        self.size += len(documents)
        return self.size - len(documents), self.size

    def read(self, span: Span) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A posting list, as it was added."""
        chunk = bisect_right(self._starts, span[0]) - 1
        within = slice(span[0] - self._starts[chunk], span[1] - self._starts[chunk])
        documents, values, frequencies = self._chunks[chunk]
        return documents[within], values[within], frequencies[within]

    def close(self) -> None:
        self.documents, self.values, frequencies = (np.concatenate(part) for part in zip(*self._chunks, strict=True))
        self._chunks.clear()
        self.rows, self.strengths = self._tabulate(frequencies)

    @abstractmethod
    def _tabulate(self, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each posting's row, and each row's strengths: a row that is nowhere weaker never scores less."""

    @abstractmethod
    def table(self, rows: np.ndarray, lanes: Lanes) -> np.ndarray:
        """The score of each of `rows` in each trial, as [row, trial]."""


class ConstantBlock(Block):
    """Scores that no similarity moves."""

    def __init__(self, documents: Documents) -> None:
        super().__init__()
        self._documents = documents
        self.add({})

    def add(self, scores: Mapping[int, float]) -> Span:
        return self.add_arrays(np.fromiter(scores, np.int64), np.fromiter(scores.values(), np.float32))

    def add_arrays(self, numbers: np.ndarray, scores: np.ndarray) -> Span:
        documents = self._documents.renumbered[numbers]
        order = np.argsort(documents)
        values = scores[order].astype(np.float32)
        return self.append(documents[order], values, values)

    def _tabulate(self, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(self.size, np.int32), np.zeros((1, 1))

    def table(self, rows: np.ndarray, lanes: Lanes) -> np.ndarray:
        return np.ones((1, 1))


class FieldIndex:
    """One field's captured terms, inverted."""

    def __init__(self, name: str, snapshot: Snapshot, documents: Documents) -> None:
        terms, numbers, frequencies, lengths = (np.concatenate(p) for p in zip(*snapshot.terms[name], strict=True))
        order = np.argsort(terms.astype(np.int64) * len(lengths) + documents.renumbered[numbers])
        self.documents, self.frequencies = documents.renumbered[numbers[order]], frequencies[order].astype(np.float32)
        self.lengths = lengths[documents.order]
        self.by_shard = snapshot.statistics[name]
        self.count, self.total_length, self.document_frequency = map(snapshot.searched, self.by_shard)
        self._starts = np.searchsorted(terms[order], np.arange(len(snapshot.vocabulary) + 1)).tolist()

    def span(self, term: int) -> Span:
        return self._starts[term], self._starts[term + 1]

    def known_frequency(self, term: int | Sequence[int]) -> np.ndarray:
        """The document frequency on each shard: 0 where the shard lacks the term, even under DFS."""
        return np.where(self.by_shard.document_frequency[term] > 0, self.document_frequency[term], 0)

    def postings(self, term: int) -> tuple[np.ndarray, np.ndarray]:
        start, end = self.span(term)
        return self.documents[start:end], self.frequencies[start:end]


def _inputs(scorer: Scorer, lanes: Lanes) -> dict[str, np.ndarray]:
    return {
        kind: lanes[given] if isinstance(given, str) else np.asarray(given, np.float32)
        for kind, given in scorer.inputs.items()
    }


class FieldBlock(Block):
    """One field's postings under one scorer. It begins with every term's list, so `FieldIndex` spans hold here too."""

    def __init__(self, scorer: Scorer, index: FieldIndex, documents: Documents) -> None:
        super().__init__()
        self.scorer, self.index, self._shard = scorer, index, documents.shard
        self.append(index.documents, np.ones(len(index.documents), np.float32), index.frequencies)

    def add_stack(self, terms: Sequence[int]) -> Span:
        documents, frequencies = (np.concatenate(p) for p in zip(*map(self.index.postings, terms), strict=True))
        merged, document_of = np.unique(documents, return_inverse=True)
        summed = np.bincount(document_of, frequencies, len(merged)).astype(np.float32)
        return self.append(merged, np.ones(len(merged), np.float32), summed)

    def add_layers(self, terms: Sequence[int], weights: np.ndarray) -> list[Span]:
        """Many terms as a few lists: each document's weightiest term, its second, and so on.

        `weights` is [term, shard], and NaN where the shard leaves the term out. Documents that match different
        terms can then be compared, and so pruned.
        """
        lists = [self.index.postings(term) for term in terms]
        documents, frequencies = (np.concatenate(part) for part in zip(*lists, strict=True))
        values = weights[np.repeat(np.arange(len(terms)), [len(found) for found, _ in lists]), self._shard[documents]]
        order = np.lexsort((-values, documents))
        order = order[values[order] >= 0]
        layers = np.arange(len(order)) - np.searchsorted(documents[order], documents[order])
        chosen = (order[layers == layer] for layer in range(layers.max(initial=-1) + 1))
        return [self.append(documents[rows], values[rows], frequencies[rows]) for rows in chosen]

    def _tabulate(self, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shard, lengths = self._shard[self.documents], self.index.lengths[self.documents]
        key = frequencies.view(np.int32).astype(np.int64) << 32 | lengths * len(self.index.count) + shard
        _, first, rows = np.unique(key, return_index=True, return_inverse=True)
        average = (self.index.total_length / np.maximum(self.index.count, 1)).astype(np.float32)
        self._rows = np.stack([frequencies[first], lengths[first], average[shard[first]]]).astype(np.float32)
        frequency, length, average = self._rows.astype(np.float64)
        return rows, np.stack(self.scorer.model.strengths(frequency, np.maximum(length, 1), average), axis=1)

    def table(self, rows: np.ndarray, lanes: Lanes) -> np.ndarray:
        frequency, length, average = self._rows[:, rows, None]
        return self.scorer.model.saturation(frequency, length, average, _inputs(self.scorer, lanes))


class CombinedBlock(Block):
    """Terms of `combined_fields`, whose frequencies and lengths are weighted sums over the fields."""

    def __init__(
        self, scorer: Scorer, indices: Sequence[FieldIndex], weights: Sequence[Weight], documents: Documents
    ) -> None:
        super().__init__()
        self._scorer, self._indices, self._weights, self._shard = scorer, indices, weights, documents.shard
        self._count = np.max([index.count for index in indices], axis=0)

    def add(self, terms: Sequence[int]) -> tuple[Span, list[float]]:
        lists = [(column, *index.postings(term)) for column, index in enumerate(self._indices) for term in terms]
        merged = np.unique(np.concatenate([documents for _, documents, _ in lists]))
        frequencies = np.zeros((len(merged), len(self._indices)), np.float32)
        for column, documents, term_frequencies in lists:
            frequencies[np.searchsorted(merged, documents), column] += term_frequencies
        commonest = np.max([index.known_frequency(term) for index in self._indices for term in terms], axis=0)
        idf = self._scorer.model.idf(commonest, self._count).tolist()
        return self.append(merged, np.ones(len(merged), np.float32), frequencies), idf

    def _tabulate(self, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A row is a document and a pattern of frequencies.
        key = self.documents.astype(np.int64)
        for column in frequencies.T.astype(np.int64):
            _, first, key = np.unique(
                key * (column.max(initial=0) + 1) + column, return_index=True, return_inverse=True
            )
        self._row_documents, self._frequencies = self.documents[first], frequencies[first]
        self._lengths = np.stack([index.lengths for index in self._indices], axis=1).astype(np.float32)
        shard = self._shard[self._row_documents, None]
        return key, np.hstack([self._frequencies, -self._lengths[self._row_documents], shard, -shard])

    def table(self, rows: np.ndarray, lanes: Lanes) -> np.ndarray:
        inputs = _inputs(self._scorer, lanes)
        weights = np.stack([np.broadcast_to(weight_in(w, lanes), inputs["k1"].shape) for w in self._weights])
        documents, document_of = np.unique(self._row_documents[rows], return_inverse=True)
        length, total = np.zeros((len(documents), weights.shape[1]), np.float32), np.zeros(1)
        for weight, index, field_lengths in zip(weights, self._indices, self._lengths[documents].T, strict=True):
            length += field_lengths[:, None] * weight
            total = np.floor(total + index.total_length[:, None] * weight.astype(np.float64))
        length = stored_length(np.floor(length + 0.5)).astype(np.float32)
        average = (total / np.maximum(self._count, 1)[:, None]).astype(np.float32)[self._shard[documents]]
        frequency = np.einsum("rf,ft->rt", self._frequencies[rows], weights)
        return self._scorer.model.saturation(frequency, length[document_of], average[document_of], inputs)
