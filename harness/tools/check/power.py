"""How small a gain the held-out queries could show."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from harness.stats.paired import TYPICAL_SPREAD, queries_needed, smallest_detectable_gain
from harness.stats.recommendation import FOLD_WIDENING

POWER = 0.8
USUAL_GAIN = 0.02


def detection(weighted_topics: Iterable[tuple[str, float]], alpha: float, *, cross_fit: bool = False) -> dict[str, Any]:
    """From each held-out query's topic and weight. Uneven topics count as fewer even ones (Kish, 1965)."""
    weights: dict[str, float] = defaultdict(float)
    for topic, weight in weighted_topics:
        weights[topic] += weight
    total = sum(weights.values())
    effective = round(1 / sum((weight / total) ** 2 for weight in weights.values()))
    spread = TYPICAL_SPREAD * (FOLD_WIDENING if cross_fit else 1)
    return {
        "smallest_detectable_gain": smallest_detectable_gain(effective, spread, alpha=alpha, power=POWER),
        "detection": {
            "validation_topics": len(weights),
            "effective_topics": effective,
            "assumed_spread": round(spread, 4),
            "cross_fit": cross_fit,
            "alpha": alpha,
            "power": POWER,
        },
    }


def power_notes(found: dict[str, Any]) -> list[str]:
    if found["smallest_detectable_gain"] <= USUAL_GAIN:
        return []
    needed = queries_needed(
        USUAL_GAIN, found["detection"]["assumed_spread"], alpha=found["detection"]["alpha"], power=POWER
    )
    return [
        f"A real gain below {found['smallest_detectable_gain']:.3f} may well end in the verdict keep. "
        f"Showing a gain of {USUAL_GAIN} takes about {needed:,} held-out topics of even size."
    ]
