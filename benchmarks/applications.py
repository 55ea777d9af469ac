"""The harness against the usual loop on the queries that real applications send, side by side on one warm engine.

python benchmarks/applications.py --data DIR --applications DIR --url URL [--only NAME ...]

The applications' folder holds index.json, load.py and queries/*.json. The name `catalogue` stands for a fuzzy, phrase
and minimum_should_match query on short documents in three shards, which are made from the films.
"""

import argparse
import gzip
import json
import runpy
import statistics
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from shared_data import cluster_parser, markdown_table, study_keys
from speed import BATCH, trial_seconds
from timing import start_afresh, time_command
from usual_loop import random_settings, run_loop

from harness.cluster.batches import bulk_load
from harness.cluster.client import Cluster, connect
from harness.ranking.definition import IndexChange, IndexDefinition
from harness.study.loading import load_study
from harness.tuning.capturing import capture
from harness.tuning.queries import load_queries
from harness.tuning.workspace import open_workspace

LOOP_TRIALS = 100
CATALOGUE = "catalogue"
_VARIANTS = 6
_FIELDS = ["title^{{title=2}}", "brand^{{brand=1}}"]
_CATALOGUE_QUERY = {
    "bool": {
        "should": [
            {"multi_match": {"query": "{{query}}", "fields": _FIELDS, "minimum_should_match": "2<75%"}},
            {"match_phrase": {"title": {"query": "{{query}}", "slop": 1, "boost": "{{phrase=2}}"}}},
            {"multi_match": {"query": "{{query}}", "fields": _FIELDS, "fuzziness": "AUTO", "boost": "{{typo=0.5}}"}},
        ]
    }
}
_CATALOGUE_INDEX = {
    "settings": {"number_of_shards": 3, "number_of_replicas": 0},
    "mappings": {"properties": {name: {"type": "text", "analyzer": "english"} for name in ("title", "brand")}},
}

Json = dict[str, Any]


def variants(film: Json) -> Iterator[tuple[str, Json]]:
    """A film as a product in several editions, each named after one of its cast."""
    cast = film.get("actors") or [""]
    for number in range(_VARIANTS):
        title = f"{film['title']} {film.get('year') or ''} {cast[number % len(cast)]}"
        yield f"{film['_id']}-{number}", {"title": title, "brand": film.get("director") or ""}


