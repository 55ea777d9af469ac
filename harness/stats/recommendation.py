"""Testing the held-out gain of each step, and recommending the cheapest step that earns it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from harness.stats.decision import Decision, alpha_for_look, decide
from harness.stats.paired import Difference, paired_difference

# Each fold's queries train the other folds' winners, so the folds' gains are correlated and the plain standard error
# is too small. This factor on it was set by simulation; benchmarks/verdict.py checks it.
FOLD_WIDENING = 1.15
_CLEAR_LOSS = 0.1  # The two-sided level at which a loss on the validation queries stops a winner.
_WORTH_A_DEARER_STEP = 0.002


@dataclass(frozen=True)
class HeldOut:
    """Each query's score under the baseline, and under a winner of each step that never saw the query."""

    baseline: np.ndarray
    by_step: Mapping[str, np.ndarray]  # Cheapest first.
    topics: np.ndarray
    weights: np.ndarray | None = None
    # With cross-fitting, the queries that the winners on offer scored. The others were scored by their folds' winners.
    validation: np.ndarray | None = None
    controls: Mapping[str, np.ndarray] = field(default_factory=dict)  # The baseline on the copy that ran a step.

    def difference(
        self,
        before: np.ndarray,
        after: np.ndarray,
        alpha: float,
        widening: float = 1.0,
        within: np.ndarray | slice = slice(None),
    ) -> Difference:
        topics, weights = self.topics[within], None if self.weights is None else self.weights[within]
        return paired_difference(
            before[within], after[within], topics=topics, weights=weights, alpha=alpha, widening=widening
        )


@dataclass(frozen=True)
class Recommendation:
    decision: Decision
    step: str  # The one that the decision speaks of: the step to take, or else the most promising.
    proven: list[str]
    gains: dict[str, Difference]  # Each step against the baseline.
    additions: dict[str, Difference]  # Each step against the one before it.
    on_copy: dict[str, Difference]


def recommend(
    held_out: HeldOut,
    offered: Sequence[str],
    *,
    metric: str,
    looks: int = 1,
    alpha: float = 0.05,
    min_gain: float = 0.0,
    vetoes: Mapping[str, Sequence[str]] | None = None,
) -> Recommendation:
    """The cheapest proven step, or a dearer one that clearly adds to it. `offered` are the steps with a new winner.

    With cross-fitting the steps' intervals hold all at once, so any of them may be chosen. A single test has to prove
    the dearest step before it looks at the next cheaper one. Either way the choice adds no risk of a false `adopt`.
    """
    level, scores, cross_fitted = alpha_for_look(looks, alpha), held_out.by_step, held_out.validation is not None
    widening = FOLD_WIDENING * _widening_for_choice(held_out, offered, level) if cross_fitted else 1.0
    gains = {step: held_out.difference(held_out.baseline, scores[step], level, widening) for step in scores}
    on_copy = {
        step: held_out.difference(control, scores[step], level, widening) for step, control in held_out.controls.items()
    }

    def decide_on(step: str, difference: Difference) -> Decision:
        return decide(
            difference,
            metric=metric,
            changed=step in offered,
            looks=looks,
            alpha=alpha,
            min_gain=min_gain,
            vetoes=[*(vetoes or {}).get(step, ()), *_lost_on_validation(held_out, step, metric)],
            queries="held-out" if cross_fitted else "validation",
        )

    decisions = {step: decide_on(step, gains[step]) for step in scores}
    for step, difference in on_copy.items():
        # A copy has no deleted documents and its own tie order. A gain that comes from those is not the settings'.
        if decisions[step].verdict == "adopt" and (against := decide_on(step, difference)).verdict == "keep":
            where = "That is against the baseline on the same fresh copy of the index."
            decisions[step] = replace(against, reason=f"{against.reason} {where}")

    candidates = list(offered if cross_fitted else _in_fixed_sequence(offered, gains)) or [list(scores)[-1]]
    if proven := [step for step in candidates if decisions[step].verdict == "adopt"]:
        chosen = proven[0]
        for dearer in proven[1:]:
            added = held_out.difference(scores[chosen], scores[dearer], alpha)
            if added.low > 0 and added.gain >= _WORTH_A_DEARER_STEP:
                chosen = dearer
    else:
        chosen = min(candidates, key=lambda step: (gains[step].gain <= 0, gains[step].p_value, -gains[step].gain))
    additions = {dear: held_out.difference(scores[cheap], scores[dear], alpha) for cheap, dear in pairwise(scores)}
    return Recommendation(decisions[chosen], chosen, proven, gains, additions, on_copy)


def _in_fixed_sequence(offered: Sequence[str], gains: Mapping[str, Difference]) -> Sequence[str]:
    """The dearest step, and each cheaper one whose dearer steps all passed the test."""
    failed = [position for position, step in enumerate(offered) if gains[step].low <= 0]
    return offered[max(failed, default=0) :]


def _lost_on_validation(held_out: HeldOut, step: str, metric: str) -> list[str]:
    """The other folds speak for the method. The winner itself must not contradict them."""
    if held_out.validation is None:
        return []
    found = held_out.difference(held_out.baseline, held_out.by_step[step], _CLEAR_LOSS, within=held_out.validation)
    if found.high >= 0:
        return []
    return [
        f"The winner itself clearly lost, by {-found.gain:.4f} {metric} on its {found.queries:,} validation queries."
    ]


def _widening_for_choice(held_out: HeldOut, steps: Collection[str], level: float) -> float:
    """The factor on the intervals of several steps that makes them hold at once. It is near 1 where they score alike.

    The chance that any step passes a threshold is at most that of the first, plus that of crossing it between
    neighbours (Hunter, 1976; Worsley, 1982), which grows with the angle between their gains (Efron, 1997).
    """
    weights = 1.0 if held_out.weights is None else held_out.weights
    codes = np.unique(held_out.topics, return_inverse=True)[1]
    directions = []
    for step in steps:
        moves = held_out.by_step[step] - held_out.baseline
        by_topic = np.bincount(codes, weights * (moves - np.average(moves, weights=held_out.weights)))
        if length := np.linalg.norm(by_topic):
            directions.append(by_topic / length)
    angle = sum(math.acos(np.clip(one @ other, -1, 1)) for one, other in pairwise(directions))
    normal = NormalDist()
    threshold = plain = -normal.inv_cdf(level / 2)
    while angle and normal.cdf(-threshold) + math.exp(-(threshold**2) / 2) * angle / (2 * math.pi) > level / 2:
        threshold += 0.005
    return threshold / plain
