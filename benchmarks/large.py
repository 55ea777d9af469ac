"""A study of a large index against the usual loop, and its rankings against those of a full copy.

    python benchmarks/large.py [--url URL] [--documents 100000 1000000] [--shards 1 3] [--keep]
    python benchmarks/large.py --data DIR --collection msrd [--shards 1 3]

The synthetic index has Zipf-distributed terms in three fields. Its documents, queries and labels are generated, and
say nothing of real relevance. Building it is not timed. A real collection is pooled by force, and is not timed at all.
"""

import argparse
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import yaml
from shared_data import COLLECTIONS, markdown_table, sample, study_keys
from timing import start_afresh, time_command
from usual_loop import WARM_UP_TRIALS, run_loop

import harness
from harness.cluster.batches import bulk_load
from harness.cluster.client import Cluster
from harness.cluster.opening import open_cluster
from harness.data.corpus import read_corpus
from harness.evaluators import pooling
from harness.ranking.definition import SIMILARITY_PREFIX, flatten
from harness.runs.metrics import QuerySample
from harness.runs.run import Run, open_run
from harness.study.loading import load_study
from harness.tuning.queries import load_queries
from harness.tuning.workspace import reopen

VOCABULARY = 200_000
STOP_WORDS = 30  # The commonest terms, which an analyzer would drop.
MEAN_LENGTHS = {"title": 6, "tags": 4, "body": 60}
CHUNK = 10_000
QUERIED = 100_000  # Queries are drawn from this many documents, so that larger indices can share them.
LOOP_TRIALS = 5
WORDS = np.array([f"w{rank}" for rank in range(VOCABULARY)], object)
CUMULATIVE = np.cumsum(1 / np.arange(STOP_WORDS, VOCABULARY + STOP_WORDS))


def chunk(number: int) -> list[dict[str, str]]:
    random = np.random.default_rng(number)
    columns = {}
    for field, mean in MEAN_LENGTHS.items():
        ends = np.cumsum(1 + random.lognormal(np.log(mean) - 0.18, 0.6, CHUNK).astype(int))
        words = WORDS[np.searchsorted(CUMULATIVE, random.random(ends[-1]) * CUMULATIVE[-1])]
        columns[field] = [" ".join(text) for text in np.split(words, ends[:-1])]
    return [dict(zip(columns, texts, strict=True)) for texts in zip(*columns.values(), strict=True)]


