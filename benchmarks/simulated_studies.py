"""Whole studies on a collection that is captured once: the product's split, search, cross-fit and test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from selection import MEASURE, Bench

from harness.data.splits.split import make_split
from harness.data.splits.topics import find_topics
from harness.data.types import Query
from harness.evaluators.evaluator import Grader
from harness.evaluators.replay import ReplayEvaluator
from harness.optimize.staged_search import search
from harness.optimize.task import Evaluation, SearchOutcome, Task
from harness.ranking.config import RankingConfig
from harness.ranking.parameters import Settings
from harness.ranking.steps import STEPS
from harness.runs.run import Labelled
from harness.stats.metrics import NO_HIT, Metric
from harness.stats.recommendation import HeldOut, Recommendation, recommend
from harness.study.schema import SearchOptions
from harness.tuning.cross_fitting import training_folds

Scorer = Callable[[Sequence[Settings]], np.ndarray]
_SPELLINGS = (str, str.upper, str.title, "{}?".format, lambda text: " ".join(reversed(text.split())))
_DRAWS = np.random.default_rng(0).random(2**22, np.float32)


@dataclass(frozen=True)
class Simulation:
    """Some of a collection's queries, with their labels and the settings that run today."""

    bench: Bench
    positions: np.ndarray  # In the collection.
    queries: list[Query]
    topics: dict[str, str]
    scorer: Callable[[ReplayEvaluator, np.ndarray], Scorer]  # For some positions.
    baseline: Settings
    configs: Sequence[RankingConfig]

    def search(self, among: np.ndarray, seed: int, trials: int | None) -> SearchOutcome:
        score = self.scorer(self.bench.quick, self.positions[among])
        queries = [self.queries[at] for at in np.flatnonzero(among)]

        def evaluate(batch: Sequence[Settings]) -> Evaluation:
            return Evaluation(score(batch), np.zeros(len(batch)))

        options = SearchOptions(trials=trials)
        return search(Task(self.baseline, self.configs, evaluate, queries, self.topics, {}, options, seed=seed))

    def run(self, seed: int, trials: int | None) -> tuple[Recommendation, Recommendation, Settings]:
        """The verdict, that of a single test on validation, and the winner that the first speaks of."""
        ids = [query.id for query in self.queries]
        train = np.isin(ids, make_split(self.queries, self.topics, seed=seed).train)
        rows = [Labelled(self.queries[at], "train", self.topics[ids[at]], [], {}) for at in np.flatnonzero(train)]
        folds = np.full(len(ids), -1)
        folds[train] = training_folds(rows, int((~train).sum()), seed)
        winners = {fold: self.search(folds != fold, seed, trials).by_step for fold in np.unique(folds)}
        scores = {step: np.zeros(len(ids)) for step in STEPS}
        for fold, by_step in winners.items():
            score = self.scorer(self.bench.replay, self.positions[folds == fold])
            for step, winner in by_step.items():
                scores[step][folds == fold] = score([winner])[0]

        found = [self.baseline, *winners[-1].values()]
        offered = [step for at, step in enumerate(STEPS, 1) if found[at] not in found[:at]]
        baseline = self.scorer(self.bench.replay, self.positions)([self.baseline])[0]
        topics = np.unique([self.topics[id_] for id_ in ids], return_inverse=True)[1]
        verdict = recommend(HeldOut(baseline, scores, topics, validation=~train), offered, metric=str(MEASURE))
        single = HeldOut(baseline[~train], {step: row[~train] for step, row in scores.items()}, topics[~train])
        return verdict, recommend(single, offered, metric=str(MEASURE)), winners[-1][verdict.step]


def subsample(bench: Bench, size: int, random: np.random.Generator) -> Simulation:
    def scorer(replay: ReplayEvaluator, positions: np.ndarray) -> Scorer:
        grader = Grader(MEASURE, [bench.grades[at] for at in positions], positions.tolist())

        def score(batch: Sequence[Settings]) -> np.ndarray:
            ranked = replay.rank(batch, positions)
            return grader(ranked.pairs, ranked.rows)

        return score

    positions, configs = np.sort(random.permutation(len(bench.queries))[:size]), bench.configs
    queries = [bench.queries[at] for at in positions]
    return Simulation(bench, positions, queries, bench.topics, scorer, configs.baseline.current, configs.searched)


def with_random_labels(study: Simulation, random: np.random.Generator) -> Simulation:
    """Every document is relevant with the same chance, so that all settings are equally good."""
    bench, chance = study.bench, random.choice([0.1, 0.3, 0.5])
    starts = random.integers(len(_DRAWS) // 2, size=len(bench.queries))

    def scorer(replay: ReplayEvaluator, positions: np.ndarray) -> Scorer:
        metric = Metric(MEASURE, [dict.fromkeys(map(str, range(MEASURE.depth)), 1.0)] * len(positions))

        def score(batch: Sequence[Settings]) -> np.ndarray:
            ranked = replay.rank(batch, positions)
            is_relevant = _DRAWS[starts[positions, None] + ranked.pairs.documents[ranked.rows]] < chance
            return metric(np.where(ranked.rows < 0, np.float32(NO_HIT), is_relevant))

        return score

    return replace(study, scorer=scorer)


def with_duplicates(study: Simulation, random: np.random.Generator) -> Simulation:
    """As many queries, made of fewer that come up to five times in other spellings, with the same hits and labels."""
    copies = [
        (position, Query(f"{query.id}-{number}", spell(query.text)))
        for position, query in (
            (study.positions[at], study.queries[at]) for at in random.permutation(len(study.queries))
        )
        for number, spell in enumerate(_SPELLINGS[: random.integers(1, len(_SPELLINGS) + 1)])
    ][: len(study.queries)]
    queries = [query for _, query in copies]
    return replace(study, positions=np.array([at for at, _ in copies]), queries=queries, topics=find_topics(queries))


def best_configs(bench: Bench, seed: int) -> tuple[Settings, list[RankingConfig]]:
    """The best of 3,000 trials on the whole collection, and the configurations of an index that already runs it."""
    whole = subsample(bench, len(bench.queries), np.random.default_rng(seed))
    trials = whole.search(np.ones(len(bench.queries), bool), seed, 3000).trials
    best = max(trials, key=lambda trial: trial.score).settings
    return best, [
        replace(
            config,
            parameters={name: replace(known, current=best.values[name]) for name, known in config.parameters.items()},
            definition=config.definition.changed(config.change(best.values)),
        )
        for config in bench.configs.searched
    ]
