"""Giving back today's value to each setting of a winner that makes no difference."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from harness.optimize.fitting import Fit
from harness.optimize.history import TrialHistory
from harness.optimize.plan import TODAY_STAGE
from harness.ranking.parameters import Settings

# A change makes no difference if it loses less than the first, and wins and losses together move less than the second.
_IDLE_LOSS, _IDLE_MOVEMENT = 0.0005, 0.003


def without_idle_changes(history: TrialHistory, winner: Fit) -> Fit:
    """The winner with as many of today's values as leave its training scores alone and its step no dearer."""
    if not winner.trial:
        return winner
    settings = history.trials[winner.trial].settings
    changed = [
        parameter
        for name, parameter in history.configs[settings.form].parameters.items()
        if settings.values[name] != parameter.clip(parameter.current)
    ]
    # Fields that share a similarity can only go back together, so whole kinds come before single values.
    similarity = [parameter for parameter in changed if parameter.in_similarity]
    groups = [[parameter.name for parameter in similarity]]
    if not history.task.live:  # There each other similarity would take an index of its own.
        groups += [[parameter.name for parameter in similarity if parameter.kind == kind] for kind in ("k1", "b")]
        groups += [[parameter.name] for parameter in similarity]
    groups += [[parameter.name] for parameter in changed if not parameter.in_similarity]

    def is_idle(fit: Fit) -> bool:
        before, after = history.totals([winner.trial, fit.trial])
        violation, new_violation = history.violations([winner.trial, fit.trial])
        is_alike = (before - after).sum() < _IDLE_LOSS and np.abs(before - after).sum() < _IDLE_MOVEMENT
        return bool(is_alike and new_violation <= violation)

    def cost(fit: Fit) -> int:
        return history.cost(history.trials[fit.trial].settings)

    simplest = winner
    for group, alone in zip(groups, reverted(history, winner, groups), strict=False):
        for fit in reverted(history, simplest, [group]) if is_idle(alone) else ():
            if fit.trial != simplest.trial and is_idle(fit) and cost(fit) <= cost(simplest):
                simplest = fit
    return simplest


def reverted(history: TrialHistory, fit: Fit, groups: Sequence[Sequence[str]]) -> list[Fit]:
    """`fit` with each group of parameters in turn at today's values, for as many as the budget allows."""
    settings = history.trials[fit.trial].settings
    today = history.configs[settings.form].rounded(history.configs[settings.form].current.values).values
    batch = [Settings(settings.form, {**settings.values, **{name: today[name] for name in group}}) for group in groups]
    history.add(TODAY_STAGE, batch)
    luck = history.totals([fit.trial])[0] - fit.held_out  # Each keeps the luck of the choice that it came from.
    numbers = map(history.number, takewhile(history.knows, batch))
    return [Fit(number, history.totals([number])[0] - luck) for number in numbers]
