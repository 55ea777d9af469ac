"""A small generated collection whose best settings are known: trust titles, and spare long texts."""

import json
import os
import random
import subprocess
import sys
import uuid
from contextlib import contextmanager

import yaml

from harness.cluster.batches import bulk_load

COMMAND = [sys.executable, "-m", "harness"]
MAPPINGS = {
    "properties": {
        "title": {"type": "text"},
        "text": {"type": "text"},
        "sku": {"type": "keyword"},
        "stock": {"type": "boolean"},
        "popularity": {"type": "float"},
    }
}


def generate(queries=160, seed=0):
    """Documents by id, query texts by id, and (query, document, grade) rows.

    Half of the queries are answered by a title and drowned by texts that repeat their words. The other half are
    answered by a long text that repeats the words, and drowned by short texts that hold them once.
    """
    rng = random.Random(seed)
    filler = [f"filler{number}" for number in range(300)]
    documents, texts, rows = {}, {}, []

    def words(count):
        return rng.choices(filler, k=count)

    def add(query, grade, title, text):
        name = f"d{len(documents)}"
        extras = {"sku": f"SKU-{len(documents):04}", "stock": rng.random() < 0.95, "popularity": rng.randint(1, 50)}
        documents[name] = {"title": " ".join(title), "text": " ".join(text), **extras}
        rows.append((query, name, grade))

    for number in range(queries):
        query, terms = f"q{number}", ["".join(rng.choices("bcdfghklmnprtvz", k=8)) for _ in range(2)]
        texts[query] = " ".join(terms)
        for _ in range(rng.randint(2, 4)):
            add(query, 0, words(3), terms * rng.randint(1, 2) + words(rng.randint(1, 12)))
        if number % 2:
            add(query, 2, terms + words(rng.randint(3, 6)), words(20))
        else:
            add(query, 2, words(3), terms * 3 + words(rng.randint(80, 160)))
    return documents, texts, rows


def write_study(folder, *, queries=160, rows=None, **keys):
    """Writes the collection and its study file, and returns that file's path. A key that is None is left out."""
    documents, texts, generated = generate(queries)
    return write_collection(folder, documents, texts, rows or generated, **keys)


def write_collection(folder, documents, texts, rows, **keys):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "corpus.jsonl").write_text("".join(json.dumps({"_id": k, **v}) + "\n" for k, v in documents.items()))
    (folder / "queries.jsonl").write_text("".join(json.dumps({"_id": k, "text": v}) + "\n" for k, v in texts.items()))
    lines = ["query-id\tcorpus-id\tscore", *("\t".join(map(str, row)) for row in rows)]
    (folder / "qrels.tsv").write_text("\n".join(lines) + "\n")
    study = {
        "name": "made-up",
        "corpus": None if "index" in keys else "corpus.jsonl",
        "queries": "queries.jsonl",
        "judgments": "qrels.tsv",
        "fields": ["title", "text"],
        "search": {"trials": 200},
        "split": {"nested": False},
    } | keys
    (folder / "study.yaml").write_text(yaml.safe_dump({k: v for k, v in study.items() if v is not None}))
    return folder / "study.yaml"


@contextmanager
def user_index(cluster, *, settings=None, mappings=MAPPINGS):
    """The collection in an index behind an alias. Yields the alias; the index is that name with `-1`."""
    alias = f"made-up-{uuid.uuid4().hex[:8]}"
    body = {"settings": {"number_of_replicas": 0, **(settings or {})}, "mappings": mappings, "aliases": {alias: {}}}
    cluster.request("PUT", f"/{alias}-1", body=body)
    try:
        bulk_load(cluster, alias, generate()[0].items())
        yield alias
    finally:
        for index in cluster.find(f"/{alias}*"):
            cluster.request("DELETE", f"/{index}")


def run_command(*arguments, **environment):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=300)


def scratch_indices_in(requests):
    """The names of the indices that a proxy saw being created."""
    return {r.path.strip("/") for r in requests if r.method == "PUT" and r.path.count("/") == 1}
