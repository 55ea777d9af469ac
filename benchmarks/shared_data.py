"""The public collections that the benchmarks use, each in BEIR's layout in a folder of its name under `--data`."""

import argparse
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.data.types import Query


@dataclass(frozen=True)
class Collection:
    folder: str
    fields: tuple[str, ...]
    judgments: str = "qrels.tsv"
    analyzer: str = "english"


COLLECTIONS = {
    "scifact": Collection("scifact", ("title", "text"), "qrels/test.tsv"),
    "cranfield": Collection("cranfield", ("title", "text")),
    "msrd": Collection("msrd", ("title", "overview", "tags", "genres", "director", "actors", "characters")),
    "icecat-haystack": Collection("icecat-haystack", ("name", "title", "brand", "product_type")),
    "stackfaq": Collection("stackfaq", ("question", "answer")),
    "scifact-train": Collection("scifact", ("title", "text"), "qrels/train.tsv"),
    "cmrc2018": Collection("cmrc2018", ("title", "text"), "qrels/dev.tsv", "cjk"),
}


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="holds one folder for each collection")


def cluster_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add_data_argument(parser)
    parser.add_argument("--url", required=True, help="a cluster on which scratch indices may be made")
    return parser


def study_keys(name: str, data: Path, **changes: Any) -> dict[str, Any]:
    """The keys of the smallest study of a collection, for `load_study` or a study file."""
    collection = COLLECTIONS[name]
    folder = data.resolve() / collection.folder
    if not folder.is_dir():
        raise SystemExit(f"{folder} is missing. It should hold corpus.jsonl.gz, queries.jsonl and the judgments.")
    return {
        "name": name,
        "corpus": str(folder / "corpus.jsonl.gz"),
        "queries": str(folder / "queries.jsonl"),
        "judgments": str(folder / collection.judgments),
        "fields": list(collection.fields),
        "analyzer": collection.analyzer,
    } | changes


def sample(queries: Sequence[Query], size: int, seed: int = 0) -> list[Query]:
    """At most `size` queries, drawn at random and kept in their order."""
    positions = random.Random(seed).sample(range(len(queries)), min(size, len(queries)))
    return [queries[position] for position in sorted(positions)]


def markdown_table(rows: Sequence[Mapping[str, object]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
