"""Replay's check of itself against the cluster."""

from collections.abc import Sequence
from math import isclose

from harness.cluster.searching import Hit

# Scores agree to about 1e-6. This leaves room for 32-bit rounding, and none for a wrong statistic.
TOLERANCE = 1e-4


def disagreement(
    engine: Sequence[Hit], replayed: Sequence[tuple[str, float]], tolerance: float = TOLERANCE
) -> str | None:
    """How two top lists differ, if by more than the order of ties."""
    if len(engine) != len(replayed):
        return f"the engine returns {len(engine)} hits and replay {len(replayed)}"
    scores: dict[str, list[float]] = {}
    for key, score in replayed:
        scores.setdefault(key, []).append(score)
    for rank, (hit, (key, score)) in enumerate(zip(engine, replayed, strict=True), 1):
        # A hit that replay cut off must tie with the last that it kept.
        accepted = [*scores.get(hit.key, ()), replayed[-1][1]]
        if not isclose(hit.score, score, rel_tol=tolerance, abs_tol=1e-9) or not any(
            isclose(hit.score, value, rel_tol=tolerance, abs_tol=1e-9) for value in accepted
        ):
            return f"at rank {rank} the engine has '{hit.key}' with {hit.score:.7g} and replay '{key}' with {score:.7g}"
    return None
