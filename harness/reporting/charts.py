"""What each chart of the page shows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.ranking.models import MODELS, TfIdf
from harness.reporting.diagnosis.case import Case
from harness.reporting.plots import Plot, Scale

SHADE_GAPS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)  # Each of these below the best score is a shade lighter.
_LEAST_SPAN = 0.02  # Smaller differences are not blown up to fill a chart.
_MOST_DOTS = 3000
_FREQUENCIES = np.linspace(1, 10, 19)
_LENGTH_BINS = 24


@dataclass(frozen=True)
class HeatMap:
    title: str
    columns: list[str]
    rows: list[str]  # From the top.
    cells: list[list[tuple[str, int] | None]]  # Each one's score and shade.
    marks: list[tuple[str, float, float]]  # A side, and its place in columns and rows.
    outline: str  # An SVG path, in cells, around those that are within noise of the best. Empty if that is not known.


@dataclass(frozen=True)
class Sensitivity:
    name: str
    span: float
    low: float
    high: float
    value: float
    plot: Plot


def heat_maps(case: Case) -> list[HeatMap]:
    """The field that matters most comes first. All share one scale of shades."""
    maps = (case.evidence.get("sweeps") or {}).get("maps", [])
    known = [[score for row in grid["scores"] for score in row if score is not None] for grid in maps]
    if not any(known):
        return []
    best = max(map(max, known))

    def cell(score: float | None) -> tuple[str, int] | None:
        if score is None:
            return None
        return f"{score:.3f}".removeprefix("0"), sum(best - score <= gap for gap in SHADE_GAPS)

    return [
        HeatMap(
            grid["field"] or "all fields",
            [f"{value:g}" for value in grid["k1"]["values"]],
            [f"{value:g}" for value in reversed(grid["b"]["values"])],
            [[cell(score) for score in row] for row in reversed(grid["scores"])],
            list(_marks(case, grid["k1"], grid["b"])),
            outline(grid["within_noise"][::-1]) if grid.get("within_noise") else "",
        )
        for grid, _ in sorted(zip(maps, known, strict=True), key=lambda pair: min(pair[1]) - max(pair[1]))
    ]


def outline(inside: list[list[bool]]) -> str:
    """The edges between the cells that are inside and the rest."""
    padded = np.pad(np.array(inside, bool), 1)
    across = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])
    down = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])
    return "".join([*(f"M{x} {y}h1" for y, x in across), *(f"M{x} {y}v1" for y, x in down)])


def _marks(case: Case, k1: Mapping[str, Any], b: Mapping[str, Any]) -> Iterator[tuple[str, float, float]]:
    parameters = {parameter["name"]: parameter for parameter in case.result.parameters}
    points = {
        "defaults": [parameters[axis["name"]]["default"] for axis in (k1, b)],
        "baseline": [parameters[axis["name"]]["current"] for axis in (k1, b)],
        "tuned": [case.result.settings["tuned"].values[axis["name"]] for axis in (k1, b)],
    }
    if points["defaults"] == points["baseline"]:
        del points["defaults"]
    if not case.changed:
        del points["tuned"]

    def coordinate(axis: Mapping[str, Any], value: float) -> float:
        warp = np.log if axis["log"] else np.asarray
        steps = axis["values"]
        return float(np.interp(warp(max(value, steps[0])), warp(steps), range(len(steps))))

    for variant, (at_k1, at_b) in points.items():
        if k1["values"][0] <= at_k1 <= k1["values"][-1] and b["values"][0] <= at_b <= b["values"][-1]:
            yield variant, coordinate(k1, at_k1), len(b["values"]) - 1 - coordinate(b, at_b)


def sensitivities(case: Case) -> list[Sensitivity]:
    """The parameter that matters most comes first. All share one scale of scores."""
    swept = (case.evidence.get("sweeps") or {}).get("parameters", [])
    curves = [
        np.array([point for point in zip(sweep["values"], sweep["scores"], strict=True) if point[1] is not None]).T
        for sweep in swept
    ]
    if not curves:
        return []
    best = max(scores.max() for _, scores in curves)
    worst = min(best - _LEAST_SPAN, *(scores.min() for _, scores in curves))
    found = []
    for parameter_sweep, (values, scores) in zip(swept, curves, strict=True):
        low, high = parameter_sweep["values"][0], parameter_sweep["values"][-1]
        value = case.result.settings["tuned"].values[parameter_sweep["name"]]
        plot = Plot(
            parameter_sweep["name"],
            "",
            Scale(low, high, 4, 116, parameter_sweep["log"] and low > 0),
            Scale(worst, best, 26, 4),
            120,
            30,
        )
        plot.line("line tuned", values, scores)
        plot.dots("dot", [value], [np.interp(value, values, scores)])
        found.append(Sensitivity(parameter_sweep["name"], float(np.ptp(scores)), low, high, value, plot))
    return sorted(found, key=lambda curve: -curve.span)


def progress(case: Case) -> Plot | None:
    trials = case.run.read_lines("trials.jsonl")
    if len(trials) < 2:
        return None
    scores = np.array([trial["score"] for trial in trials])
    numbers = np.arange(1, len(scores) + 1)
    best = np.maximum.accumulate(np.where([trial["feasible"] for trial in trials], scores, scores[0]))
    low = min(float(np.percentile(scores, 5)), scores[0], scores.max() - _LEAST_SPAN)
    margin = (scores.max() - low) * 0.06
    limits = max(low - margin, 0), scores.max() + margin
    plot = Plot.over("The search's progress", "trial", (0, len(scores)), limits, size=(520, 200))
    drawn = np.flatnonzero(scores >= limits[0])[:: -(-len(scores) // _MOST_DOTS)]
    plot.dots("trials", numbers[drawn], scores[drawn])
    plot.line("line baseline", [0, len(scores)], [scores[0]] * 2)
    rises = np.flatnonzero(np.diff(best) > 0)
    corners = np.unique([0, *rises, *(rises + 1), len(best) - 1])
    plot.line("line tuned", numbers[corners], best[corners])
    return plot


def curves(case: Case) -> list[tuple[str, Plot, Plot]]:
    """For each field, what repeats of a term are worth and what length costs."""
    fields = (case.evidence.get("lengths") or {}).get("fields", {})
    return [(name, *_field_curves(list(_scorings(case, name)), lengths)) for name, lengths in fields.items()]


def _scorings(case: Case, field: str) -> Iterator[tuple[str, Any, dict[str, float]]]:
    """Each line's style, with its model and the model's inputs."""
    yield "tfidf", TfIdf(), {}
    twins = [parameter["field"] for parameter in case.result.parameters if parameter["copies"] == f"k1.{field}"]
    lines = [("baseline", "baseline", field)]
    if case.changed:
        lines += [("tuned", "tuned", field), *(("tuned long", "tuned", twin) for twin in twins)]
    for style, variant, name in lines:
        settings = case.result.settings[variant]
        model = MODELS[settings.identity.model]()
        names = {kind: f"{kind}.{name}" for kind in model.per_field} | {kind: kind for kind in model.shared}
        if all(parameter in settings.values for parameter in names.values()):
            yield style, model, {kind: np.float64(settings.values[parameter]) for kind, parameter in names.items()}


def _field_curves(scorings: list[tuple[str, Any, dict[str, float]]], measured: Mapping[str, Any]) -> tuple[Plot, Plot]:
    """Both are relative to one occurrence in a field of average length, so that the models compare."""
    average, lengths, counts = (
        np.float64(measured["average"]),
        np.array(measured["lengths"]),
        np.array(measured["counts"]),
    )
    first, last = lengths[np.searchsorted(counts.cumsum(), np.array([0.002, 0.998]) * counts.sum())]
    low, high = max(min(first, average / 2), 1), max(last, average * 2)
    # Stored lengths are coarse, so a bar begins only at a length that occurs.
    wanted = np.geomspace(low, high, _LENGTH_BINS + 1)
    starts = np.unique(lengths[np.searchsorted(lengths, wanted[:-1]).clip(max=len(lengths) - 1)])
    edges = np.append(starts, max(high, starts[-1]) + 1)
    density = np.histogram(lengths, edges, weights=counts)[0] / np.diff(np.log(edges))

    repeats = Plot.over("Repeats of a term", "occurrences in the field", (1, 10), (0, 4))
    length = Plot.over(
        "Length of the field", f"terms in the field (average {average:,.0f})", (low, edges[-1]), (0, 3), log=True
    )
    length.bars("documents", edges, 0.9 * density / (density.max() or 1))
    along = np.geomspace(low, edges[-1], 30)
    for style, model, values in scorings:
        unit = model.saturation(np.float64(1), average, average, values)
        for plot, x, y in (
            (repeats, _FREQUENCIES, model.saturation(_FREQUENCIES, average, average, values) / unit),
            (length, along, model.saturation(np.float64(1), along, average, values) / unit),
        ):
            if (inside := y <= plot.y.high).any():
                plot.line(f"line {style}", x[inside], y[inside])
    return repeats, length
