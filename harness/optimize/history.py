"""Every trial of a search: evaluated once, counted against the budget, and kept as scores by fold."""

import time
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from harness.data.splits.split import make_folds
from harness.optimize.task import Task, Trial
from harness.ranking.parameters import Settings
from harness.ranking.steps import STEPS, step_of
from harness.stats.guardrails import group_masks, group_violation

_FOLDS = 100  # With fewer topics than this, each topic is a fold.
_RECALLED_SECONDS = 0.002  # A quicker live trial came from a checkpoint.
_TIMED_BATCHES = 4


class TrialHistory:
    """The trials so far, by number. Trial 0 is the baseline."""

    def __init__(self, task: Task, budget: int, advance: Callable[[float], None]) -> None:
        self.task, self.budget, self._advance = task, budget, advance
        self.configs = {config.name: config for config in task.configs}
        self.trials: list[Trial] = []
        self._violations: list[float] = []
        self._totals: list[np.ndarray] = []
        self._numbers: dict[tuple[object, ...], int] = {}
        self._started = time.monotonic()
        self.reserved = 0  # Trials that are kept for later.
        self._in_time = budget  # How many trials the timeout has room for.
        self._timed: list[tuple[float, int]] = []  # The seconds and the size of each live batch.

        ids = [query.id for query in task.queries]
        weights = np.array([query.weight for query in task.queries], float)
        self._weights = weights / weights.sum()
        folds = make_folds(ids, task.topics, None, folds=_FOLDS, seed=task.seed)
        self._order = np.argsort(folds, kind="stable")
        self._fold_starts = np.unique(folds[self._order], return_index=True)[1]
        self.shares = self._by_fold(np.ones((1, len(ids))))[0]  # Each fold's share of the weight.
        self._masks = group_masks(ids, task.groups) if task.guardrails.max_group_loss is not None else {}
        self.add("baseline", [task.baseline])

    @property
    def left(self) -> int:
        return max(min(self.budget, self._in_time) - self.reserved - len(self.trials), 0)

    @property
    def is_cut_short(self) -> bool:
        """Whether the timeout has room for fewer trials than the budget."""
        return self._in_time < self.budget

    @property
    def time_used(self) -> float:
        """The share of the timeout that has passed."""
        timeout = self.task.options.timeout
        return (time.monotonic() - self._started) / timeout if timeout else 0.0

    def cost(self, settings: Settings) -> int:
        """The position among the steps of the one that deploys these settings."""
        if settings == self.task.baseline:
            return 0
        return STEPS.index(step_of(self.configs[settings.form], settings.values, self.task.scored_fields))

    def knows(self, settings: Settings) -> bool:
        return _key(settings) in self._numbers

    def number(self, settings: Settings) -> int:
        return self._numbers[_key(settings)]

    def add(self, stage: str, batch: Sequence[Settings]) -> list[int]:
        """Evaluate those that are new. Returns trial numbers, without any that the budget had no room for."""
        keys = [_key(settings) for settings in batch]
        new = {key: settings for key, settings in zip(keys, batch, strict=True) if key not in self._numbers}
        started, before = time.monotonic(), len(self.trials)
        for _, same_config in groupby(list(new.values())[: self.left], lambda settings: settings.form):
            self._evaluate(stage, list(same_config))
        if self.task.live and self.task.options.timeout and len(self.trials) > before:
            self._fit_to_timeout(time.monotonic() - started, len(self.trials) - before, self.task.options.timeout)
        return [self._numbers[key] for key in keys if key in self._numbers]

    def totals(self, numbers: Sequence[int]) -> np.ndarray:
        """[trial, fold]: what each fold adds to the trial's mean score."""
        return np.array([self._totals[number] for number in numbers])

    def violations(self, numbers: Sequence[int]) -> np.ndarray:
        """How far each trial is from keeping the guardrails. 0 keeps them."""
        return np.array([self._violations[number] for number in numbers])

    def _fit_to_timeout(self, seconds: float, trials: int, timeout: float) -> None:
        """A live batch can outlast the timeout, so the time that is left is counted in trials."""
        if seconds > _RECALLED_SECONDS * trials:
            self._timed.append((seconds, trials))
        if self._timed:
            spent, counts = zip(*self._timed[-_TIMED_BATCHES:], strict=True)
            room = max(1 - self.time_used, 0) * timeout * sum(counts) / sum(spent)
            self._in_time = len(self.trials) + int(room)

    def _evaluate(self, stage: str, batch: list[Settings]) -> None:
        scores, missed_pins = self.task.evaluate(batch)
        if not self.trials:
            self._baseline = np.array(scores[0])
        violations = missed_pins + group_violation(
            scores, self._baseline, self._weights, self._masks, self.task.guardrails
        )
        totals = self._by_fold(scores)
        for settings, score, violation in zip(batch, totals.sum(1).tolist(), violations.tolist(), strict=True):
            self._numbers[_key(settings)] = len(self.trials)
            self.trials.append(Trial(stage, settings, score, violation == 0))
            self._violations.append(violation)
        self._totals.extend(totals)
        self._advance(len(batch))

    def _by_fold(self, scores: np.ndarray) -> np.ndarray:
        return np.add.reduceat((scores * self._weights)[:, self._order], self._fold_starts, axis=1)


def _key(settings: Settings) -> tuple[object, ...]:
    return settings.form, *map(settings.values.get, sorted(settings.values))
