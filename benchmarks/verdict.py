"""How often the verdict is right, and what leaks through a split.

python benchmarks/verdict.py --data DIR --url URL [--tables adoptions nulls twins few-topics] [--studies N]
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from selection import FIRST_SEED, MAIN, MEASURE, Bench, Row, capture, ours
from shared_data import cluster_parser, markdown_table, study_keys
from simulated_studies import best_configs, subsample, with_duplicates, with_random_labels

from harness.data.dataset import load_dataset
from harness.data.splits.similarity import word_vectors
from harness.data.splits.split import make_split
from harness.data.splits.text import pieces
from harness.data.splits.topics import find_topics
from harness.stats.decision import decide
from harness.stats.paired import paired_difference
from harness.study.loading import load_study

TWIN_COSINE = 0.8
TOPIC_COUNTS = (10, 20, 40, 100)
WINNERS = 10
DRAWS = 200  # For each winner and count.
FRESH_SEED = 100_000  # The test was calibrated on lower seeds.
SUBSAMPLES = (
    *(("scifact", 300), ("cranfield", 225), ("scifact", 150), ("cranfield", 150)),
    *((name, size) for name in ("scifact-train", "msrd", "stackfaq") for size in (150, 300)),
)
ADOPTION_STUDIES = 30
NULL_COLLECTIONS = ("cranfield", "msrd", "icecat-haystack", "stackfaq")
NULL_TRIALS = 200
NULLS = ("Random labels", "The baseline is the best", "Duplicated queries, random labels")


def twins(name: str, data: Path) -> Row:
    study = load_study(study_keys(name, data))
    dataset = load_dataset(study.judgments, study.queries)
    queries = [replace(query, topic=None) for query in dataset.queries]
    ids = [query.id for query in queries]
    found = word_vectors([pieces(query.text) for query in queries])
    vectors = csr_array((found.weights, (found.owners, found.words)))
    relevant = [frozenset(key for key, grade in dataset.grades[id_].items() if grade > 0) for id_ in ids]

    text: Row = {}
    label: Row = {}
    for unit, topics in (("query", {id_: id_ for id_ in ids}), ("topic", find_topics(queries))):
        trained = np.isin(ids, make_split(queries, topics, seed=0).train)
        train, validation = np.flatnonzero(trained), np.flatnonzero(~trained)
        nearest = (vectors[validation] @ vectors[train].T).max(axis=1).toarray()
        seen = {relevant[position] for position in train}
        text[f"Text twin, by {unit}"] = f"{np.mean(nearest >= TWIN_COSINE):.0%}"
        label[f"Label twin, by {unit}"] = f"{np.mean([relevant[position] in seen for position in validation]):.0%}"
    return {"Collection": name} | text | label


def false_adoptions(bench: Bench) -> Row:
    """Real winners' scores, with the queries that won drawn so much less often that the true gain is 0."""
    random = np.random.default_rng(FIRST_SEED)
    adopted = dict.fromkeys(TOPIC_COUNTS, 0)
    for seed in range(FIRST_SEED, FIRST_SEED + WINNERS):
        (tuned,) = bench.scores([ours(bench, random.random(len(bench.queries)) < 0.7, seed)])
        moves = tuned - bench.baseline
        chances = np.ones(len(moves))
        if (moves > 0).any():
            chances[moves > 0] = -moves[moves < 0].sum() / moves[moves > 0].sum()
        for count in TOPIC_COUNTS:
            for drawn in random.choice(len(moves), (DRAWS, count), p=chances / chances.sum()):
                difference = paired_difference(bench.baseline[drawn], tuned[drawn], topics=np.arange(count))
                adopted[count] += decide(difference, metric=str(MEASURE), changed=True).verdict == "adopt"
    shares: Row = {f"{count} topics": f"{times / (WINNERS * DRAWS):.1%}" for count, times in adopted.items()}
    return {"Collection": bench.name} | shares


