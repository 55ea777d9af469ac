"""What a search is given, which is training queries only, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from harness.data.types import Query
from harness.ranking.config import RankingConfig
from harness.ranking.parameters import Settings
from harness.ranking.steps import STEPS, Step
from harness.stats.rules import Guardrails
from harness.study.schema import SearchOptions


class Evaluation(NamedTuple):
    scores: np.ndarray  # [trial, query]
    missed_pins: (
        np.ndarray
    )  # [trial]: how many pinned documents fell out of their top k, and queries too many are empty.


@dataclass(frozen=True)
class Task:
    baseline: Settings
    configs: Sequence[RankingConfig]  # Those to search, simplest first. The baseline's need not be among them.
    evaluate: Callable[[Sequence[Settings]], Evaluation]  # Takes settings that share a configuration.
    queries: Sequence[Query]
    topics: Mapping[str, str]
    groups: Mapping[str, Sequence[str]]
    options: SearchOptions = field(default_factory=SearchOptions)
    guardrails: Guardrails = field(default_factory=Guardrails)
    seed: int = 0
    live: bool = False  # Each trial is then costly, and each new similarity more so.
    warm_start: Settings | None = None
    scored_fields: Sequence[str] = ()  # Those that share a similarity decide whether it can change in place.


@dataclass(frozen=True)
class Trial:
    stage: str
    settings: Settings
    score: float  # The weighted mean over the training queries.
    feasible: bool = True  # Whether it keeps the guardrails.


@dataclass(frozen=True)
class SearchOutcome:
    winner: Settings  # Rounded. The baseline, if nothing beat it reliably.
    trials: list[Trial]  # The baseline first.
    stages: list[dict[str, Any]]  # For the audit trail: each stage's name, trials, cross-validated score and status.
    notes: list[str]
    cheaper: dict[Step, Settings] = field(default_factory=dict)  # The best of each step below the winner's own.

    @property
    def by_step(self) -> dict[Step, Settings]:
        """For every step, the best settings that need no more than it."""
        return {step: self.cheaper.get(step, self.winner) for step in STEPS}
