"""Which unjudged hits could most change the choice between settings. All settings are treated alike throughout."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from harness.data.judgments.origins import Pair
from harness.data.types import Rankings
from harness.runs.run import Labelled
from harness.stats.measures import Measure

_ROUND = 5


class Candidate(NamedTuple):
    labelled: Labelled
    document: str
    stake: float  # How far a grade would move the differences between settings.
    attention: float  # How far it would move them all.
    round: int = 0

    @property
    def pair(self) -> Pair:
        return self.labelled.query.id, self.document

    @property
    def tier(self) -> tuple[bool, bool, int]:
        return self.labelled.split != "validation", self.stake == 0, self.round

    @property
    def draw(self) -> bytes:
        return hashlib.blake2b("\0".join(self.pair).encode(), digest_size=8).digest()


def ranked_hits(queries: Iterable[Labelled], variants: Sequence[Rankings], measure: Measure) -> list[Candidate]:
    """Each hit of any variant, judged or not, with the most telling first."""
    discounts = rank_discounts(measure)
    found = []
    for labelled in queries:
        by_document = defaultdict(list)
        for rankings in variants:
            for document, discount in discounted(rankings[labelled.query.id], discounts).items():
                by_document[document].append(discount)
        worth = labelled.query.weight / _best_total(measure, labelled.grades, discounts)
        for document, given in by_document.items():
            everywhere = [*given, *[0.0] * (len(variants) - len(given))]
            mean = math.fsum(given) / len(variants)
            deviation = math.sqrt(math.fsum((value - mean) ** 2 for value in everywhere) / len(variants))
            found.append(Candidate(labelled, document, worth * round(deviation, 12), worth * mean))
    return _by_priority(found)


def in_rounds(candidates: Iterable[Candidate]) -> list[Candidate]:
    """A few hits of every query before more of any, so that a sheet that is graded in part covers them all."""
    seen: Counter[str] = Counter()
    numbered = []
    for candidate in candidates:
        numbered.append(candidate._replace(round=seen[candidate.labelled.query.id] // _ROUND))
        seen[candidate.labelled.query.id] += 1
    return _by_priority(numbered)


def in_grading_order(chosen: Sequence[Candidate]) -> list[Candidate]:
    """Each query's rows together and shuffled, so that their order tells nothing of variants or ranks."""
    blocks = defaultdict(list)
    for candidate in chosen:
        blocks[candidate.tier, candidate.labelled.query.id].append(candidate)
    return [candidate for block in blocks.values() for candidate in sorted(block, key=lambda hit: hit.draw)]


def rank_discounts(measure: Measure) -> list[float]:
    """What a relevant hit is worth at each rank."""
    ranks = range(1, measure.depth + 1)
    if measure.kind == "nDCG":
        return [1 / math.log2(rank + 1) for rank in ranks]
    return [1 / rank if measure.kind in ("RR", "AP") else 1.0 for rank in ranks]


def discounted(ranking: Sequence[str], discounts: Sequence[float]) -> dict[str, float]:
    # Reversed, so that a document that is ranked twice keeps its better rank.
    return dict(reversed(list(zip(ranking, discounts, strict=False))))


def _by_priority(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda hit: (hit.tier, -hit.stake, -hit.attention, hit.draw))


def _best_total(measure: Measure, grades: Mapping[str, float], discounts: Sequence[float]) -> float:
    """About what the measure divides by: one more relevant hit counts for less where many are known."""
    relevant = sum(grade > 0 for grade in grades.values())
    if measure.kind == "nDCG":
        return sum(discounts[: max(relevant, 1)])
    return max(relevant, 1) if measure.kind in ("AP", "R") else 1.0
