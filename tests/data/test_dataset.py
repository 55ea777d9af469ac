import hashlib
import subprocess
import sys

import pytest
from pydantic import ValidationError

from harness.data.corpus import read_corpus
from harness.data.dataset import load_dataset
from harness.data.queries import read_queries
from harness.data.sources import CorpusSource, JudgmentsSource, QueriesSource
from harness.data.types import Query
from harness.util.errors import InputError

TOPICS = "1\toak desk\n2\tlamp\n3\trug\n"


@pytest.mark.parametrize(
    "content",
    [
        TOPICS,
        "Query ID,Query\n1,oak desk\n2,lamp\n3,rug\n",
        '{"_id": 1, "text": "oak desk"}\n\n{"_id": "2", "text": "lamp"}\n{"_id": 3.0, "text": "rug", "metadata": {}}\n',
        {"1": "oak desk", "2": "lamp", "3": "rug"},
        "<top>\n<num> Number: 001\n<title> Topic: oak\n desk\n</top>\n<TOP><NUM>2</NUM><TITLE>lamp</TITLE></TOP>"
        '<topic number="3"><query>rug</query></topic>',
    ],
)
def test_query_formats(save, content):
    queries = read_queries(QueriesSource.model_validate(save(content)))
    assert list(queries.values()) == [Query("1", "oak desk"), Query("2", "lamp"), Query("3", "rug")]


@pytest.mark.parametrize(
    "content",
    [
        "desk, oak\nlamp\nrug\n",
        'query\n"desk, oak"\nlamp\nrug\n',
        ["desk, oak", "lamp", "rug"],
        {"name": "set", "querySetQueries": [{"queryText": text} for text in ("desk, oak", "lamp", "rug")]},
    ],
)
def test_without_ids_the_text_is_the_id(save, content):
    assert list(read_queries(QueriesSource.model_validate(save(content)))) == ["desk, oak", "lamp", "rug"]


def test_other_keys_become_parameters(load):
    line = '{"_id": "1", "text": "a", "group": "head", "topic": 4, "weight": 2.5, "max": 9, "params": {"in": [true]}}'
    assert load("1 0 d 1\n", line).queries == [Query("1", "a", "head", "4", 2.5, {"max": 9, "in": [True]})]


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ("id,query\n1,a\n1,b\n", "line 3.*line 2"),
        ("id,query,weight\n1,a,-1\n", "line 2: the weight"),
        ("id;query;weight\n1;a;2,5\n2;b;1.200\n", "line 3.*unclear"),
        ("id,words,more\n1,a,b\n", "no query text"),
        ("id,query\nq1,a\n", "have '1'; the queries file has 'q1'"),
    ],
)
def test_unusable_queries_are_refused(load, queries, message):
    with pytest.raises(InputError, match=message):
        load("1 0 d 1\n", queries)


def test_judged_queries_without_text_are_reported(load):
    dataset = load("10 0 d 1\n2 0 d 1\n1 0 d 1\n", TOPICS)
    assert [query.id for query in dataset.queries] == ["1", "2"]
    assert dataset.notes == ["Left out 1 judged query with no text: '10'."]


def test_a_query_column_is_matched_by_text_or_by_id(load):
    queries = "id,query,weight\n1,lamp,5\n"
    assert load("query,docid,rating\nlamp,d,1\n", queries).queries == [Query("lamp", "lamp", weight=5)]
    assert load("query,docid,rating\n1,d,1\n", queries).queries == [Query("1", "lamp", weight=5)]


def test_official_splits_and_a_later_sheet(save, tmp_path):
    for name, content in {"a": "1 0 d 1\n", "b": "2 0 d 1\n", "sheet": "query,docid,rating\nlamp,e,2\n"}.items():
        save(content, name)
    queries = QueriesSource.model_validate(save(TOPICS))
    listed = [{"train": "a", "dev": "b"}, {"path": "sheet", "origin": "model-labelled"}]
    source = JudgmentsSource.model_validate(listed, context={"base": tmp_path})
    dataset = load_dataset(source, queries)
    assert dataset.grades == {"1": {"d": 1}, "2": {"d": 1, "e": 2}}
    assert (dataset.official, dataset.origin) == ({"1": "train", "2": "validation"}, "partly model-labelled")
    assert source.files() == [tmp_path / name for name in ("a", "b", "sheet")]
    assert JudgmentsSource.model_validate(source.model_dump(mode="json")) == source
    with pytest.raises(InputError, match="both the train and the test"):
        load_dataset(JudgmentsSource(train=tmp_path / "a", test=tmp_path / "a"), queries)


def test_a_digest_is_that_of_the_bytes(save):
    assert JudgmentsSource.model_validate(save("x")).digest() == hashlib.sha256(b"x").hexdigest()


@pytest.mark.parametrize(
    "value",
    [{}, [], "", 3, {"train": "a"}, {"path": "a", "encoding": "utf-9"}, {"path": "a", "columns": {"mark": "x"}}],
)
def test_malformed_sources_are_refused(value):
    with pytest.raises(ValidationError):
        JudgmentsSource.model_validate(value)


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="absent"):
        load_dataset(JudgmentsSource(path=tmp_path / "absent"))


def test_text_formats_import_nothing_heavy(save):
    script = """import sys
from harness.data import corpus, dataset, sources
judgments, lines = sys.argv[1:]
dataset.load_dataset(sources.JudgmentsSource(path=judgments), sources.QueriesSource(path=lines))
list(corpus.read_corpus(sources.CorpusSource(path=lines)))
print(sorted({"numpy", "pandas", "pyarrow"} & set(sys.modules)))"""
    files = [save("query-id\tcorpus-id\tscore\n1\td\t1\n", "a"), save('{"_id": "1", "text": "a"}\n')]
    assert subprocess.check_output([sys.executable, "-c", script, *files], text=True).strip() == "[]"


def test_an_ir_datasets_name_supplies_all_three(save, tmp_path, monkeypatch):
    monkeypatch.setenv("IR_DATASETS_HOME", str(tmp_path))
    ir_datasets = pytest.importorskip("ir_datasets")
    files = save("d\tan oak desk\n", "docs.tsv"), save(TOPICS, "queries.tsv"), save("1 0 d 2\n", "qrels")
    ir_datasets.registry.register("harness-shop", ir_datasets.create_dataset(*map(str, files)))
    dataset = load_dataset(JudgmentsSource.model_validate("ir_datasets:harness-shop"))
    assert (dataset.queries, dataset.grades) == ([Query("1", "oak desk")], {"1": {"d": 2}})
    corpus = CorpusSource.model_validate("ir_datasets:harness-shop")
    assert list(read_corpus(corpus)) == [("d", {"text": "an oak desk"})]
    with pytest.raises(InputError, match="no collection"):
        load_dataset(JudgmentsSource.model_validate("ir_datasets:absent"))
