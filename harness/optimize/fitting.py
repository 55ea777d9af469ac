"""One stage of the search: explore a space, average the good trials, and cross-validate the average."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.optimize.history import TrialHistory
from harness.optimize.posterior import exceeds, fit_temperature, optimism, tempering, trial_weights
from harness.optimize.samplers import Sampler
from harness.optimize.space import Space
from harness.ranking.parameters import Settings

_BROKEN = 1e3  # What a sampler is charged for breaking a guardrail: more than any score.
_TRIALS_FOR_TEMPERATURE = 32
_PATIENCE = 128  # Without a given budget, a stage stops after this many trials that bring no progress.
_IDLE_PROPOSALS = 500  # A space is exhausted after this many proposals in a row that were tried before.
_LEAST_AVERAGED = 0.05  # The share of a stage's trials that its average rests on, at the least.
CLEAR_PEAK = 3.0  # In standard errors. The best of some hundred trials comes near this by luck alone.


@dataclass(frozen=True)
class TrainingSample:
    """Trials of one space. `density` is the logarithm of how thickly the sampler drew them there."""

    space: Space
    numbers: list[int]
    offsets: np.ndarray
    density: np.ndarray
    temperature: float
    covariance: np.ndarray  # Where the sampler ended.


@dataclass(frozen=True)
class Fit:
    trial: int
    held_out: np.ndarray  # What each fold adds to the cross-validated score.
    sample: TrainingSample | None = None


def sweep(history: TrialHistory, stage: str, space: Space, shares: Sequence[float]) -> TrainingSample:
    """Try the points that lie these shares of the way from all lower bounds to all upper ones."""
    offsets = space.low + np.array(shares if space.size else [0])[:, None] * (space.high - space.low)
    rounded = [space.axes.config.rounded(settings.values) for settings in space.settings(offsets)]
    numbers = history.add(stage, rounded)
    offsets = offsets[[history.knows(settings) for settings in rounded]]
    temperature = fit_temperature(history.totals(numbers or [0]), history.shares)
    return TrainingSample(space, numbers, offsets, np.zeros(len(numbers)), temperature, space.covariance)


def explore(
    history: TrialHistory, stage: str, sampler: Sampler, trials: int, until: float, earlier: TrainingSample | None
) -> TrainingSample:
    """Run at most `trials` proposals, until the share `until` of the timeout. `earlier` sets the temperature."""
    space, end = sampler.space, len(history.trials) + trials
    numbers: list[int] = []
    batches = [np.empty((0, space.size))]
    temperature, idle, best, stale = earlier.temperature if earlier else 1.0, 0, -np.inf, 0
    while len(history.trials) < end and history.left and idle < _IDLE_PROPOSALS and history.time_used < until:
        before = len(history.trials)
        offsets = sampler.ask(min(sampler.batch, end - before, history.left))
        new = history.add(stage, _readable(history, space, offsets))
        if earlier is None and len(numbers) < _TRIALS_FOR_TEMPERATURE:
            temperature = fit_temperature(history.totals((numbers + new)[sampler.given_trials :]), history.shares)
        numbers += new
        batches.append(offsets)
        values = history.totals(new).sum(1) + temperature * space.log_prior(offsets)
        violations = history.violations(new)
        values -= _BROKEN * (violations + (violations > 0))
        sampler.learn(offsets, values, temperature)

        idle = 0 if len(history.trials) > before else idle + len(new)
        level = np.sort(values)[3 * len(values) // 4]
        best, stale = (level, 0) if level > best + temperature / 2 else (best, stale + len(new))
        if history.task.options.trials is None and stale >= _PATIENCE:
            break
    kept = slice(-sampler.averaged_trials, None)
    offsets = np.vstack(batches)[kept]
    return TrainingSample(space, numbers[kept], offsets, sampler.log_density(offsets), temperature, sampler.covariance)


def estimate(history: TrialHistory, stage: str, sample: TrainingSample) -> Fit:
    """The rounded posterior mean. It costs one trial, and without room for that the best trial serves."""
    space, peak = sample.space, best_trial(history, sample)
    kept = _most_feasible(history, sample)
    offsets, totals = sample.offsets[kept], history.totals(sample.numbers)[kept]
    evidence = totals.sum(1) / sample.temperature + space.log_prior(offsets) - sample.density[kept]
    factor = tempering(evidence, _LEAST_AVERAGED * len(totals))
    (mean,) = space.settings((trial_weights(factor * evidence) @ offsets)[None])
    for number in history.add(stage, [space.axes.config.rounded(mean.values)]):
        mean_totals, peak_totals = history.totals([number, peak.trial])
        violation, peak_violation = history.violations([number, peak.trial])
        # An average can fall between two hills, or outside the guardrails.
        if violation <= peak_violation and not exceeds(peak_totals, mean_totals, history.shares, CLEAR_PEAK):
            return Fit(number, mean_totals - optimism(totals, factor * evidence, sample.temperature / factor), sample)
    return peak


def best_trial(history: TrialHistory, sample: TrainingSample) -> Fit:
    numbers = np.array(sample.numbers)[_most_feasible(history, sample)].tolist()
    totals = history.totals(numbers)
    scores = totals.sum(1)
    rounded = sample.space.axes.config.rounded(history.trials[numbers[scores.argmax()]].settings.values)
    number = history.number(rounded)
    # Leaving a fold out rarely changes a hard choice, so its luck is measured on a slightly soft one.
    temperature = sample.temperature / 4
    return Fit(number, history.totals([number])[0] - optimism(totals, scores / temperature, temperature), sample)


def _most_feasible(history: TrialHistory, sample: TrainingSample) -> np.ndarray:
    violations = history.violations(sample.numbers)
    return violations == violations.min()


def _readable(history: TrialHistory, space: Space, offsets: np.ndarray) -> list[Settings]:
    """The settings at these offsets, rounded for export unless that would repeat an earlier trial."""
    exact = space.settings(offsets)
    rounded = [space.axes.config.rounded(settings.values) for settings in exact]
    if history.task.live and not space.in_similarity.all():  # A new similarity would cost a reopening of the index.
        shared = [parameter.name for parameter in space.axes.parameters if parameter.in_similarity]
        exact = [
            Settings(given.form, {**given.values, **{name: tidy.values[name] for name in shared}})
            for given, tidy in zip(exact, rounded, strict=True)
        ]
    return [given if history.knows(tidy) else tidy for given, tidy in zip(exact, rounded, strict=True)]
