"""Whether every document is captured, and otherwise which documents each query may rank."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from harness.cluster.capture.clauses import estimate_hits
from harness.cluster.searching import Hit, Target
from harness.evaluators.live import LiveEvaluator
from harness.ranking.config import RankingConfig
from harness.ranking.parameters import Settings
from harness.util.progress import quiet, step

# Past these, reading every document costs more than a pool for each query does.
MAX_WHOLE_DOCUMENTS = 50_000
_MAX_WHOLE_PAIRS = 300_000_000  # Documents times queries.
_MAX_WHOLE_CLAUSE_HITS = 3_000_000
_POOLED_HITS = 40  # What a query's searches bring together, beyond the depth of each.
_MOST_PROBE_DEPTH = 1000
_TILT = 3.0
_QUERIES_PER_STAGE = 250
_CHECKPOINT_SECONDS = 3.0
_CHECKPOINT_SHARE = 0.05  # Of the time for pooling, at most.


def fits_whole(live: LiveEvaluator, target: Target, clauses: Sequence[bytes]) -> bool:
    """Whether to capture every document. `clauses` are those whose every hit would then be read from the engine."""
    documents = live.provider.documents
    if documents > MAX_WHOLE_DOCUMENTS or documents * len(live.queries) > _MAX_WHOLE_PAIRS:
        return False
    return len(clauses) * documents < _MAX_WHOLE_CLAUSE_HITS or estimate_hits(target, clauses) < _MAX_WHOLE_CLAUSE_HITS


def in_stages(positions: np.ndarray, pool: Callable[[np.ndarray], None], checkpoint: Callable[[], None]) -> None:
    """Pool some queries at a time, and call `checkpoint` between them as often as that is cheap."""
    if not len(positions):
        return
    due = time.monotonic() + _CHECKPOINT_SECONDS
    with step("Pooling candidates", len(positions)) as advance:
        for start in range(0, len(positions), _QUERIES_PER_STAGE):
            if start and (began := time.monotonic()) >= due:
                checkpoint()
                due = time.monotonic() + max(_CHECKPOINT_SECONDS, (time.monotonic() - began) / _CHECKPOINT_SHARE)
            stage = positions[start : start + _QUERIES_PER_STAGE]
            with quiet():
                pool(stage)
            advance(len(stage))


def first_pools(live: LiveEvaluator, target: Target, positions: np.ndarray) -> list[list[Hit]]:
    """These queries' top hits under a few settings that the index can show without a change of similarity.

    No label has a say in them. They only guide the search: `bounding` finds whatever they lack of a winner's hits.
    """
    probes = _probes([config for config in live.configs.values() if not config.needed_change(config.current.values)])
    depth = min(live.depth + _POOLED_HITS // max(len(probes), 1), max(live.depth, _MOST_PROBE_DEPTH))
    pools: list[dict[str, Hit]] = [{} for _ in positions]
    for found in live.hits(target, probes, positions, depth=min(depth, live.provider.definition.result_window)):
        for pool, hits in zip(pools, found, strict=True):
            pool.update((hit.id, hit) for hit in hits)
    return [list(pool.values()) for pool in pools]


def _probes(configs: Sequence[RankingConfig]) -> list[Settings]:
    """Today's settings, then the richest query with its fields blended, as it is and tilted in two opposite ways."""
    if not configs:
        return []
    config = configs[-1]
    free = [parameter for parameter in config.parameters.values() if not (parameter.in_similarity or parameter.fixed)]
    middles = {p.name: (p.low + p.high) / 2 for p in free if p.kind == "tie_breaker"}
    # A weight of 0 switches a clause off, which would keep its documents out of every pool.
    weights = {p.name: p.current or p.high / _TILT**2 for p in free if p.name not in middles}

    def tilted(even: float, odd: float) -> Settings:
        values = {name: weight * (odd if at % 2 else even) for at, (name, weight) in enumerate(weights.items())}
        return Settings(config.name, {**config.current.values, **config.rounded(middles | values).values})

    probes = [configs[0].current, tilted(1, 1), tilted(_TILT, 1 / _TILT), tilted(1 / _TILT, _TILT)]
    return [probe for at, probe in enumerate(probes) if probe not in probes[:at]]
