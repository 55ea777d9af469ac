"""The rows of trials.jsonl."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.optimize.task import Trial
from harness.ranking.parameters import Settings


def trial_rows(trials: Sequence[Trial]) -> Iterator[dict[str, Any]]:
    for number, trial in enumerate(trials):
        about = {"number": number, "stage": trial.stage, "score": trial.score, "feasible": trial.feasible}
        yield about | trial.settings.as_json()


def trial_from_row(row: Mapping[str, Any]) -> Trial:
    return Trial(row["stage"], Settings(row["form"], row["values"]), row["score"], row["feasible"])
