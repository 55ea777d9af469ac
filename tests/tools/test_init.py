"""`init`, on real engines."""

import re
import uuid

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from harness.cli.app import build_app
from harness.cluster.batches import bulk_load, refresh
from harness.data.queries import read_queries
from harness.study.loading import load_study
from harness.tools.check.check import check
from harness.tools.init import init, scalar
from harness.tuning.tune import tune
from harness.util.errors import InputError, StudyError
from tests.support.engines import require

WORDS = ["oak", "pine", "lamp", "sofa", "rug", "shelf", "stool", "bench", "clock", "vase"]
ODD = ["no", "007", "size: large #1", "標題", 'a "b", c']
TEXT = {"type": "text"}
SETTINGS = {
    "number_of_shards": 2,
    "number_of_replicas": 0,
    "similarity": {"own": {"type": "BM25", "k1": 0.9, "b": 0.4}},
    "analysis": {"analyzer": {"typing": {"tokenizer": "edge_ngram"}}},
}
SUB_FIELDS = {"stem": TEXT | {"analyzer": "english"}, "start": TEXT | {"analyzer": "typing"}, "again": TEXT}
FIELDS = {
    "title": TEXT | {"similarity": "own", "copy_to": "all", "fields": SUB_FIELDS},
    "brand": {"type": "keyword", "fields": {"words": TEXT}},
    "sku": TEXT | {"fields": {"keyword": {"type": "keyword"}}},
    "reviews": {"type": "nested", "properties": {"body": TEXT}},
    "stored": TEXT | {"index": False},
    "votes": {"type": "integer"},
    **dict.fromkeys(["all", "link", "unused", "x^y", *ODD], TEXT),
}


@pytest.fixture(scope="module")
def alias(cluster):
    require(cluster, "analysis-common")
    name = f"scaffold-{uuid.uuid4().hex[:10]}"
    body = {"settings": SETTINGS, "mappings": {"properties": FIELDS}, "aliases": {name: {}}}
    cluster.request("PUT", f"/{name}-v1", body=body)
    try:
        shared = dict.fromkeys(["brand", "stored", "x^y", *ODD], "plain words") | {"reviews": [{"body": "good"}]}
        written = [
            {"title": word, "sku": f"AB-{n}", "link": f"https://example.com/{word}", "votes": n}
            for n, word in enumerate(WORDS)
        ]
        bulk_load(cluster, name, ((f"d{n}", shared | document) for n, document in enumerate(written)))
        refresh(cluster, name)
        yield name
    finally:
        cluster.request("DELETE", f"/{name}-v1")


def judgments(folder, prefix):
    rows = [f"{word},{prefix}{n},1" for n, word in enumerate(WORDS)]
    (folder / "judgments.csv").write_text("\n".join(["query,docid,rating", *rows]))
    return folder / "judgments.csv"


def test_the_study_runs_and_searches_what_is_worth_it(alias, engine_url, tmp_path):
    written = init(alias, url=engine_url, judgments=judgments(tmp_path, "AB-"), out=tmp_path / "study.yaml")
    study, text = load_study(written.path), written.path.read_text(encoding="utf-8")
    assert set(study.fields) == {"title", "title.stem", "brand.words", *ODD}
    assert (study.index, study.id_field) == (alias, "sku")
    assert "k1 0.9, b 0.4" in text
    assert "judgments: judgments.csv" in text
    assert engine_url.partition("//")[2] not in text
    for name, reason in {"all": "copy_to", "link": "URLs", "unused": "empty", "reviews.body": "nested"}.items():
        assert re.search(rf"# - {name} .*{reason}", text)
    assert tune(written.path, url=engine_url, out=tmp_path / "run", trials=5).result["validation"]["baseline"] == 1


def test_the_commented_examples_work(alias, engine_url, tmp_path):
    path = init(alias, url=engine_url, judgments=judgments(tmp_path, "d"), out=tmp_path / "study.yaml").path
    text = re.sub(r"^# (?=query:|parameters:|guardrails:|search_type:|  )", "", path.read_text("utf-8"), flags=re.M)
    path.write_text(text.replace("a judged query", "oak"), "utf-8")
    study = load_study(path)
    assert study.query
    assert study.parameters
    assert study.id_field is None
    assert check(path, url=engine_url).problems == []


def test_without_judgments_it_says_what_comes_next(alias, engine_url, tmp_path):
    line = ["init", "--url", engine_url, "--index", alias, "--out", str(tmp_path / "study.yaml")]
    assert "query,docid,rating" in CliRunner().invoke(build_app(), line).stdout
    judgments(tmp_path, "d")
    assert check(tmp_path / "study.yaml", url=engine_url).ok
    before = (tmp_path / "study.yaml").read_bytes()
    with pytest.raises(StudyError, match="never replaces"):
        init(alias, url=engine_url, out=tmp_path / "study.yaml")
    assert (tmp_path / "study.yaml").read_bytes() == before


def test_judgments_that_need_an_option_still_get_their_study(alias, engine_url, tmp_path):
    path = judgments(tmp_path, "d")
    path.write_text(path.read_text() + "\nfence  mesh,d0,1\nfence mesh,d0,3")
    written = init(alias, url=engine_url, judgments=path, out=tmp_path / "study.yaml")
    assert "lines 12, 13" in written.notes[0]
    assert check(written.path, url=engine_url).ok
    path.write_text("query,docid,rating\noak,d0,splendid")
    assert "grades: " in init(alias, url=engine_url, judgments=path, out=tmp_path / "words.yaml").notes[0]


def test_a_short_list_of_queries_is_used_as_it_is_and_a_long_one_is_sampled(alias, engine_url, tmp_path):
    (queries := tmp_path / "queries.txt").write_text("\n".join(WORDS))
    assert (
        load_study(init(alias, url=engine_url, queries=queries, out=tmp_path / "all.yaml").path).queries.path == queries
    )
    study = load_study(init(alias, url=engine_url, queries=queries, sample=4, out=tmp_path / "few.yaml").path)
    assert [query.weight for query in read_queries(study.queries).values()] == [2.5] * 4


def test_judgments_of_another_index_write_nothing(alias, engine_url, tmp_path):
    with pytest.raises(InputError, match="The judgments have '999999999990'"):
        init(alias, url=engine_url, judgments=judgments(tmp_path, "99999999999"), out=tmp_path / "study.yaml")
    assert not (tmp_path / "study.yaml").exists()


@given(st.text() | st.sampled_from(["no", "null", "1e5", "~", "a: b", "a\n#b", "\x85"]))
def test_any_name_stays_one_line_of_yaml(name):
    assert len(scalar(name).splitlines()) == 1
    assert yaml.safe_load(f"- {scalar(name)}  # about") == [name]