def documents(count: int) -> Iterator[tuple[str, dict[str, str]]]:
    for number in range(count // CHUNK):
        yield from ((str(position), document) for position, document in enumerate(chunk(number), number * CHUNK))


@contextmanager
def index_of(
    cluster: Cluster,
    index: str,
    rows: Iterable[tuple[str, Mapping[str, Any]]],
    fields: Iterable[str],
    *,
    shards: int,
    analyzer: str = "standard",
    keep: bool = False,
) -> Iterator[None]:
    """An index with a similarity for each field. One of this name that `--keep` left is used as it is."""
    if not cluster.find(f"/{index}"):
        similarity = {field: {"type": "BM25"} for field in fields}
        settings = {"number_of_shards": shards, "number_of_replicas": 0, "refresh_interval": -1}
        properties = {field: {"type": "text", "similarity": field, "analyzer": analyzer} for field in similarity}
        body = {"settings": settings | {"similarity": similarity}, "mappings": {"properties": properties}}
        cluster.request("PUT", f"/{index}", body=body)
        bulk_load(cluster, index, rows)
        cluster.request("POST", f"/{index}/_flush")
    try:
        yield
    finally:
        if not keep:
            cluster.request("DELETE", f"/{index}")


@contextmanager
def full_copy(cluster: Cluster, run: Run) -> Iterator[str]:
    """A clone of the run's index with the winner's similarity."""
    index, copy = run.study.index, f"{run.study.index}-copy"
    settings = flatten(run.change("tuned").similarities, SIMILARITY_PREFIX) | {"index.number_of_replicas": 0}
    cluster.request("PUT", f"/{index}/_settings", body={"index.blocks.write": True})
    cluster.request("PUT", f"/{index}/_clone/{copy}", body={"settings": settings | {"index.blocks.write": None}})
    try:
        yield copy
    finally:
        cluster.request("DELETE", f"/{copy}")


def write_study(folder: Path, index: str, count: int, queries: int) -> Path:
    """Each query is two to four words of one document, more often of its title, and that document is relevant."""
    random = np.random.default_rng(1)
    rows = ["query_id\tquery\tdocid\trating"]
    count = min(count, QUERIED)
    for number in range(count // CHUNK):
        batch = chunk(number)
        for position in random.choice(CHUNK, queries * CHUNK // count, replace=False):
            fields = random.choice(list(MEAN_LENGTHS), random.integers(2, 5), p=[0.5, 0.15, 0.35])
            text = " ".join(random.choice(batch[position][field].split()) for field in fields)
            rows.append(f"q{len(rows)}\t{text}\t{number * CHUNK + position}\t1")
    (folder / "judgments.tsv").write_text("\n".join(rows))
    study = {"name": "synthetic", "index": index, "judgments": "judgments.tsv", "fields": list(MEAN_LENGTHS)}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


def engine_load(cluster: Cluster) -> np.ndarray:
    """So far: HTTP requests, searches of a shard, and seconds of the engine's CPU."""
    time.sleep(1.1)  # The engine renews its CPU figure once a second.
    usage = cluster.request("GET", "/_nodes/usage")["nodes"].values()
    nodes = cluster.request("GET", "/_nodes/stats/process,indices")["nodes"].values()
    return np.array(
        [
            sum(count for node in usage for name, count in node["rest_actions"].items() if "nodes_" not in name),
            sum(node["indices"]["search"]["query_total"] for node in nodes),
            sum(node["process"]["cpu"]["total_in_millis"] for node in nodes) / 1000,
        ]
    )


def against_copy(url: str, run: Run, copy: str) -> dict[str, str]:
    """The run's rankings of the validation queries, beside the copy's."""
    queries, winner = QuerySample(run.labelled("validation")), run.settings("tuned")
    with reopen(run, url, read_only=True) as workspace:
        # Deeper than the run, to see the documents that tie with the tenth.
        live = workspace.live([labelled.query for labelled in queries.queries], 200)
        (found,) = live.hits(replace(workspace.provider.target(), index=copy), [winner])
    real, same = {}, 0
    for query, hits in zip(live.queries, found, strict=True):
        real[query.id], scores = [hit.key for hit in hits[:10]], {hit.key: hit.score for hit in hits}
        reported = [scores.get(key, -1) for key in run.rankings["tuned"][query.id][:10]]
        expected = [hit.score for hit in hits[:10]]
        same += len(reported) == len(expected) and np.allclose(reported, expected, rtol=1e-5)
    score, ranked = queries.scores([run.study.measure], real)[run.study.metric].mean(), run.summary.by_replay
    return {
        "Validation, run / copy": f"{run.summary.validation['tuned']:.4f} / {score:.4f}",
        "Same top 10": f"{same / len(real):.1%}",
        "Unproven": f"{ranked.unproven} of {ranked.queries}" if ranked else "none by replay",
        "Scratch documents": f"{ranked.sample_documents / run.summary.index.documents if ranked else 0:.2%}",
    }


def shown(load: np.ndarray) -> str:
    return f"{load[0]:,.0f} / {load[1]:,.0f} / {load[2]:,.0f} s"


def measure_synthetic(cluster: Cluster, url: str, path: Path, *, with_loop: bool) -> dict[str, str]:
    out, before = start_afresh(path.parent), engine_load(cluster)
    timed = time_command("tune", path, "--url", url, "--out", out)
    load, run = engine_load(cluster) - before, open_run(out)
    print(timed.log, run.settings("tuned"))
    row = {
        "`tune`": f"{timed.seconds:.1f} s",
        "Requests / shard searches / engine CPU": shown(load),
        "Memory": f"{timed.megabytes:.0f} MB",
    }
    with full_copy(cluster, run) as copy:
        row |= against_copy(url, run, copy)
        if with_loop:
            with reopen(run, url, read_only=True) as workspace:
                config = workspace.configs.baseline
            before = engine_load(cluster)
            loop = run_loop(cluster, copy, config, run.labelled("train"), LOOP_TRIALS)
            load = (engine_load(cluster) - before) * 100 / (WARM_UP_TRIALS + LOOP_TRIALS)
            load[1] = 100 * len(run.labelled("train")) * run.summary.index.shards  # Closing resets the engine's count.
            row["100 trials of the loop"] = f"{100 * loop.seconds:.0f} s, {100 * loop.seconds / timed.seconds:.1f}×"
            row["The loop's load"] = shown(load)
    return row


def measure_collection(cluster: Cluster, url: str, options: argparse.Namespace, shards: int, folder: Path) -> dict:
    keys, index = study_keys(options.collection, options.data), f"pooled-{options.collection}-{shards}"
    study = load_study(keys)
    chosen = sample(load_queries(study).dataset.queries, options.queries)
    (folder / "queries.tsv").write_text("".join(f"{query.id}\t{query.text}\n" for query in chosen))
    keys |= {"corpus": None, "analyzer": None, "index": index, "queries": str(folder / "queries.tsv")}
    layout = {"shards": shards, "analyzer": study.analyzer, "keep": options.keep}
    with index_of(cluster, index, read_corpus(study.corpus), study.fields, **layout):
        whole = harness.tune(keys, url=url, out=start_afresh(folder))
        before = engine_load(cluster)
        with patch.object(pooling, "MAX_WHOLE_DOCUMENTS", 0), patch("harness.cluster.provider.MODEST_DOCUMENTS", 0):
            run = harness.tune(keys, url=url, out=start_afresh(folder))
        row = {"Requests / shard searches / engine CPU": shown(engine_load(cluster) - before)}
        with full_copy(cluster, run) as copy:
            row |= against_copy(url, run, copy)
    gains = (f"{each.summary.nested['gain']:+.4f}" for each in (run, whole))
    return row | {"Held-out gain, pooled / whole": " / ".join(gains)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", help="an engine to experiment on; by default a local one")
    parser.add_argument("--documents", type=int, nargs="+", default=[100_000, 1_000_000], help=f"multiples of {CHUNK}")
    parser.add_argument("--shards", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--collection", choices=COLLECTIONS, help="a real collection, in place of synthetic documents")
    parser.add_argument("--data", type=Path, metavar="DIR", help="holds one folder for each collection")
    parser.add_argument("--no-loop", action="store_true", help="do not time the usual loop")
    parser.add_argument("--keep", action="store_true", help="leave the indices for another run")
    options = parser.parse_args()
    with open_cluster(options.url) as cluster, tempfile.TemporaryDirectory() as temporary:
        url, folder = cluster.connection.url, Path(temporary)
        for shards in options.shards:
            if options.collection:
                row = measure_collection(cluster, url, options, shards, folder)
                print(markdown_table([{"Collection": options.collection, "Shards": shards} | row]), flush=True)
                continue
            for count in options.documents:
                index = f"synthetic-{count}-{shards}"
                with index_of(cluster, index, documents(count), MEAN_LENGTHS, shards=shards, keep=options.keep):
                    path = write_study(folder, index, count, options.queries)
                    row = measure_synthetic(cluster, url, path, with_loop=not options.no_loop)
                print(markdown_table([{"Documents": f"{count:,}", "Shards": shards} | row]), flush=True)


if __name__ == "__main__":
    main()
