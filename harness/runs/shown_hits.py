"""Which documents the report shows for a query."""

from collections.abc import Mapping, Sequence

SHOWN_HITS = 10
_SHOWN_MISSES = 5


def missed_relevant(grades: Mapping[str, float], before: Sequence[str], after: Sequence[str]) -> list[str]:
    """The best relevant documents that neither ranking holds."""
    missed = [key for key, grade in grades.items() if grade > 0 and key not in before and key not in after]
    return sorted(missed, key=grades.__getitem__, reverse=True)[:_SHOWN_MISSES]
