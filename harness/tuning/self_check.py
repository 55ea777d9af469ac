"""Every run compares replay with the cluster, before the search and again for the winner."""

import contextlib
from collections.abc import Sequence

import numpy as np

from harness.cluster.searching import Hit, Target
from harness.evaluators.agreement import TOLERANCE, disagreement
from harness.evaluators.live import LiveEvaluator
from harness.evaluators.replay import ReplayEvaluator
from harness.ranking.config import RankingConfig
from harness.ranking.parameters import Settings
from harness.replay.snapshot import Snapshot
from harness.util.errors import ClusterError, NotReplayableError
from harness.util.text import counted

_SAMPLE = 32
# Writes move an index's statistics between the capture and the check, so on such an index most queries must be close.
_DRIFT_TOLERANCE = 0.05
_DRIFT_SHARE = 0.25
# Of the rankings that replay knows to be approximate, this share may differ, or this many.
_APPROXIMATE_SHARE = 0.6
_APPROXIMATE_COUNT = 3

Check = tuple[Settings, Sequence[Sequence[Hit]]]  # With the engine's hits for each checked query.


class _UncheckableError(ClusterError):
    """An index could not be captured, which says nothing of replay's arithmetic."""


def check_before_search(replay: ReplayEvaluator, fingerprint: str, seed: int) -> list[str]:
    """Compare replay with the index as it is, on a sample of queries. Returns notes, or raises NotReplayableError."""
    live, random = replay.live, np.random.default_rng(seed)
    positions = np.sort(random.permutation(len(live.queries))[:_SAMPLE])
    configs = [config for config in live.configs.values() if config.needed_change(config.current.values) is None]
    checked = [settings for config in configs for settings in (config.current, _shuffled(config, random))]
    found = live.hits(live.provider.target(), checked, positions)
    for hits in found:
        replay.grow(hits, positions)

    checks = list(zip(checked, found, strict=True))
    notes = _unreplayed_notes(replay)
    if not (exact := _faults(replay, checks, positions)):
        return notes
    too_many = _DRIFT_SHARE * len(positions) * len(checked)
    if (
        live.provider.fingerprint() == fingerprint
        or len(_faults(replay, checks, positions, _DRIFT_TOLERANCE)) > too_many
    ):
        raise NotReplayableError(exact[0])
    return [
        *notes,
        "The index changed while it was captured, so replay's scores were close to the cluster's but not equal.",
    ]


def checked_replay(live: LiveEvaluator, seed: int, pools: list[list[Hit]] | None = None) -> ReplayEvaluator:
    """A replay of a fresh capture that agrees with the cluster. Raises NotReplayableError where there is none."""
    replay, fingerprint = ReplayEvaluator(live), live.provider.fingerprint()
    replay.capture(live.provider.target(), pools=pools)
    check_before_search(replay, fingerprint, seed)
    return replay


def check_winner(
    replay: ReplayEvaluator, winner: Settings, hits: Sequence[Sequence[Hit]], target: Target, *, same_statistics: bool
) -> None:
    """Raise NotReplayableError unless replay agrees with `hits`, the cluster's for each of its queries."""
    live = replay.live
    hits = [ranking[: live.depth] for ranking in hits]
    replay.grow(hits)
    faults = _faults(replay, [(winner, hits)], np.arange(len(hits)))
    if faults and not same_statistics:
        # A fresh copy lacks deleted documents and has later writes, so the arithmetic is checked on its statistics.
        configs = {winner.form: live.configs[winner.form]}
        sample = LiveEvaluator(live.provider, configs, live.queries[:_SAMPLE], live.depth)
        with contextlib.suppress(_UncheckableError):
            check_on_own_statistics(sample, winner, target, hits[:_SAMPLE])
        return
    if faults:
        raise NotReplayableError(faults[0])


def check_on_own_statistics(
    live: LiveEvaluator, winner: Settings, target: Target, hits: Sequence[Sequence[Hit]] | None = None
) -> None:
    """Raise NotReplayableError unless a capture of `target`, which has the winner's similarity, gives its hits."""
    hits = live.hits(target, [winner])[0] if hits is None else hits
    replay, positions = ReplayEvaluator(live, Snapshot(target.shards, dfs=False)), np.arange(len(hits))
    try:
        replay.capture(target, pools=hits)
    except NotReplayableError as error:
        raise _UncheckableError(f"Replay cannot reproduce {error}.") from None
    faults = _faults(replay, [(winner, hits)], positions)
    if faults and target.index == live.provider.target().index:
        drifted = _faults(replay, [(winner, hits)], positions, _DRIFT_TOLERANCE)
        faults = drifted if len(drifted) > _DRIFT_SHARE * len(positions) else []
    if faults:
        raise NotReplayableError(faults[0])


def _unreplayed_notes(replay: ReplayEvaluator) -> list[str]:
    if not replay.unreplayed:
        return []
    position, obstacles = min(replay.unreplayed.items())
    return [
        f"The search left out {counted(len(replay.unreplayed), 'query', 'queries')} that it could not replay, and "
        f"counted no gain or loss there. In query '{replay.live.queries[position].id}' the cause is {obstacles[0]}."
    ]


def _faults(
    replay: ReplayEvaluator, checks: Sequence[Check], positions: np.ndarray, tolerance: float = TOLERANCE
) -> list[str]:
    rankings = [(hits, replay.rank([settings], positions)) for settings, hits in checks]

    def found(allowed: float) -> list[str]:
        faults: dict[bool, list[str]] = {False: [], True: []}  # By whether the query is approximate.
        for hits, ranked in rankings:
            for column, position in enumerate(positions.tolist()):
                fault = position not in replay.unreplayed and disagreement(
                    hits[column], ranked.hits(0, column), allowed
                )
                if fault:
                    query = replay.live.queries[position]
                    faults[position in replay.approximate].append(f"the scores of query '{query.id}': {fault}")
        approximate = len(replay.approximate.intersection(positions.tolist())) * len(checks)
        excused = len(faults[True]) <= max(_APPROXIMATE_SHARE * approximate, _APPROXIMATE_COUNT)
        return faults[False] + ([] if excused else faults[True])

    # A decay from now has moved on since it was captured. Twice its drift covers a product of two.
    return found(tolerance) and found(tolerance + min(2 * replay.clock_drift(), _DRIFT_TOLERANCE))


def _shuffled(config: RankingConfig, random: np.random.Generator) -> Settings:
    """Random values for all that the query holds."""
    values = {
        name: parameter.current
        if parameter.in_similarity
        else parameter.rounded(random.uniform(parameter.low, parameter.high))
        for name, parameter in config.parameters.items()
    }
    return Settings(config.name, values)
