"""Queries in which the engine's statistics for one clause depend on the others, or on which shards hold its terms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from harness.ranking.config import RankingConfig
from harness.replay import tree
from harness.replay.snapshot import Snapshot
from harness.util.errors import NotReplayableError


class Merge(NamedTuple):
    """A term that a clause holds with several document frequencies, of which the engine keeps one."""

    clause: bytes
    path: str
    field: str
    term: str
    shard: int


def indexed_name(config: RankingConfig, field: str) -> str:
    return config.definition.field(config.twins.get(field, field)).name


def terms_read(config: RankingConfig, source: tree.Source, snapshot: Snapshot | None = None) -> list[tuple[str, str]]:
    """Each field and term that a leaf reads. Those of an expansion are known only from a snapshot."""
    match source:
        case tree.Terms(field, terms) | tree.Phrase(field, _, _, terms):
            pairs = [(field, terms)]
        case tree.Expansion(field, clause) if snapshot:
            pairs = [(field, tuple(set().union(*snapshot.expansions[clause])))]
        case tree.Blended(field, term, _):
            pairs = [(field, (term,))]
        case tree.Combined(fields, terms):
            pairs = [(field, terms) for field, _ in fields]
        case _:
            pairs = []
    return [(name, term) for field, terms in pairs for name in [indexed_name(config, field)] for term in terms]


def find_merges(config: RankingConfig, plan: tree.Plan, snapshot: Snapshot) -> tuple[set[Merge], bool]:
    """The merges to ask the engine about, and whether it may make others that change with the boosts."""
    by_field = defaultdict(set)
    for root in plan.trees:
        for path, leaf in tree.leaves(root, scoring=True):
            if isinstance(leaf.source, tree.Terms | tree.Expansion):
                by_field[path, leaf.source.field].add((leaf.source, leaf.weight.parameters))
    merges, uncertain = set(), False
    for (path, field), leaves in by_field.items():
        if len(leaves) < 2 or not any(isinstance(source, tree.Expansion) and source.blended for source, _ in leaves):
            continue
        name, uses = indexed_name(config, field), defaultdict(list)
        for source, parameters in leaves:
            for key, frequency in snapshot.frequencies(name, source).items():
                uses[key].append((frequency, source.merged_in, parameters))
        for (term, shard), found in uses.items():
            if len(found) > 1 and len({frequency for frequency, _, _ in found}) > 1:
                clauses = {clause for _, clause, _ in found}
                uncertain |= b"" in clauses or len({use[1:] for use in found}) > 1
                for clause in filter(None, clauses):
                    if len({frequency for frequency, within, _ in found if within == clause}) > 1:
                        merges.add(Merge(clause, path, name, term, shard))
    return merges, uncertain


def check_dfs(config: RankingConfig, plan: tree.Plan, snapshot: Snapshot) -> None:
    sources = {leaf.source for root in plan.trees for _, leaf in tree.leaves(root, scoring=True)}
    check_blends(config, sources, "under DFS")
    _check_expansions(config, sources, snapshot)
    _check_fields(config, sources, snapshot)
    for root in plan.trees:
        _shards_without(root, snapshot)


def check_blends(config: RankingConfig, sources: Iterable[tree.Source], when: str) -> None:
    """Refuse a term scored both blended and otherwise, for where the engine keeps one document frequency for it."""
    uses = defaultdict(set)
    for source in sources:
        for pair in terms_read(config, source):
            uses[pair].add(frozenset(source.blend) if isinstance(source, tree.Blended) else None)
    for (field, term), blends in uses.items():
        if len(blends) > 1:
            raise NotReplayableError(f"cross_fields {when}, where another clause also scores '{term}' on {field}")


def _check_expansions(config: RankingConfig, sources: set[tree.Source], snapshot: Snapshot) -> None:
    def totals(source: tree.Source) -> Iterator[tuple[tuple[str, str], int]]:
        for field, term in terms_read(config, source, snapshot):
            if isinstance(source, tree.Expansion):
                known = snapshot.frequencies(field, source)
                yield (field, term), sum(known.get((term, shard), 0) for shard in range(snapshot.shards))
            elif isinstance(source, tree.Blended):
                yield (field, term), -1
            else:
                yield (field, term), snapshot.statistics[field].document_frequency[snapshot.vocabulary[term]].sum()

    seen: dict[tuple[str, str], int] = {}
    for source in sources if any(isinstance(source, tree.Expansion) for source in sources) else ():
        for (field, term), total in totals(source):
            if seen.setdefault((field, term), total) != total:
                raise NotReplayableError(f"a fuzzy word or prefix under DFS, where '{term}' is scored twice on {field}")


def _shards_without(node: tree.Tree, snapshot: Snapshot) -> np.ndarray:
    """Where the engine rewrites the node to nothing. Refuses one that takes its other terms' statistics with it."""
    if isinstance(node, tree.Leaf):
        terms = snapshot.expansions[node.source.clause] if isinstance(node.source, tree.Expansion) else None
        return np.array([terms is not None and not terms[shard] for shard in range(snapshot.shards)])
    children = [(role, _shards_without(child, snapshot)) for role, child in node.children]
    left = sum((~empty for role, empty in children if role == tree.OPTIONAL), np.zeros(snapshot.shards))
    gone = np.any([left < node.minimum, *(e for role, e in children if role in (tree.REQUIRED, tree.FILTER))], axis=0)
    if not gone.all() and any((gone & ~empty).any() for role, empty in children if role < tree.FILTER):
        raise NotReplayableError("a required fuzzy word or prefix under DFS, for which a shard has no term")
    return gone


def _check_fields(config: RankingConfig, sources: set[tree.Source], snapshot: Snapshot) -> None:
    """Refuse incomplete field totals: except for a plain term, a shard without the terms reports none."""
    reporting: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(snapshot.shards, bool))
    for source in sources:
        pairs = terms_read(config, source, snapshot)
        holding = [snapshot.statistics[f].document_frequency[snapshot.vocabulary[term]] > 0 for f, term in pairs]
        if isinstance(source, tree.Expansion):  # A term with a boost of 0 is not scored.
            holding = [np.array([any(terms.values()) for terms in snapshot.expansions[source.clause]])]
        for field in {field for field, _ in pairs}:
            reporting[field] |= isinstance(source, tree.Terms | tree.Blended) or np.any(holding, axis=0)
    for field, reported in reporting.items():
        if reported.any() and snapshot.statistics[field].documents[~reported].any():
            raise NotReplayableError(
                f"a phrase, fuzzy word or combined_fields on {field} under DFS, where a shard lacks all of its terms"
            )
