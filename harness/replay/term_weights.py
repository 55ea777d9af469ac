"""What each term of a leaf weighs on each shard: its inverse document frequency, as the engine sets it."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from harness.ranking.config import RankingConfig
from harness.ranking.models import Bm25
from harness.replay import tree
from harness.replay.snapshot import Snapshot

TermSource = tree.Terms | tree.Blended | tree.Expansion


class TermWeights:
    """Reads the snapshot's statistics, and none of its documents."""

    def __init__(self, config: RankingConfig, snapshot: Snapshot) -> None:
        self._config, self._snapshot = config, snapshot
        self._searched = cache(lambda field: [*map(snapshot.searched, snapshot.statistics[field])])
        self._blend = cache(self._blended_frequencies)
        self.of: Callable[[TermSource], Mapping[str, np.ndarray]] = cache(self._weights)
        self.alone: Callable[[str, str], tuple[list[int], list[float]]] = cache(self._alone)

    def merged(self, source: tree.Terms | tree.Expansion) -> tuple[tuple[tuple[str, int], int], ...]:
        """The document frequencies that the engine gives the leaf's terms in the place of their own."""
        field = self._config.required_scorer(source.field).field
        if not (merged := self._snapshot.merged.get((source.merged_in, field))):
            return ()
        return tuple((key, merged[key]) for key in self._snapshot.frequencies(field, source) if merged.get(key))

    def _alone(self, field: str, term: str) -> tuple[list[int], list[float]]:
        """By shard, the document frequency and the BM25 idf of a `term` query on an indexed field."""
        documents, _, frequencies = self._searched(field)
        frequency = frequencies[self._snapshot.vocabulary[term]]
        return frequency.tolist(), Bm25().idf(frequency, documents).tolist()

    def _weights(self, source: TermSource) -> Mapping[str, np.ndarray]:
        """By term and then by shard. NaN where a shard leaves the term out of an expansion."""
        snapshot, scorer = self._snapshot, self._config.required_scorer(source.field)
        documents, _, searched = self._searched(scorer.field)
        if isinstance(source, tree.Blended):
            return {source.term: scorer.model.idf(self._blend(source.blend)[source.field, source.term], documents)}
        if isinstance(source, tree.Terms):
            numbers = [snapshot.vocabulary[term] for term in source.terms]
            frequencies = searched[numbers]
            if len(numbers) > 1:  # A shard goes by the commonest of the stacked terms that it holds, even under DFS.
                frequencies = np.where(snapshot.statistics[scorer.field].document_frequency[numbers], frequencies, 0)
            else:
                for (_, shard), frequency in self.merged(source):
                    frequencies[0, shard] = frequency
            return dict.fromkeys(source.terms, scorer.model.idf(frequencies.max(axis=0), documents))
        known = snapshot.frequencies(scorer.field, source) | dict(self.merged(source))
        rows = {term: row for row, term in enumerate(dict.fromkeys(term for term, _ in known))}
        frequencies, boosts = np.zeros((len(rows), snapshot.shards)), np.full((len(rows), snapshot.shards), np.nan)
        for (term, shard), frequency in known.items():
            frequencies[rows[term], shard] = frequency
            boosts[rows[term], shard] = snapshot.expansions[source.clause][shard][term]
        return dict(zip(rows, boosts * scorer.model.idf(snapshot.searched(frequencies), documents), strict=True))

    def _blended_frequencies(self, blend: tuple[tuple[str, str], ...]) -> dict[tuple[str, str], np.ndarray]:
        """Document frequencies as BlendedTermQuery sets them: all near the largest, the commonest field favoured."""
        fields = [self._snapshot.statistics[self._config.required_scorer(field).field] for field, _ in blend]
        numbers = [self._snapshot.vocabulary[term] for _, term in blend]
        real = np.array([field.document_frequency[number] for field, number in zip(fields, numbers, strict=True)])
        blended = np.zeros_like(real)
        for shard, frequencies in enumerate(real.T.tolist()):
            present = [entry for entry, frequency in enumerate(frequencies) if frequency]
            if not present:
                continue
            cap = min(fields[entry].total_length[shard] for entry in present)
            levels = sorted({frequencies[entry] for entry in present}, reverse=True)
            for entry in present:
                raised = min(levels[0], cap) + levels.index(frequencies[entry])
                blended[entry, shard] = min(raised, fields[entry].documents[shard], cap)
        return dict(zip(blend, self._snapshot.searched(blended), strict=True))
