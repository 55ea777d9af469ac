"""How far raters agree."""

from collections.abc import Iterable, Sequence

from harness.util.text import counted


def _squared_deviations(values: Sequence[float]) -> float:
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values)


def model_agreement(pairs: Sequence[tuple[float, float]]) -> str:
    """A sentence on the pairs that have both a person's grade and a model's, in that order."""
    same = sum(person == model for person, model in pairs) / len(pairs)
    alike = sum((person > 0) == (model > 0) for person, model in pairs) / len(pairs)
    # Labels that list only relevant documents leave no chance level to correct for.
    alpha = krippendorff_alpha(pairs) if len({person for person, _ in pairs}) > 1 else None
    return (
        f"On {counted(len(pairs), 'pair', 'pairs')} that both graded, the model gives your grade to {same:.0%}, and "
        f"agrees on whether {alike:.0%} are relevant"
        + ("." if alpha is None else f" (Krippendorff's alpha {alpha:.2f}; 1 is full agreement and 0 is chance).")
    )


def krippendorff_alpha(units: Iterable[Sequence[float]]) -> float | None:
    """Krippendorff's alpha for interval data: 1 is full agreement and 0 is chance. None where nothing varies."""
    shared = [grades for grades in units if len(grades) > 1]
    values = [grade for grades in shared for grade in grades]
    if len(set(values)) < 2:
        return None
    observed = sum(_squared_deviations(grades) * len(grades) / (len(grades) - 1) for grades in shared) / len(values)
    return 1 - observed / (_squared_deviations(values) / (len(values) - 1))