def write_judged_queries(data: Path, folder: Path, count: int, suffixes: list[str]) -> Json:
    """The first queries of msrd, with the parameters that some applications compute from the text."""
    keys, folder = study_keys("msrd", data), Path(tempfile.mkdtemp(dir=folder))
    queries = [json.loads(line) for line in Path(keys["queries"]).read_text().splitlines()[:count]]
    for query in queries:
        words = "".join(character if character.isalnum() else " " for character in query["text"]).split()
        pairs = [f'"{first} {second}"^2' for first, second in pairwise(words)]
        query["params"] = {
            "fuzzy_words": " AND ".join(f"{word}~" for word in words),
            "words_and_pairs": " ".join([*words, *pairs]),
        }
    (folder / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    header, *rows = (line.split("\t") for line in Path(keys["judgments"]).read_text().splitlines())
    kept = {query["_id"] for query in queries}
    rows = [[id_, film + suffix, grade] for id_, film, grade in rows if id_ in kept for suffix in suffixes]
    (folder / "qrels.tsv").write_text("\n".join(map("\t".join, [header, *rows])))
    return {"queries": str(folder / "queries.jsonl"), "judgments": str(folder / "qrels.tsv")}


@contextmanager
def two_indices(cluster: Cluster, body: Json, documents: list[tuple[str, Json]]) -> Iterator[list[str]]:
    """One as the application has it, and one with a similarity for each field, as the loop needs."""
    definition = IndexDefinition.from_body(body)
    text = {name: found for name, found in definition.fields.items() if found.is_text}
    similarities = {name.replace(".", "_"): definition.similarity(found.similarity) for name, found in text.items()}
    change = IndexChange(similarities, {name: {"similarity": name.replace(".", "_")} for name in text})
    names = [f"applications-benchmark-{uuid.uuid4().hex[:8]}" for _ in range(2)]

    def load(index: tuple[str, IndexDefinition]) -> None:
        cluster.request("PUT", f"/{index[0]}", body=index[1].body())
        bulk_load(cluster, index[0], documents)
        cluster.request("POST", f"/{index[0]}/_forcemerge", params={"max_num_segments": 1})
        cluster.request("POST", f"/{index[0]}/_refresh")

    try:
        list(cluster.overlap(load, zip(names, (definition, definition.changed(change)), strict=True)))
        yield names
    finally:
        cluster.request("DELETE", "/" + ",".join(names), params={"ignore_unavailable": True})


def measure(name: str, keys: Json, indices: list[str], options: argparse.Namespace, folder: Path) -> Json:
    out = start_afresh(folder)
    path = out.with_name("study.yaml")
    path.write_text(yaml.safe_dump(keys | {"name": name, "index": indices[0]}))
    timed = time_command("tune", path, "--url", options.url, "--out", out)
    out.with_name("tune.log").write_text(timed.log)
    study = load_study(path)
    judged = load_queries(study)
    training = judged.on("train")
    with open_workspace(load_study(path, index=indices[1]), judged.dataset.queries, options.url) as workspace:
        config = workspace.configs.baseline
        loop = run_loop(workspace.provider.cluster, indices[1], config, training, options.loop_trials, warm_up=1)
    with open_workspace(study, judged.dataset.queries, options.url) as workspace:
        trainer = capture(workspace, judged, workspace.provider.fingerprint())
        trial = trial_seconds(trainer, random_settings(config, BATCH), 3) if trainer.replay else np.nan
        replayed = trainer.replay.rank(loop.settings).scores if trainer.replay else None
    same = [
        len(found := replayed[number, query][np.isfinite(replayed[number, query])]) == len(scores)
        and np.allclose(found, scores, rtol=1e-4, atol=0)
        for number, queries in enumerate(loop.scores)
        for query, scores in enumerate(queries)
        if replayed is not None
    ]
    return {
        "Application": name,
        "Evaluator": json.loads((out / "result.json").read_text())["evaluator"],
        "Same top 10": f"{np.mean(same):.1%}" if same else "",
        f"Loop, {LOOP_TRIALS} trials": f"{LOOP_TRIALS * loop.seconds:.0f} s",
        "`tune`": f"{timed.seconds:.1f} s",
        "Times faster": round(LOOP_TRIALS * loop.seconds / timed.seconds, 1),
        "A replayed trial, times faster": f"{loop.seconds / trial:,.0f}",
        "Memory": f"{timed.megabytes:.0f} MB",
    }


def studies(cluster: Cluster, options: argparse.Namespace, folder: Path) -> Iterator[tuple[str, Json, list[str]]]:
    """Each study's name and keys, with its indices, which exist until the next is asked for."""
    with gzip.open(study_keys("msrd", options.data)["corpus"], "rt") as lines:
        films = [json.loads(line) for line in lines][: options.films]
    files = {file.stem: file for file in sorted((options.applications / "queries").glob("*.json"))}
    names = options.only or [*files, CATALOGUE]
    if chosen := [name for name in names if name != CATALOGUE]:
        document = runpy.run_path(str(options.applications / "load.py"))["document"]
        body = json.loads((options.applications / "index.json").read_text())
        keys = write_judged_queries(options.data, folder, options.queries or 1000, [""])
        with two_indices(cluster, body, [(film["_id"], document(film)) for film in films]) as indices:
            yield from ((name, keys | {"query": str(files[name].resolve())}, indices) for name in chosen)
    if CATALOGUE in names:
        keys = write_judged_queries(options.data, folder, options.queries or 1500, [f"-{n}" for n in range(_VARIANTS)])
        with two_indices(cluster, _CATALOGUE_INDEX, [found for film in films for found in variants(film)]) as indices:
            yield CATALOGUE, keys | {"query": _CATALOGUE_QUERY}, indices


def main() -> None:
    parser = cluster_parser(__doc__)
    parser.add_argument("--applications", type=Path, required=True, metavar="DIR")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--queries", type=int, help=f"by default 1,000, and 1,500 for {CATALOGUE}")
    parser.add_argument("--films", type=int, help="by default all")
    parser.add_argument("--loop-trials", type=int, default=2, help="the loop's time is extrapolated from these")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs and their logs here")
    options = parser.parse_args()
    rows = []
    with connect(options.url) as cluster, tempfile.TemporaryDirectory() as temporary:
        print(cluster.info)
        folder = options.keep or Path(temporary)
        for name, keys, indices in studies(cluster, options, folder):
            rows.append(measure(name, keys, indices, options, folder))
            print(rows[-1], flush=True)
    print(markdown_table(rows))
    if ratios := [row["Times faster"] for row in rows if row["Application"] != CATALOGUE]:
        print(f"The applications' median is {statistics.median(ratios):.1f} times faster, and the least {min(ratios)}.")


if __name__ == "__main__":
    main()
