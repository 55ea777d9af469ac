"""Each leaf's posting lists and their inverse document frequencies."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from harness.ranking.config import RankingConfig, Scorer
from harness.replay import tree
from harness.replay.blocks import Block, CombinedBlock, ConstantBlock, Documents, FieldBlock, FieldIndex, Span
from harness.replay.signals import line_through
from harness.replay.snapshot import PhraseHit, Snapshot
from harness.replay.term_weights import TermWeights


class PostingList(NamedTuple):
    block: Block
    span: Span
    idf: Sequence[float]  # By shard.


class Postings:
    def __init__(self, config: RankingConfig, snapshot: Snapshot, sort: bytes | None) -> None:
        self._config, self._snapshot = config, snapshot
        self.documents = Documents(snapshot, sort)
        self.constants = ConstantBlock(self.documents)
        self.blocks: list[Block] = [self.constants]
        self._ones = [1.0] * snapshot.shards
        self._index: Callable[[str], FieldIndex] = cache(lambda name: FieldIndex(name, snapshot, self.documents))
        self._field_block = cache(self._new_field_block)
        self._combined_block = cache(self._new_combined_block)
        self._weights = TermWeights(config, snapshot)
        self._layers: dict[Hashable, list[PostingList]] = {}
        self._line = cache(lambda clauses: line_through([snapshot.scores[clause] for clause in clauses], clauses[0]))
        self.of: Callable[[tree.Source], Sequence[PostingList]] = cache(self._lists)
        self.by_position: Callable[[tree.Source], Mapping[int, list[PostingList]]] = cache(self._split_by_position)

    def _lists(self, source: tree.Source) -> Sequence[PostingList]:
        """A document's score for the leaf is the sum over these."""
        if isinstance(source, tree.Expansion):
            # Equal expansions share their lists, in whichever clause they stand.
            key = source._replace(merged_in=b""), self._weights.merged(source)
            if key not in self._layers:
                self._layers[key] = self._new_layers(source)
            return self._layers[key]
        return [self._list(source)]

    def _split_by_position(self, source: tree.Source) -> Mapping[int, list[PostingList]]:
        """For nested documents, the lists of the first child of each parent, of the second, and so on."""
        found = defaultdict(list)
        for block, span, idf in self.of(source):
            documents, values, frequencies = block.read(span)
            positions = self._positions[documents]
            for position in np.unique(positions).tolist():
                chosen = positions == position
                part = block.append(documents[chosen], values[chosen], frequencies[chosen])
                found[position].append(PostingList(block, part, idf))
        return dict(found)

    @cached_property
    def _positions(self) -> np.ndarray:
        return np.asarray(self._snapshot.position, np.int32)[self.documents.order]

    def _new_layers(self, source: tree.Expansion) -> list[PostingList]:
        block, weights = self._field_block(source.field), self._weights.of(source)
        if not weights:
            return []
        terms = [self._snapshot.vocabulary[term] for term in weights]
        spans = block.add_layers(terms, np.array(list(weights.values()), np.float32))
        return [PostingList(block, span, self._ones) for span in spans]

    def _list(self, source: tree.Source) -> PostingList:
        snapshot = self._snapshot
        match source:
            case tree.Terms(field, (term,)) | tree.Blended(field, term):
                block = self._field_block(field)
                start, end = block.index.span(snapshot.vocabulary[term])
                idf = self._weights.of(source)[term].tolist() if end > start else self._ones
                return PostingList(block, (start, end), idf)
            case tree.Terms(field, terms):
                block, numbers = self._field_block(field), [snapshot.vocabulary[term] for term in terms]
                return PostingList(block, block.add_stack(numbers), self._weights.of(source)[terms[0]].tolist())
            case tree.Combined(fields, terms):
                combined = self._combined_block(fields)
                return PostingList(combined, *combined.add([snapshot.vocabulary[term] for term in terms]))
            case tree.Phrase(field, clause, part, _):
                return self._phrase(self._field_block(field), clause, part)
            case tree.Captured(clause):
                return PostingList(self.constants, self.constants.add(snapshot.scores[clause]), self._ones)
            case tree.Scripted(clauses, is_factor):
                documents, factors, offsets = self._line(clauses)
                return PostingList(
                    self.constants, self.constants.add_arrays(documents, factors if is_factor else offsets), self._ones
                )
            case tree.Search():
                hits = {snapshot.numbers[n]: s for n, s in snapshot.searches[source].items() if n in snapshot.numbers}
                return PostingList(self.constants, self.constants.add(hits), self._ones)
            case tree.Everything():
                count = len(snapshot.shard)
                return PostingList(
                    self.constants, self.constants.add_arrays(np.arange(count), np.ones(count)), self._ones
                )
        assert isinstance(source, tree.Pool) and snapshot.pools is not None
        pool = dict.fromkeys(snapshot.pools[source.query], 1.0)
        return PostingList(self.constants, self.constants.add(pool), self._ones)

    def _phrase(self, block: FieldBlock, clause: bytes, part: int) -> PostingList:
        renumbered, shard = self.documents.renumbered, self._snapshot.shard

        @cache
        def idf(frequencies: tuple[int, ...], shard: int) -> float:
            return float(block.scorer.model.idf(np.array(frequencies), block.index.count[shard]).sum())

        def weight(hit: PhraseHit, shard: int) -> float:
            repeats = round(hit.boost / (1 + hit.k1 if block.scorer.model.k1_factor else 1))
            return repeats * idf(hit.document_frequencies, shard)

        rows = sorted(
            (renumbered[number], weight(hits[part], shard[number]), hits[part].frequency)
            for number, hits in self._snapshot.phrases[clause].items()
            if part < len(hits)
        )
        documents, idfs, frequencies = np.array(rows).reshape(-1, 3).T
        span = block.append(documents.astype(np.int32), idfs.astype(np.float32), frequencies.astype(np.float32))
        return PostingList(block, span, self._ones)

    def _new_field_block(self, field: str) -> FieldBlock:
        scorer = self._config.required_scorer(field)
        block = FieldBlock(scorer, self._index(scorer.field), self.documents)
        self.blocks.append(block)
        return block

    def _new_combined_block(self, fields: tuple[tuple[str, tree.Weight], ...]) -> CombinedBlock:
        indices = [self._index(self._config.required_scorer(field).field) for field, _ in fields]
        shared = Scorer("", self._config.model, {"k1": "k1", "b": "b"})
        block = CombinedBlock(shared, indices, [weight for _, weight in fields], self.documents)
        self.blocks.append(block)
        return block
