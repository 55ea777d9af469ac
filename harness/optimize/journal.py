"""A search as an Optuna study in a journal file, for Optuna's API, command line and dashboard."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import BaseJournalBackend, JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from harness.optimize.plan import PER_FIELD_STAGES
from harness.optimize.space import shared_name
from harness.optimize.task import Trial
from harness.ranking.config import RankingConfig
from harness.ranking.parameters import Parameter, Settings

_CONFIG = "ranking form"  # The space keeps it apart from any name that a query can mark.
_WINNER_NOTE = "The winner is an average of good trials. Optuna's best trial is partly luck, and is seldom the winner."


def write_journal(
    path: Path, name: str, configs: Mapping[str, RankingConfig], trials: Sequence[Trial], winner: Settings, metric: str
) -> None:
    """Write every trial under its number in the run, and name the winner in the study's user attributes."""
    tried = [trial.settings for trial in trials]
    space = TrialParams([configs[key] for key in dict.fromkeys(settings.form for settings in tried)], tried)
    guarded, logs = not all(trial.feasible for trial in trials), _Logs()
    with quiet_optuna():
        study = optuna.create_study(study_name=name, direction="maximize", storage=JournalStorage(logs))
        study.set_metric_names([f"training {metric}"])
        for number, trial in enumerate(trials):
            about = {"winner": trial.settings == winner, "stage": trial.stage, "feasible": trial.feasible}
            frozen = space.trial(trial.settings, trial.score, about, per_field=trial.stage in PER_FIELD_STAGES)
            if guarded:
                frozen.set_constraint("guardrails", float(not trial.feasible))
            study.add_trial(frozen)
            if about["winner"]:
                found = {"trial": number, "score": trial.score, **trial.settings.as_json(), "note": _WINNER_NOTE}
                for key, value in found.items():
                    study.set_user_attr(f"winner_{key}", value)
    JournalFileBackend(str(path), JournalFileOpenLock(str(path))).append_logs(logs.entries)


class _Logs(BaseJournalBackend):
    """Holds the journal until it is whole, as Optuna's file backend takes a lock and syncs the disk for each trial."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.entries[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.entries += logs


class TrialParams:
    """Settings as Optuna's parameters, with one distribution for each name across all the configurations.

    The search moves the k1 of all fields together, and Optuna judges one parameter at a time, so it would credit every
    field with the effect of one. So `k1` and `b` are the means over the fields, and `k1.title / k1` and `b.title - b`
    say how a field differs.
    """

    def __init__(self, configs: Collection[RankingConfig], tried: Sequence[Settings] = ()) -> None:
        """The distributions hold the ranges, today's values and all that was `tried`."""
        self._groups = {config.name: _groups(config) for config in configs}
        ends = [
            Settings(config.name, {name: end(p.low, p.high, p.current) for name, p in config.parameters.items()})
            for config, end in product(configs, (min, max))
        ]
        seen, kinds = defaultdict(set), {}
        for settings in (*ends, *tried):
            for name, value, kind in self._params(settings, per_field=True):
                seen[name].add(value)
                kinds[name] = kind
        self.distributions = {name: _distribution(kinds[name], seen[name]) for name in seen}
        self.distributions[_CONFIG] = CategoricalDistribution(list(self._groups) or [""])

    def trial(self, settings: Settings, value: float | None, about: Mapping, per_field: bool = False) -> FrozenTrial:
        """A trial, running if it has no value. Optuna sees how fields differ only where `per_field` searched that."""
        params: dict[str, Any] = {name: value for name, value, _ in self._params(settings, per_field)}
        params |= {_CONFIG: settings.form} if len(self._groups) > 1 else {}
        return optuna.trial.create_trial(
            state=TrialState.RUNNING if value is None else TrialState.COMPLETE,
            value=value,
            params=params,
            distributions={name: self.distributions[name] for name in params},
            user_attrs={**about, **settings.as_json()},
        )

    def _params(self, settings: Settings, per_field: bool) -> Iterator[tuple[str, float, str]]:
        for group in self._groups[settings.form]:
            shared, values = (
                shared_name(group),
                [settings.values.get(parameter.name, parameter.current) for parameter in group],
            )
            mean = round(sum(values) / len(values), 9) if values[1:] else values[0]
            yield shared, mean, group[0].kind
            for parameter, value in zip(group, values, strict=True) if per_field and values[1:] else ():
                sign, difference = ("-", value - mean) if parameter.kind == "b" else ("/", value / mean if mean else 1)
                yield f"{parameter.name} {sign} {shared}", round(difference, 6), parameter.kind


def _groups(config: RankingConfig) -> list[list[Parameter]]:
    """The parameters that move together, and each of the others alone."""
    groups = defaultdict(list)
    for name, parameter in config.parameters.items():
        together = parameter.in_similarity and not parameter.fixed
        groups[(parameter.kind, bool(parameter.copies)) if together else name].append(parameter)
    return list(groups.values())


def _distribution(kind: str, values: Collection[float]) -> BaseDistribution:
    low, high = min(values), max(values)
    if kind == "integer" and all(value == int(value) for value in values):
        return IntDistribution(int(low), int(high))
    return FloatDistribution(low, high, log=kind in ("k1", "boost", "number") and low > 0)


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Keep Optuna's log lines, and its notice that metric names are experimental, off the terminal."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(level, optuna.logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(level)
