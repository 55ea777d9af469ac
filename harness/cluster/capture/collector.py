"""Filling a snapshot with what given plans need, and nothing twice."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from harness.cluster.capture import clauses
from harness.cluster.capture.analysis import Key, analyse
from harness.cluster.capture.documents import DocumentReader, check_readable, page_size
from harness.cluster.capture.expansions import read_expansions, read_merged
from harness.cluster.capture.nested import read_nested_statistics
from harness.cluster.capture.statistics import read_statistics, shard_targets
from harness.cluster.searching import Target
from harness.ranking.definition import IndexDefinition
from harness.replay import tree
from harness.replay.conflicts import Merge
from harness.replay.snapshot import Snapshot
from harness.util.progress import step

# Date math, a script that reads the clock, or a decay whose origin is left to be now.
_READS_CLOCK = re.compile(
    rb'"now([-+/][^" ]*)?"|currentTimeMillis|nowInMillis|\.now\(|new Date\(\)|"(exp|gauss|linear)":\{(?![^}]*"origin")'
)


class Asked(NamedTuple):
    """A clause whose hits the engine is asked for."""

    clause: bytes
    path: str  # Of the nested documents that it is run on, if any.
    is_phrase: bool


def asked_for(path: str, source: tree.Source) -> Iterator[Asked]:
    if isinstance(source, tree.Captured | tree.Phrase):
        yield Asked(source.clause, path, isinstance(source, tree.Phrase))
    elif isinstance(source, tree.Scripted):
        yield from (Asked(clause, path, False) for clause in source.clauses)


class Collector:
    def __init__(
        self, target: Target, definition: IndexDefinition, fields: Collection[str], snapshot: Snapshot
    ) -> None:
        self.target, self.snapshot = target, snapshot
        self._definition = definition
        self._fields = [definition.field(name) for name in sorted(fields)]
        check_readable(definition, self._fields)
        self.changed = False

    def add_texts(self, wanted: Collection[Key]) -> None:
        with step("Analysing the queries", len(wanted)) as advance:
            self.snapshot.tokens |= analyse(self.target, wanted, advance)

    def add_expansions(self, fields: Mapping[bytes, str]) -> None:
        """From each clause and the field whose terms it stands for."""
        if not fields:
            return
        with step("Expanding fuzzy words and prefixes", len(fields) * sum(map(bool, self.shards))) as advance:
            none: list[dict[str, float]] = [{}] * len(fields)
            found = [read_expansions(shard, fields, advance) if shard else none for shard in self.shards]
        self.snapshot.expansions.update(zip(fields, map(list, zip(*found, strict=True)), strict=True))

    def add_terms(self, terms: Mapping[str, Collection[str]]) -> None:
        """By field. Before any document, as documents keep only these terms."""
        vocabulary = self.snapshot.vocabulary
        vocabulary.update((term, number) for number, term in enumerate(sorted(set().union(*terms.values()))))
        wanted = {field.name: sorted(terms.get(field.name, ())) for field in self._fields}
        with step("Capturing term statistics", sum(map(len, wanted.values())) * sum(map(bool, self.shards))) as advance:
            self.snapshot.statistics.update(read_statistics(self._definition, self.shards, wanted, vocabulary, advance))
        for field in self._fields if self.snapshot.dfs and self.snapshot.shards > 1 else ():
            if path := self._definition.scored_path(field):
                # A shard shows no nested term that only deleted documents hold, yet DFS counts it. So read the totals.
                *_, totals = read_nested_statistics(self.target, path, field.name, wanted[field.name])
                frequencies = self.snapshot.statistics[field.name].document_frequency
                for term, total in zip(wanted[field.name], totals, strict=True):
                    by_shard = frequencies[vocabulary[term]]
                    by_shard[by_shard.argmax()] += max(total - by_shard.sum(), 0)

    def add_merges(self, merges: Collection[Merge]) -> None:
        merged = self.snapshot.merged
        missing = sorted(m for m in merges if (m.term, m.shard) not in merged.setdefault((m.clause, m.field), {}))
        if not missing:
            return
        self.changed = True
        with step("Capturing the terms that fuzzy words share", len(missing)) as advance:
            for shard, target in enumerate(self.shards):
                if target and (asked := [merge for merge in missing if merge.shard == shard]):
                    for merge, frequency in zip(asked, read_merged(target, asked, advance), strict=True):
                        merged[merge.clause, merge.field][merge.term, shard] = frequency or 0

    def add_searches(self, searches: Collection[tree.Search]) -> None:
        if missing := [search for search in searches if search not in self.snapshot.searches]:
            self.changed = True
            requests = [self.target.request(orjson.loads(body), {}, size) for body, size in missing]
            with step("Capturing fixed rankings", len(missing)) as advance:
                found = self.target.search(requests, [search.body.decode() for search in missing], advance)
            for search, hits in zip(missing, found, strict=True):
                self.snapshot.searches[search] = {hit.id: hit.score for hit in hits}

    def add_all_documents(self, count: int) -> None:
        self._read_documents(None, count)

    def add_to_pools(self, found: Mapping[bytes, Collection[str]]) -> int:
        """Put documents, by `_id`, in queries' pools. Returns how many were new to their pool."""
        snapshot = self.snapshot
        assert snapshot.pools is not None
        new = sorted({name for ids in found.values() for name in ids} - snapshot.numbers.keys())
        if new or not snapshot.terms:
            self._read_documents(new, len(new))
        added = 0
        for query, ids in found.items():
            pool = snapshot.pools.setdefault(query, set())
            numbers = {snapshot.numbers[name] for name in ids if name in snapshot.numbers} - pool
            pool |= numbers
            added += len(numbers)
        self.changed |= bool(added)
        return added

    def add_clauses(self, asked: Iterable[tuple[bytes, Asked]]) -> None:
        """From each query's key and the clauses of its leaves."""
        pools = self.snapshot.pools
        wanted: dict[tuple[str, bool], dict[bytes, set[int]]] = defaultdict(lambda: defaultdict(set))
        for query, (clause, path, is_phrase) in asked:
            wanted[path, is_phrase][clause] |= pools[query] if pools else set()
        for (path, is_phrase), documents in wanted.items():
            self._read_clauses(path, is_phrase, documents)

    def add_order(self, sort: bytes) -> None:
        """Each document's rank under a sort. Documents with equal keys share it."""
        snapshot = self.snapshot
        if snapshot.asked.get(sort, set()) != (numbers := set(snapshot.numbers.values())):
            ids = None if snapshot.pools is None else list(snapshot.numbers)
            found = clauses.read_order(self.target, sort, ids, page=page_size(self._definition))
            snapshot.scores[sort] = {snapshot.numbers[n]: at for n, at in found.items() if n in snapshot.numbers}
            snapshot.asked[sort] = numbers
            self.changed = True

    def forget_clock(self) -> None:
        """Drop what was read at another time of the clauses that depend on it."""
        for snapshot in (self.snapshot, *self.snapshot.children.values()):
            for clause in list(filter(_READS_CLOCK.search, snapshot.scores)):
                del snapshot.scores[clause]
                snapshot.asked.pop(clause, None)
        self.snapshot.searches = {
            s: hits for s, hits in self.snapshot.searches.items() if not _READS_CLOCK.search(s[0])
        }

    def clock_drift(self) -> float:
        """The largest share by which a score that depends on the time has moved since it was read."""
        ids, page = list(self.snapshot.numbers), page_size(self._definition)
        timed = {c: scores for c, scores in self.snapshot.scores.items() if c[:1] == b"{" and _READS_CLOCK.search(c)}
        sample = {c: [ids[n] for n in sorted(scores, key=scores.__getitem__)[-page:]] for c, scores in timed.items()}
        drift = 0.0
        for clause, hits in clauses.read_clauses(self.target, sample, explain=False, page=page, advance=lambda _: None):
            pairs = ((hit["_score"], timed[clause][self.snapshot.numbers[hit["_id"]]]) for hit in hits)
            drift = max([drift, *(abs(now / then - 1) for now, then in pairs if then > 1e-30)])
        return drift

    def _read_clauses(self, path: str, is_phrase: bool, wanted: Mapping[bytes, set[int]]) -> None:
        snapshot = self.snapshot.at(path)
        known: dict[bytes, dict[int, Any]] = snapshot.phrases if is_phrase else snapshot.scores
        ids = list(self.snapshot.numbers)
        missing: dict[bytes, Sequence[str] | None] = {}
        for clause, documents in wanted.items():
            if self.snapshot.pools is None and clause not in known:
                missing[clause] = None
            elif new := documents - snapshot.asked.setdefault(clause, set()):
                missing[clause] = [ids[number] for number in sorted(new)]
                snapshot.asked[clause] |= new
            known.setdefault(clause, {})
        if not missing:
            return
        self.changed = True
        with step("Capturing phrases" if is_phrase else "Capturing filters and signals", len(missing)) as advance:
            page = page_size(self._definition)
            for clause, hits in clauses.read_clauses(
                self.target, missing, explain=is_phrase, page=page, advance=advance, path=path
            ):
                for hit in hits:
                    if (number := snapshot.numbers.get(hit["_id"])) is not None:
                        known[clause][number] = clauses.phrase_hits(hit["_explanation"]) if is_phrase else hit["_score"]

    @cached_property
    def shards(self) -> list[Target | None]:
        return shard_targets(self.target, self.snapshot.shards)

    def _read_documents(self, ids: Sequence[str] | None, count: int) -> None:
        self.changed = True
        with step(f"Capturing {count:,} documents", count) as advance:
            DocumentReader(self._definition, self.shards, self._fields).read(self.snapshot, ids, advance)
