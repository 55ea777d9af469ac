"""What to tell the user when a range may have stopped the search."""

from harness.optimize.space import Axes
from harness.ranking.parameters import LIMITS, Settings


def bound_notes(axes: Axes, winner: Settings) -> list[str]:
    of_study, of_engine = [], []
    for parameter in axes.bounded(winner):
        value = winner.values[parameter.name]
        end_name, bound = min(("lower", parameter.low), ("upper", parameter.high), key=lambda end: abs(end[1] - value))
        found = f"{parameter.name} {'sits on' if value == bound else 'is close to'} its {end_name} bound, {bound:g}"
        # The tie breaker of cross_fields is kept just short of its limit.
        if all(abs(bound - limit) > 0.011 * bool(limit) for limit in LIMITS.get(parameter.kind, ())):
            of_study.append(found)
        elif value != parameter.current:
            of_engine.append(found)
    advice = ((of_study, "A wider range under `parameters` may do better."), (of_engine, "The engine allows no more."))
    return [f"In the winner, {'; '.join(found)}. {sentence}" for found, sentence in advice if found]
