"""The evaluator that captures an index once and then scores locally."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import orjson

from harness.cluster.capture.clauses import on_children
from harness.cluster.capture.collector import Asked, Collector, asked_for
from harness.cluster.searching import Hit, Target
from harness.data.types import Query
from harness.evaluators import pooling
from harness.evaluators.evaluator import Grader, Pairs, Ranked
from harness.evaluators.live import LiveEvaluator
from harness.ranking.config import RankingConfig
from harness.ranking.parameters import Settings
from harness.ranking.template import json_writer
from harness.replay import conflicts, tree
from harness.replay.planner import Planner, check_share, uses_dfs
from harness.replay.program import Program
from harness.replay.snapshot import Snapshot
from harness.replay.text_clauses import Analyse
from harness.replay.tokens import Token
from harness.util.errors import ClusterError, NotReplayableError
from harness.util.progress import step

Plans = dict[int, tree.Plan]  # By the query's position.
_DEEP = 40


class ReplayEvaluator:
    """Replays the queries of a live evaluator. Raises NotReplayableError where it cannot."""

    name: Literal["replay"] = "replay"

    def __init__(self, live: LiveEvaluator, snapshot: Snapshot | None = None) -> None:
        """`snapshot` is an earlier capture of the same index for the same texts."""
        self.live = live
        self.snapshot = snapshot or Snapshot(live.provider.shards, dfs=False)
        # By position, what keeps a few queries from replay. They have the baseline's hits under all settings.
        self.unreplayed: dict[int, list[str]] = {}
        # Queries whose scores may differ from the engine's: see `find_merges`, and rescoring within a pool.
        self.approximate: set[int] = set()
        self._keys = [_key(query) for query in live.queries]
        self._plans: dict[str, Plans] = {}
        self._orderings: dict[str, tree.Ordering] = {}
        self._programs: dict[str, tuple[Program, Pairs]] = {}

    @property
    def whole(self) -> bool:
        """Whether every document was captured, so that rankings are exact under any settings."""
        return self.snapshot.pools is None

    @property
    def target(self) -> Target:
        """The captured index, searched with the statistics that replay uses."""
        return self._collector.target

    @property
    def shards(self) -> list[Target | None]:
        return self._collector.shards

    def capture(
        self,
        target: Target,
        *,
        others: Sequence[Query] = (),
        pools: Sequence[Sequence[Hit]] | None = None,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> bool:
        """Read what the snapshot lacks, and say whether it lacked anything.

        The terms of `others` are kept too, so that the snapshot can serve them later. `pools` replaces the probes.
        While pools are filled, `checkpoint` is called now and then, when a later capture could go on from the snapshot.
        """
        live, snapshot = self.live, self.snapshot
        if target.pipeline:
            target.pipeline.check_replayable()
        fresh = not snapshot.keys
        snapshot.dfs = uses_dfs(live.configs.values(), live.queries[0], target.search_type)
        searched = replace(target, search_type="dfs_query_then_fetch") if snapshot.dfs else target
        known = set(self._keys)
        others = [query for query in others if _key(query) not in known]
        texts = self._texts(others) if fresh else set()
        fields = (
            {scorer.field for c in live.configs.values() for scorer in c.scorers_used} if fresh else snapshot.statistics
        )
        self._collector = collector = Collector(searched, live.provider.definition, fields, snapshot)
        try:
            collector.forget_clock()
            if fresh:
                collector.add_texts(texts)
            self._plan()
            if fresh:
                self._capture_terms(others)
            self._settle_conflicts()
            if fresh:
                asked = {orjson.dumps(on_children(a.path, orjson.Fragment(a.clause))) for _, a in self._asked()}
                if pools is None and pooling.fits_whole(live, target, sorted(asked)):
                    collector.add_all_documents(live.provider.documents)
                else:
                    snapshot.pools = {}
            if pools is not None:
                self.grow(pools)
            elif snapshot.pools is not None:
                self._fill_pools(target, checkpoint)
            self._complete()
        except ClusterError as error:
            if error.status not in (400, 403, 404, 405, 410, 500):
                raise
            raise NotReplayableError(f"its statistics, which could not be read ({error})") from None
        if not snapshot.keys:
            raise NotReplayableError("an index in which the queries find nothing")
        return collector.changed

    def grow(self, hits: Sequence[Sequence[Hit]], queries: np.ndarray | None = None) -> int:
        """Put the engine's hits in their queries' pools, and count those that were missing."""
        if self.whole:
            return 0
        found: dict[bytes, set[str]] = {}
        for position, query_hits in zip(
            range(len(self._keys)) if queries is None else queries.tolist(), hits, strict=True
        ):
            found.setdefault(self._keys[position], set()).update(hit.id for hit in query_hits)
        added = self._collector.add_to_pools(found)
        if added:
            self._programs.clear()
        return added

    def rank(self, batch: Sequence[Settings], queries: np.ndarray | None = None) -> Ranked:
        program, pairs = self._program(batch[0].form)
        return Ranked(pairs, *program.rank([settings.values for settings in batch], queries))

    def rank_for(self, graders: Sequence[Grader], batch: Sequence[Settings], queries: np.ndarray) -> Ranked:
        """As `rank`, but a deep ranking lists only the hits that can earn these graders a score."""
        program, pairs = self._program(batch[0].form)
        if self.live.depth < _DEEP or program.has_stages:
            return self.rank(batch, queries)
        wanted = np.logical_or.reduce([grader.earning(pairs) for grader in graders])
        return Ranked(pairs, *program.rank_some([settings.values for settings in batch], queries, wanted))

    def clock_drift(self) -> float:
        """The largest share by which time has moved a captured score, as of a decay from now."""
        return self._collector.clock_drift()

    def _fill_pools(self, target: Target, checkpoint: Callable[[], None]) -> None:
        def pool(positions: np.ndarray) -> None:
            self.grow(pooling.first_pools(self.live, target, positions), positions)
            self._collector.add_clauses(self._asked(positions.tolist()))

        pooling.in_stages(
            np.flatnonzero([key not in (self.snapshot.pools or ()) for key in self._keys]), pool, checkpoint
        )

    def _program(self, config: str) -> tuple[Program, Pairs]:
        if config not in self._programs:
            if not self.whole:
                self._complete()
            # A whole capture's are compiled once and for all, and large.
            by_position = self._plans.pop(config) if self.whole else self._plans[config]
            plans = [by_position[position] for position in range(len(self._keys))]
            if not self.whole:
                self.approximate |= {position for position, plan in enumerate(plans) if plan.rescorers}
                pools = (tree.Leaf(tree.Pool(key)) for key in self._keys)
                plans = [p._replace(query=tree.filtered(p.query, pool)) for p, pool in zip(plans, pools, strict=True)]
            with step(f"Compiling the queries for {config}", 2 * len(plans)) as advance:
                ordering = self._orderings[config]
                program = Program(self.live.configs[config], plans, self.snapshot, self.live.depth, ordering, advance)
            self._programs[config] = program, Pairs(program.queries, program.documents, list(self.snapshot.keys))
        return self._programs[config]

    def planner(self, config: RankingConfig, analyse: Analyse | None = None) -> Planner:
        tokens, dfs = self.snapshot.tokens, self.snapshot.dfs and self.snapshot.shards > 1
        return Planner(
            config, analyse or (lambda analyzer, text: tokens[analyzer, text]), depth=self.live.depth, dfs=dfs
        )

    def _texts(self, others: Sequence[Query]) -> set[tuple[str, str]]:
        """The texts to analyse, found by planning without their tokens."""
        texts = set()

        def note(analyzer: str, text: str) -> list[Token]:
            texts.add((analyzer, text))
            return []

        for config in self.live.configs.values():
            self.planner(config, note).plan_all([*self.live.queries, *others])
        return texts

    def _plan(self) -> None:
        for name, config in self.live.configs.items():
            planner = self.planner(config)
            self._plans[name], obstacles = planner.plan_all(self.live.queries)
            self._orderings[name] = planner.ordering()
            self.unreplayed |= obstacles
        check_share(self.unreplayed, self.live.queries)

    def _capture_terms(self, others: Sequence[Query]) -> None:
        sources = {
            config: {
                source
                for _, source in _sources(
                    [*self._plans[name].values(), *self.planner(config).plan_all(others)[0].values()]
                )
            }
            for name, config in self.live.configs.items()
        }
        self._collector.add_expansions(
            {
                source.clause: conflicts.indexed_name(config, source.field)
                for config, found in sources.items()
                for source in found
                if isinstance(source, tree.Expansion)
            }
        )
        terms = defaultdict(set)
        for config, found in sources.items():
            for source in found:
                for field, term in conflicts.terms_read(config, source, self.snapshot):
                    terms[field].add(term)
        self._collector.add_terms(terms)

    def _settle_conflicts(self) -> None:
        """Find where one clause changes another's statistics. Then give the unreplayed queries the baseline's hits."""
        snapshot, merges = self.snapshot, set()
        # The engine skips DFS for one shard, except with a top-level knn.
        has_knn = uses_dfs(self.live.configs.values(), self.live.queries[0], "query_then_fetch")
        shares_statistics = snapshot.dfs and (snapshot.shards > 1 or has_knn)
        for name, plans in self._plans.items():
            for position, plan in plans.items():
                if shares_statistics:
                    try:
                        conflicts.check_dfs(self.live.configs[name], plan, snapshot)
                    except NotReplayableError as error:
                        self.unreplayed[position] = [str(error)]
                elif snapshot.expansions:
                    found, uncertain = conflicts.find_merges(self.live.configs[name], plan, snapshot)
                    merges |= found
                    self.approximate |= {position} if uncertain else set()
        check_share(self.unreplayed, self.live.queries)
        self._collector.add_merges(merges)
        baseline = next(iter(self.live.configs.values()))
        for position in self.unreplayed:
            body = json_writer(baseline.current.values)(baseline.template.body(self.live.queries[position]))
            for plans in self._plans.values():
                plans[position] = tree.Plan(tree.Leaf(tree.Search(body, self.live.depth)))

    def _complete(self) -> None:
        """Ask the engine what the plans need to know of the captured documents."""
        self._collector.add_clauses(self._asked())
        plans = (plan for by_position in self._plans.values() for plan in by_position.values())
        self._collector.add_searches({source for _, source in _sources(plans) if isinstance(source, tree.Search)})
        for sort in {sort for ordering in self._orderings.values() for sort in ordering if sort}:
            self._collector.add_order(sort)

    def _asked(self, positions: Sequence[int] | None = None) -> Iterator[tuple[bytes, Asked]]:
        """Each query's key, with each clause whose hits it needs."""
        for plans in self._plans.values():
            for position in plans if positions is None else positions:
                for path, source in _sources([plans[position]]):
                    yield from ((self._keys[position], asked) for asked in asked_for(path, source))


def _key(query: Query) -> bytes:
    return orjson.dumps([query.text, query.params], option=orjson.OPT_SORT_KEYS)


def _sources(plans: Iterable[tree.Plan]) -> Iterator[tuple[str, tree.Source]]:
    return ((path, leaf.source) for plan in plans for root in plan.trees for path, leaf in tree.leaves(root))
