"""How high a term can score under other k1 and b, told from its score under today's.

BM25 saturates as `1 / (1 + x)`, where `x = k1 (1 - b + b length / average) / frequency`. Today's score gives today's
x. Under other values it is `slope x + offset / frequency`, so the length drops out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

Json = dict[str, Any]
# From the tightest to the loosest: scripts that read the term's frequency, a script that takes the worst, and none.
Method = Literal["termFreq", "_termStats", "script", "boosts"]

_LONGEST_FIELD = 2.0**31
_USUAL_SATURATION = 0.55  # Of a term in a top hit. Without a script, the ceiling is tightest there.
_PER_OCCURRENCE = {
    "termFreq": "1.0 / Math.max(1, termFreq(params.field, params.term))",
    "_termStats": "1.0 / Math.max(1, _termStats.termFreq().getSum())",
    "script": "offset < 0 ? Math.min(1, slope * x / (least - offset)) : 0",
}
_SCRIPTS = {
    method: (
        "double x = Math.max(0, (double) params.top / _score - 1); double slope = params.slope; "
        f"double offset = params.offset; double least = params.least; double u = {per_occurrence}; "
        "return (double) params.floor + (double) params.scale / (1 + Math.max(slope * x + offset * u, least * u));"
    )
    for method, per_occurrence in _PER_OCCURRENCE.items()
}


def methods_of(distribution: str) -> list[Method]:
    """In the order in which to try them."""
    return ["termFreq" if distribution == "opensearch" else "_termStats", "script", "boosts"]


@dataclass(frozen=True)
class Saturation:
    """A term scores its idf times `floor + scale / (1 + x)`."""

    k1: float
    b: float
    scale: float = 1.0
    floor: float = 0.0

    @property
    def highest(self) -> float:
        return self.floor + self.scale

    def at(self, frequency: float, relative_length: float) -> float:
        return self.floor + self.scale * frequency / (frequency + self.k1 * (1 - self.b + self.b * relative_length))


@dataclass(frozen=True)
class Rescaling:
    """One field's step from the saturation that the index has to another."""

    today: Saturation
    wanted: Saturation

    def factor(self, least_frequency: float, average_length: float) -> float:
        """The most by which any score grows. Each part of the ratio peaks at an end of the frequencies and lengths."""
        today, wanted = self.today, self.wanted
        ends = [(least_frequency, length / average_length) for length in (1, _LONGEST_FIELD)]
        saturating = max(
            wanted.scale / today.scale, *((wanted.at(*end) - wanted.floor) / today.at(*end) for end in ends)
        )
        return saturating + wanted.floor / today.at(*ends[1])

    def term_query(self, method: Method, field: str, term: str, idf: float, weight: float) -> Json:
        """Matches as the term does, and scores at least `weight` times the wanted saturation.

        `idf` is what the engine gives this term on its own. With a method that reads the frequency, the two are equal.
        """
        today, wanted, matching = self.today, self.wanted, {"term": {field: term}}
        if today == wanted:
            return {"term": {field: {"value": term, "boost": weight / idf}}}
        if method == "boosts":
            slope, intercept = self.line
            scaled = {"term": {field: {"value": term, "boost": weight * wanted.scale * slope / (idf * today.scale)}}}
            fixed = {"filter": matching, "boost": weight * (wanted.floor + wanted.scale * intercept)}
            return {"bool": {"should": [scaled, {"constant_score": fixed}]}} if fixed["boost"] else scaled
        params = {"top": idf * today.scale, "scale": weight * wanted.scale, "floor": weight * wanted.floor}
        params |= self._coefficients
        named = {"field": field, "term": term} if method == "termFreq" else {}
        return {"script_score": {"query": matching, "script": {"source": _SCRIPTS[method], "params": params | named}}}

    @cached_property
    def _coefficients(self) -> dict[str, float]:
        """The wanted x is at least `slope x + offset / frequency`, and at least `least / frequency`."""
        today, wanted = self.today, self.wanted
        least = float(wanted.k1 * (1 - wanted.b))
        if not today.k1 * today.b:  # Today's score says nothing of the length.
            return {"slope": 0.0, "offset": 0.0, "least": least}
        slope = wanted.k1 * wanted.b / (today.k1 * today.b)
        return {"slope": slope, "offset": least - slope * today.k1 * (1 - today.b), "least": least}

    def highest_saturation(self, today: np.ndarray) -> np.ndarray:
        """Of `1 / (1 + x)` under the wanted values, over all frequencies that give these under today's."""
        slope, offset, least = (self._coefficients[name] for name in ("slope", "offset", "least"))
        x = 1 / today - 1
        per_occurrence = np.minimum(1, slope * x / (least - offset)) if offset < 0 else 0
        return 1 / (1 + np.maximum(slope * x + offset * per_occurrence, least * per_occurrence))

    @cached_property
    def line(self) -> tuple[float, float]:
        """The slope and intercept of a line that lies above `highest_saturation`, which only rises."""
        grid, slopes = np.linspace(0, 1, 1001), np.linspace(0, 4, 201)
        intercepts = np.maximum((self.highest_saturation(grid[1:]) - slopes[:, None] * grid[:-1]).max(axis=1), 0)
        best = np.argmin(slopes * _USUAL_SATURATION + intercepts)
        return float(slopes[best]), float(intercepts[best])
