"""How much of the gain that public labels give is recovered with a model's. Prints tables of docs/measurements.md.

python benchmarks/judging.py --data DIR --url URL [--home DIR] [--tables gain time]
"""

import argparse
import os
import random
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import yaml
from selection import MAIN, Bench, Row, capture
from shared_data import COLLECTIONS, cluster_parser, markdown_table, sample, study_keys
from timing import start_afresh, time_command

from harness import judge, tune
from harness.data.types import Query
from harness.ranking.parameters import Settings

JUDGED_QUERIES = 100
DRAWN_FROM = 200  # The repeats draw from this many queries, so that they share most of the grading.
LABELS = ("Public labels", "Model's labels", "Model's, shallow pool")


def draw(bench: Bench, seed: int) -> list[Query]:
    candidates = sample(bench.queries, DRAWN_FROM)
    return random.Random(seed).sample(candidates, JUDGED_QUERIES)


def unjudged_study(bench: Bench, queries: Sequence[Query], data: Path, folder: Path) -> dict[str, Any]:
    rows = [{"_id": query.id, "text": query.text, "topic": query.topic} for query in queries]
    (folder / "queries.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return study_keys(bench.name, data, queries=str(folder / "queries.jsonl"), judgments=None)


def shallow_pool(bench: Bench) -> set[tuple[str, str]]:
    """The top 10 of the baseline and of an untuned cross_fields query, as someone might pool by hand."""
    config = next(config for config in bench.configs.searched if "cross_fields" in config.name)
    untuned = Settings(config.name, {**config.current.values, "tie_breaker": 0.5})
    return {
        (query.id, key)
        for ranked in (bench.replay.rank([settings]) for settings in (bench.configs.baseline.current, untuned))
        for position, query in enumerate(bench.queries)
        for key, _ in ranked.hits(0, position)
    }


def gains(bench: Bench, seed: int, options: argparse.Namespace, folder: Path) -> list[float]:
    """For each kind of labels, the winner's gain by the public labels of the topics that were not drawn."""
    queries = draw(bench, seed)
    study = unjudged_study(bench, queries, options.data, folder)
    public = pd.read_csv(study_keys(bench.name, options.data)["judgments"], sep="\t", dtype=str)
    public = public[public["query-id"].isin([query.id for query in queries])]
    (written,) = judge(study, out=folder / "model.csv", url=options.url, model=options.model).files
    model, shallow = pd.read_csv(written, dtype=str, keep_default_na=False), shallow_pool(bench)
    is_shallow = [pair in shallow for pair in zip(model["query_id"], model["docid"], strict=True)]

    drawn = {bench.topics[query.id] for query in queries}
    others = np.array([bench.topics[query.id] not in drawn for query in bench.queries])
    found = []
    for number, labels in enumerate((public, model, model[is_shallow])):
        named = study | {"name": f"{folder.name}-{number}", "judgments": labels}
        winner = tune(named, url=options.url, out=folder / str(number)).settings("tuned")
        found.append(float((bench.scores([winner])[0] - bench.baseline)[others].mean()))
    print(bench.name, seed, others.sum(), *(f"{gain:+.4f}" for gain in found), file=sys.stderr, flush=True)
    return found


def gain_row(bench: Bench, options: argparse.Namespace, folder: Path) -> Row:
    os.environ["BM25_HARNESS_HOME"] = str(options.home or folder / "home")
    seeds = range(options.repeats)
    table = np.array([gains(bench, seed, options, Path(tempfile.mkdtemp(dir=folder))) for seed in seeds])
    means = table.mean(0)
    return {
        "Collection": bench.name,
        **{
            name: f"{column.mean():+.3f} ± {column.std(ddof=1):.3f}"
            for name, column in zip(LABELS, table.T, strict=True)
        },
        "Recovered": f"{means[1] / means[0]:.0%}" if means[0] > 0 else "no gain to recover",
        "Model's worst": f"{table[:, 1].min():+.3f}",
    }


def time_row(bench: Bench, options: argparse.Namespace, folder: Path) -> Row:
    """The whole command with no grade cached, loading the corpus included."""
    folder = start_afresh(folder).parent
    (folder / "study.yaml").write_text(yaml.safe_dump(unjudged_study(bench, draw(bench, 0), options.data, folder)))
    os.environ["BM25_HARNESS_URL"] = options.url  # It may hold a secret, which an argument would show.
    timed, again = (time_command("judge", folder / "study.yaml", "--out", folder / name) for name in ("1.csv", "2.csv"))
    row: Row = {
        "Collection": bench.name,
        "Pairs": f"{len(pd.read_csv(folder / '1.csv')):,}",
        "Time": f"{timed.seconds:.0f} s",
        "Again, from the cache": f"{again.seconds:.1f} s",
        "Memory": f"{timed.megabytes:,.0f} MB",
    }
    print(*row.values(), file=sys.stderr, flush=True)
    return row


def main() -> None:
    tables = {"gain": gain_row, "time": time_row}
    parser = cluster_parser(__doc__)
    parser.add_argument("--collections", nargs="+", choices=COLLECTIONS, default=MAIN)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--model", help="a cross-encoder other than the default, for the gains")
    parser.add_argument("--home", type=Path, help="keeps the model's grades for the gains of a later run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benches = [capture(name, data=options.data, url=options.url) for name in options.collections]
        for table in options.tables:
            print(markdown_table([tables[table](bench, options, Path(folder)) for bench in benches]), end="\n\n")


if __name__ == "__main__":
    main()
