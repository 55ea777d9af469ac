"""How well the search's winners hold on unseen queries. Prints tables of docs/measurements.md.

python benchmarks/selection.py --data DIR --url URL [--cache DIR] [--tables recipe methods budgets]
"""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import optuna
from shared_data import cluster_parser, markdown_table, sample, study_keys

from harness.cluster.client import connect
from harness.cluster.indices import includes_k1_factor
from harness.cluster.provider import CorpusProvider
from harness.cluster.scratch import Scratch
from harness.cluster.searching import Hit, Target
from harness.data.corpus import read_corpus
from harness.data.dataset import load_dataset
from harness.data.splits.split import make_folds
from harness.data.splits.topics import find_topics
from harness.data.types import Query
from harness.evaluators.evaluator import Grader
from harness.evaluators.live import LiveEvaluator
from harness.evaluators.replay import ReplayEvaluator
from harness.optimize.space import Axes
from harness.optimize.staged_search import search
from harness.optimize.task import Evaluation, Task
from harness.ranking.parameters import Settings
from harness.stats.measures import Measure
from harness.study.configs import Engine, RankingConfigs, build_configs
from harness.study.corpus_index import corpus_definition
from harness.study.loading import load_study
from harness.study.schema import Method, SearchOptions

MAIN = ("scifact", "cranfield", "msrd", "icecat-haystack", "stackfaq")
UNSEEN = ("scifact-train", "cmrc2018")  # They had no part in the design of the search.
MEASURE = Measure.parse("nDCG@10")
SAMPLES = {"msrd": 1000, "cmrc2018": 600}
FOLDS = 5
FIRST_SEED = 2000  # The search was designed on lower seeds.

Row = dict[str, object]


@dataclass(frozen=True)
class Bench:
    """A captured collection, on which replay is exact under any settings."""

    name: str
    configs: RankingConfigs
    queries: list[Query]
    replay: ReplayEvaluator
    grader: Grader
    grades: Sequence[Mapping[str, float]] = ()  # Of each query.
    quick: ReplayEvaluator | None = None  # It may rank only the documents that some setting brings near the top.

    @cached_property
    def topics(self) -> dict[str, str]:
        return find_topics(self.queries)

    @cached_property
    def baseline(self) -> np.ndarray:
        return self.scores([self.configs.baseline.current])[0]

    def scores(self, batch: Sequence[Settings]) -> np.ndarray:
        ranked = self.replay.rank(batch)
        return self.grader(ranked.pairs, ranked.rows)


Tuner = Callable[[Bench, np.ndarray, int], Settings]


def capture(name: str, *, data: Path, url: str, pooled: bool = False, **keys: Any) -> Bench:
    study = load_study(study_keys(name, data, **keys))
    dataset = load_dataset(study.judgments, study.queries)
    queries = sample(dataset.queries, SAMPLES.get(name, len(dataset.queries)), FIRST_SEED)
    client, definition = connect(url), corpus_definition(study)
    engine = Engine(client.info.distribution, client.info.release, includes_k1_factor(client.info), None)
    configs = build_configs(study, definition, engine, queries)
    with Scratch(client) as scratch:
        provider = CorpusProvider(scratch, Target(client, ""), definition, lambda: read_corpus(study.corpus), name)
        replay = ReplayEvaluator(LiveEvaluator(provider, configs.by_name, queries, 10))
        replay.capture(provider.target())
        quick = _pooled(replay) if pooled else replay
    if not replay.whole:
        raise SystemExit(f"{name} is too large to capture whole, so its held-out scores would not be exact.")
    grades = [dataset.grades[query.id] for query in queries]
    return Bench(name, configs, queries, replay, Grader(MEASURE, grades), grades, quick)


def _pooled(whole: ReplayEvaluator) -> ReplayEvaluator:
    """Each query's pool is its top hits under 128 settings of each query type, drawn from the whole ranges."""
    random, pools = np.random.default_rng(0), [set() for _ in whole.live.queries]
    for config in whole.live.configs.values():
        axes = Axes(config)
        ranked = whole.rank([config.current, *axes.settings(random.uniform(axes.low, axes.high, (127, len(axes.low))))])
        for query, pool in enumerate(pools):
            rows = np.unique(ranked.rows[:, query])
            pool.update(ranked.pairs.keys[document] for document in ranked.pairs.documents[rows[rows >= 0]])
    pooled = ReplayEvaluator(whole.live)
    pooled.capture(whole.live.provider.target(), pools=[[Hit(key, key, 0.0) for key in pool] for pool in pools])
    return pooled


