"""How the training score moves with each parameter, and with each field's k1 and b together."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from harness.optimize.checkpoint import Evaluate
from harness.optimize.task import SearchOutcome, Trial
from harness.ranking.config import RankingConfig
from harness.ranking.parameters import Parameter, Settings
from harness.stats.paired import paired_difference
from harness.tuning.training import Trainer

_BATCH = 64
_STEPS = 7
_B_STEPS = 5
_MOST_RANKINGS = 600_000  # Settings times queries. Past it, a sample of the queries is used.
_FEWEST_QUERIES = 300
_TIE = 1e-6

Change = dict[str, float]


def sweep_parameters(trainer: Trainer, outcome: SearchOutcome) -> dict[str, Any]:
    """Score settings around the winner by replay. Live evaluation is too costly, so there the trials are binned."""
    winner, config = outcome.winner, trainer.workspace.config_of(outcome.winner)
    free = [parameter for parameter in config.parameters.values() if not parameter.fixed]
    if config.scale_free and sum(parameter.kind == "boost" for parameter in config.parameters.values()) == 1:
        free = [parameter for parameter in free if parameter.kind != "boost"]  # A lone boost moves nothing.
    lines = [{parameter.name: _steps(parameter, _STEPS)} for parameter in free]
    maps = [{b.name: _steps(b, _B_STEPS), k1.name: _steps(k1, _STEPS)} for k1, b in _k1_and_b(free)]

    sample = trainer.queries
    if trainer.replay:
        # A line also passes through the winner's own value.
        lines = [{name: sorted({*steps, winner.values[name]}) for name, steps in line.items()} for line in lines]
        grids = [list(_changes(axes)) for axes in lines + maps]
        sample = [trainer.queries[position] for position in _sample(trainer, sum(map(len, grids))).tolist()]
        by_query = _replayed(trainer.scorer(sample), winner, grids)
        weights = np.array([labelled.query.weight for labelled in sample])
        means = [scores @ weights / (weights.sum() or 1) for scores in by_query]
        moves = [np.flatnonzero(np.ptp(scores, axis=0) > _TIE).tolist() for scores in by_query[: len(lines)]]
        topics = np.unique([labelled.topic for labelled in sample], return_inverse=True)[1]
        noise = [within_noise(scores, topics, weights) for scores in by_query[len(lines) :]]
    else:
        trials = [trial for trial in outcome.trials if trial.settings.form == config.name]
        means, moves, noise = [_binned(trials, config, axes) for axes in lines + maps], [], []

    return {
        "source": "replay" if trainer.replay else "trials",
        "queries": [labelled.query.id for labelled in sample],
        "sampled": len(sample) < len(trainer.queries),
        "parameters": [
            {
                "name": parameter.name,
                "kind": parameter.kind,
                "field": parameter.field,
                "log": parameter.log,
                "values": lines[at][parameter.name],
                "scores": _listed(means[at]),
                "moves": moves[at] if moves else None,  # The places in `queries` of those whose score it changes.
            }
            for at, parameter in enumerate(free)
        ],
        "maps": [
            {
                "field": k1.field,
                "k1": {"name": k1.name, "values": axes[k1.name], "log": k1.log},
                "b": {"name": b.name, "values": axes[b.name], "log": b.log},
                "scores": _listed(scores.reshape(len(axes[b.name]), -1)),
                "within_noise": noise[at].reshape(len(axes[b.name]), -1).tolist() if noise else None,
            }
            for at, ((k1, b), axes, scores) in enumerate(zip(_k1_and_b(free), maps, means[len(lines) :], strict=True))
        ],
    }


def within_noise(scores: np.ndarray, topics: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each point of [point, query], whether a paired test fails to show that the best point beats it."""
    best = scores[np.argmax(scores @ weights)]
    return np.array([paired_difference(point, best, topics=topics, weights=weights).low <= 0 for point in scores])


def _k1_and_b(parameters: Sequence[Parameter]) -> list[tuple[Parameter, Parameter]]:
    b_of = {parameter.field: parameter for parameter in parameters if parameter.kind == "b"}
    return [
        (parameter, b_of[parameter.field])
        for parameter in parameters
        if parameter.kind == "k1" and parameter.field in b_of
    ]


def _steps(parameter: Parameter, count: int) -> list[float]:
    steps = (np.geomspace if parameter.log else np.linspace)(parameter.low, parameter.high, count).tolist()
    return sorted({parameter.low, parameter.high, *(float(parameter.rounded(value)) for value in steps[1:-1])})


def _changes(axes: dict[str, list[float]]) -> Iterator[Change]:
    return (dict(zip(axes, point, strict=True)) for point in product(*axes.values()))


def _sample(trainer: Trainer, settings: int) -> np.ndarray:
    count, most = len(trainer.queries), max(_MOST_RANKINGS // max(settings, 1), _FEWEST_QUERIES)
    return np.sort(np.random.default_rng(trainer.workspace.study.seed).permutation(count)[:most])


def _replayed(evaluate: Evaluate, winner: Settings, grids: list[list[Change]]) -> list[np.ndarray]:
    """For each grid, [point, query]."""
    if not grids:
        return []
    settings = [Settings(winner.form, {**winner.values, **change}) for grid in grids for change in grid]
    scores = np.vstack([evaluate(settings[start : start + _BATCH]).scores for start in range(0, len(settings), _BATCH)])
    return np.split(scores, np.cumsum([len(grid) for grid in grids])[:-1])


def _binned(trials: Sequence[Trial], config: RankingConfig, axes: dict[str, list[float]]) -> np.ndarray:
    """The best score among the trials nearest to each point of the grid, and NaN where there are none."""
    best = np.full([len(steps) for steps in axes.values()], np.nan)
    cells = []
    for name, steps in axes.items():
        scale = np.log if config.parameters[name].log else np.asarray
        tried = scale(np.clip([trial.settings.values[name] for trial in trials], steps[0], steps[-1]))
        cells.append(np.abs(tried[:, None] - scale(steps)).argmin(axis=1))
    np.fmax.at(best, tuple(cells), [trial.score for trial in trials])
    return best.ravel()


def _listed(scores: np.ndarray) -> list[Any]:
    return np.where(np.isnan(scores), None, scores.round(6)).tolist()  # type: ignore[call-overload]