def adoptions(bench: Bench, size: int) -> Row:
    """Studies at the default budget. An interval is checked against the gain on the queries outside its study."""
    counts: Counter[str] = Counter()
    for seed in range(FRESH_SEED, FRESH_SEED + ADOPTION_STUDIES):
        study = subsample(bench, size, np.random.default_rng(seed))
        verdict, single, winner = study.run(seed, None)
        adopts, stated = verdict.decision.verdict == "adopt", verdict.gains[verdict.step]
        counts.update(single=single.decision.verdict == "adopt", all=adopts, dearer=adopts and verdict.step != "query")
        if size < len(bench.queries):
            remaining = np.delete(bench.scores([winner])[0] - bench.baseline, study.positions).mean()
            counts.update(covers=bool(stated.low <= remaining <= stated.high))
    return {
        "Collection": bench.name,
        "Queries": f"{size} of {len(bench.queries):,}",
        "Validation alone adopts": int(counts["single"]),
        "Cross-fit adopts": int(counts["all"]),
        "With a dearer step": int(counts["dearer"]),
        "Interval covers": int(counts["covers"]) if size < len(bench.queries) else "",
    }


def print_adoptions(bench_of: Callable[[str], Bench]) -> None:
    print(f"Of {ADOPTION_STUDIES} studies:")
    for number, (name, size) in enumerate(SUBSAMPLES):
        lines = markdown_table([adoptions(bench_of(name), size)]).splitlines()
        print(*lines[2 * bool(number) :], sep="\n", flush=True)


def print_nulls(bench_of: Callable[[str], Bench], studies: int) -> None:
    """Studies of 50 to 500 queries in which no setting beats the baseline. The counts so far are printed as it goes."""
    best_of = cache(lambda name: best_configs(bench_of(name), FRESH_SEED))
    counts: dict[str, Counter[str]] = {null: Counter() for null in NULLS}
    for number in range(studies):
        name = NULL_COLLECTIONS[number % len(NULL_COLLECTIONS)]
        for at, null in enumerate(NULLS):
            seed = FRESH_SEED + len(NULLS) * number + at
            random = np.random.default_rng(seed)
            study = subsample(bench_of(name), round(50 * 10 ** random.random()), random)
            if null == NULLS[1]:
                study = replace(study, baseline=best_of(name)[0], configs=best_of(name)[1])
            else:
                study = with_random_labels(with_duplicates(study, random) if null == NULLS[2] else study, random)
            outlook = study.run(seed, NULL_TRIALS)[0].decision.outlook
            counts[null].update([outlook, f"{outlook} {name}"])
        if (done := number + 1) % 100 == 0 or done == studies:
            rows: list[Row] = [
                {
                    "Null": null,
                    "Studies": done,
                    "`adopt`": f"{found['proven']} ({found['proven'] / done:.1%})",
                    "Most in one collection": max(found[f"proven {name}"] for name in NULL_COLLECTIONS),
                    "Called likely": f"{found['likely'] / done:.1%}",
                }
                for null, found in counts.items()
            ]
            print(markdown_table(rows), end="\n\n", flush=True)


def main() -> None:
    tables = ["adoptions", "nulls", "twins", "few-topics"]
    parser = cluster_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--studies", type=int, default=1000, help="under each null")
    arguments = parser.parse_args()
    bench_of = cache(partial(capture, data=arguments.data, url=arguments.url))
    pooled_of = cache(partial(capture, data=arguments.data, url=arguments.url, pooled=True))
    if "adoptions" in arguments.tables:
        print_adoptions(pooled_of)
    if "nulls" in arguments.tables:  # The pools stand for the collection here, which leaves each null true.
        print_nulls(cache(lambda name: replace(pooled_of(name), replay=pooled_of(name).quick)), arguments.studies)
    if "twins" in arguments.tables:
        print(markdown_table([twins(name, arguments.data) for name in ("msrd", "scifact", "stackfaq")]), end="\n\n")
    if "few-topics" in arguments.tables:
        print(markdown_table([false_adoptions(bench_of(name)) for name in MAIN]))


if __name__ == "__main__":
    main()