def ours(bench: Bench, train: np.ndarray, seed: int, live: bool = False, **options: Any) -> Settings:
    task = Task(
        baseline=bench.configs.baseline.current,
        configs=bench.configs.searched,
        evaluate=lambda batch: Evaluation(bench.scores(batch)[:, train], np.zeros(len(batch))),
        queries=[query for query, trained in zip(bench.queries, train, strict=True) if trained],
        topics=bench.topics,
        groups={},
        options=SearchOptions(**options),
        seed=seed,
        live=live,
    )
    return search(task).winner


def recipe(bench: Bench, train: np.ndarray, seed: int) -> Settings:
    """100 TPE trials over the same query types, parameters and ranges. The best training score wins."""
    configs = {config.name: config for config in bench.configs.searched}
    tried = []

    def objective(trial: optuna.Trial) -> float:
        config = configs[trial.suggest_categorical("config", list(configs))]
        values = {name: trial.suggest_float(name, p.low, p.high, log=p.log) for name, p in config.parameters.items()}
        tried.append(Settings(config.name, values))
        return float(bench.scores(tried[-1:])[0, train].mean())

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=100)
    return tried[study.best_trial.number]


def held_out_gains(bench: Bench, tuner: Tuner, repeats: int) -> np.ndarray:
    """For each repeat, the mean gain over the baseline when every query is scored by a winner that never saw it."""
    gains = np.zeros(repeats)
    for repeat in range(repeats):
        seed = FIRST_SEED + repeat
        folds = make_folds([query.id for query in bench.queries], bench.topics, None, folds=FOLDS, seed=seed)
        for fold in range(FOLDS):
            winner = tuner(bench, folds != fold, seed * FOLDS + fold)
            gains[repeat] += (bench.scores([winner])[0] - bench.baseline)[folds == fold].sum() / len(folds)
    return gains


def recipe_gains(bench: Bench, repeats: int, folder: Path | None) -> np.ndarray:
    path = folder / f"recipe-{bench.name}-{FIRST_SEED}-{repeats}.txt" if folder else None
    if path and path.exists():
        return np.loadtxt(path)
    gains = held_out_gains(bench, recipe, repeats)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, gains)
    return gains


def repeats_for(bench: Bench) -> int:
    return 40 if len(bench.queries) < 500 else 4


def print_against_recipe(benches: Sequence[Bench], folder: Path | None) -> None:
    rows: list[Row] = []
    ratios = []
    for bench in benches:
        usual, our = recipe_gains(bench, repeats_for(bench), folder), held_out_gains(bench, ours, repeats_for(bench))
        ratio = our.mean() / usual.mean() if usual.mean() > 0 else np.inf if our.mean() > 0 else 0.0
        ratios += [ratio] if bench.name in MAIN else []
        rows.append(
            {
                "Collection": bench.name,
                "Queries": f"{len(bench.queries):,}",
                "Baseline": f"{bench.baseline.mean():.4f}",
                "Recipe's gain": f"{usual.mean():+.4f} ± {usual.std(ddof=1):.4f}",
                "Our gain": f"{our.mean():+.4f} ± {our.std(ddof=1):.4f}",
                "Ratio": f"{ratio:.2f}" if usual.mean() > 0 else "recipe gains nothing",
            }
        )
    print(markdown_table(rows), f"\nMedian ratio on {', '.join(MAIN)}: {statistics.median(ratios):.2f}\n", sep="\n")


def print_options(benches: Sequence[Bench], heading: str, choices: Mapping[str, Mapping[str, Any]]) -> None:
    rows: list[Row] = []
    for label, options in choices.items():
        tuner = partial(ours, **options)
        gains = {
            bench.name: held_out_gains(bench, tuner, 3 if len(bench.queries) < 500 else 1).mean() for bench in benches
        }
        gains["Mean"] = statistics.fmean(gains.values())
        rows.append({heading: label} | {name: f"{gain:+.4f}" for name, gain in gains.items()})
    print(markdown_table(rows), end="\n\n")


def main() -> None:
    tables = ["recipe", "methods", "budgets"]
    parser = cluster_parser(__doc__)
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keeps the recipe's results, which are slow")
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    bench_of = cache(partial(capture, data=arguments.data, url=arguments.url))

    if "recipe" in arguments.tables:
        print_against_recipe([bench_of(name) for name in (*MAIN, *UNSEEN)], arguments.cache)
    if "methods" in arguments.tables:
        methods = {f"{method}, 300 trials": {"method": method, "trials": 300} for method in get_args(Method)}
        methods |= {
            f"{method}, default budget": {"method": method} for method in ("pmc", "cmaes", "grid", "coordinate")
        }
        print_options([bench_of(name) for name in MAIN], "Method", methods)
    if "budgets" in arguments.tables:
        budgets = {f"{trials:,}": {"trials": trials} for trials in (5, 20, 50, 300, 5000)}
        print_options(
            [bench_of(name) for name in MAIN], "Trials", budgets | {"default": {}, "default, live": {"live": True}}
        )


if __name__ == "__main__":
    main()
