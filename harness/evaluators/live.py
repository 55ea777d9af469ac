"""The evaluator that asks the cluster. It takes any query."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from harness.cluster.provider import IndexProvider
from harness.cluster.searching import Hit, Target
from harness.data.types import Query, Rankings
from harness.evaluators.evaluator import Pairs, Ranked
from harness.ranking.config import RankingConfig
from harness.ranking.parameters import Settings


class LiveEvaluator:
    name: Literal["live"] = "live"

    def __init__(
        self, provider: IndexProvider, configs: Mapping[str, RankingConfig], queries: Sequence[Query], depth: int
    ) -> None:
        self.provider, self.configs, self.queries, self.depth = provider, configs, queries, depth
        self._bodies: dict[str, list[dict[str, Any]]] = {}

    def target(self, settings: Settings, *, slot: int = 0) -> Target:
        return self.provider.target(self.configs[settings.form].needed_change(settings.values), slot=slot)

    def hits(
        self,
        target: Target,
        batch: Sequence[Settings],
        queries: np.ndarray | None = None,
        *,
        depth: int | None = None,
        advance: Callable[[float], None] | None = None,
    ) -> list[list[list[Hit]]]:
        """[trial][query][rank], on an index that already has these settings' similarity."""
        positions = range(len(self.queries)) if queries is None else queries.tolist()
        requests = []
        for settings in batch:
            bodies = self._bodies_of(settings.form)
            requests += target.requests(
                [bodies[position] for position in positions], settings.values, depth or self.depth
            )
        found = target.search(requests, [self.queries[position].id for position in positions] * len(batch), advance)
        return [found[trial * len(positions) : (trial + 1) * len(positions)] for trial in range(len(batch))]

    def rankings(self, settings: Settings, target: Target | None = None) -> Rankings:
        """Run the settings and give each query's document keys, by default on an index made to fit them."""
        (found,) = self.hits(target or self.target(settings), [settings])
        return {query.id: [hit.key for hit in hits] for query, hits in zip(self.queries, found, strict=True)}

    def rank(self, batch: Sequence[Settings], queries: np.ndarray | None = None) -> Ranked:
        # Trials that share a similarity share one scratch index.
        sharing = defaultdict(list)
        for trial, settings in enumerate(batch):
            sharing[self.configs[settings.form].similarity_key(settings.values)].append(trial)
        positions = range(len(self.queries)) if queries is None else queries.tolist()
        rows = np.full((len(batch), len(positions), self.depth), -1, np.int32)
        scores = np.full(rows.shape, -np.inf, np.float32)
        numbers: dict[str, int] = {}
        pairs: dict[tuple[int, int], int] = {}
        keys: dict[str, str] = {}
        for trials in sharing.values():
            found = self.hits(self.target(batch[trials[0]]), [batch[trial] for trial in trials], queries)
            for trial, rankings in zip(trials, found, strict=True):
                for column, (position, hits) in enumerate(zip(positions, rankings, strict=True)):
                    keys.update((hit.id, hit.key) for hit in hits)
                    documents = [numbers.setdefault(hit.id, len(numbers)) for hit in hits]
                    rows[trial, column, : len(hits)] = [pairs.setdefault((position, d), len(pairs)) for d in documents]
                    scores[trial, column, : len(hits)] = [hit.score for hit in hits]
        table = np.array(list(pairs), np.int64).reshape(-1, 2)
        return Ranked(Pairs(table[:, 0], table[:, 1], list(keys.values())), rows, scores)

    def _bodies_of(self, config: str) -> list[dict[str, Any]]:
        if config not in self._bodies:
            self._bodies[config] = [self.configs[config].template.body(query) for query in self.queries]
        return self._bodies[config]
