import json
import subprocess
import sys
import uuid
from collections import Counter

import pytest

from harness.cli.demo.build import judged_queries, write_demo
from harness.util.errors import InputError
from harness.util.locations import bundled_dir
from tests.support.engines import require


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo") / "new").parent


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_short_entries_stand_beside_long_guides(folder):
    corpus = rows(folder / "corpus.jsonl")
    lengths = sorted(len(document["text"].split()) for document in corpus)
    assert len({document["_id"] for document in corpus}) == len(corpus) > 2000
    assert lengths[len(lengths) // 2] < 50
    assert lengths[-10] > 1000


def test_judgments_name_documents_that_this_python_has(folder):
    documents = {document["_id"] for document in rows(folder / "corpus.jsonl")}
    queries = rows(folder / "queries.jsonl")
    judgments = [line.split("\t") for line in (folder / "qrels.tsv").read_text().splitlines()[1:]]
    assert {document for _, document, _ in judgments} <= documents
    assert {query for query, _, _ in judgments} == {query["_id"] for query in queries}
    assert len(judgments) > 0.95 * sum(len(query.grades) for query in judged_queries())
    assert min(Counter(query["group"] for query in queries)[group] for group in ("identifier", "natural-language")) > 50
    assert "origin: model-labelled" in (folder / "study.yaml").read_text()


def test_documented_modules_are_read_but_not_imported():
    script = "import sys, harness.cli.demo.corpus as c; c.documents(); print(*sys.modules)"
    assert not {"webbrowser", "smtplib", "pdb"} & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


def test_a_second_run_keeps_edits_and_restores_missing_files(tmp_path):
    study = write_demo(tmp_path)
    edited = study.read_text() + "metric: RR@10\n"
    study.write_text(edited)
    (tmp_path / "qrels.tsv").unlink()
    write_demo(tmp_path)
    assert study.read_text() == edited
    assert (tmp_path / "qrels.tsv").exists()


@pytest.mark.parametrize("name", ["study.yaml", "corpus.jsonl"])
def test_a_folder_with_the_users_own_files_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} exists"):
        write_demo(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_template_finds_identifiers_whole_and_in_parts(cluster):
    require(cluster, "analysis-common")
    template = json.loads((bundled_dir("index_templates") / "technical-docs.json").read_text())
    index = f"/test-{uuid.uuid4().hex}"
    cluster.request("PUT", index, body=template["template"])
    try:
        for name in ("collections.OrderedDict", "functools.lru_cache", "object.__getitem__"):
            cluster.request("PUT", f"{index}/_doc/{name}", body={"name": name}, params={"refresh": "true"})
        for name, queries in {
            "collections.OrderedDict": ["OrderedDict", "ordereddict", "ordered dicts"],
            "functools.lru_cache": ["functools.lru_cache", "LRU cache"],
            "object.__getitem__": ["__getitem__", "getitem"],
        }.items():
            for query in queries:
                body = {"query": {"match": {"name": {"query": query, "operator": "and"}}}}
                hits = cluster.request("POST", f"{index}/_search", body=body)["hits"]["hits"]
                assert [hit["_id"] for hit in hits] == [name], query
    finally:
        cluster.request("DELETE", index)
