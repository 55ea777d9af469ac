import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.study.loading import load_study
from harness.study.schema import Study
from harness.util.errors import StudyError

SMALLEST = "name: docs\ncorpus: corpus.jsonl\njudgments: qrels/test.tsv\nfields: [title, text]\n"
KEYS = {"name": "docs", "corpus": "corpus.jsonl", "judgments": "qrels.tsv", "fields": ["title"]}


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
    return load_study(tmp_path / "study.yaml")


def test_the_smallest_study_has_defaults_and_paths_beside_its_file(tmp_path):
    study = load(tmp_path, SMALLEST)
    assert study.judgments.path == tmp_path / "qrels/test.tsv"
    assert (study.metric, study.evaluator, study.model, study.seed) == ("nDCG@10", "replay", "bm25", 0)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SMALLEST.replace("\n", "\r\n"), "utf-8-sig"),
        (SMALLEST, "utf-16"),
        (SMALLEST.replace("[title, text]", "title, text"), "utf-8"),
        (SMALLEST.replace("qrels/", "qrels\\"), "utf-8"),
        (SMALLEST + "metric: ndcg@10\nparameters:\nsearch:\n", "utf-8"),
    ],
)
def test_other_ways_to_save_it_give_the_same_study(tmp_path, text, encoding):
    assert load(tmp_path, text, encoding).model_dump() == load(tmp_path, SMALLEST).model_dump()


def test_words_that_yaml_would_convert_stay_text(tmp_path):
    text = "name: 2024-05-01\ncorpus: c.jsonl\njudgments: q.tsv\nfields: [no, on, 1984]\n"
    study = load(tmp_path, text + "guardrails: {pinned: [{query: 1e5, document: 007}]}")
    assert (study.name, study.fields) == ("2024-05-01", ["no", "on", "1984"])
    assert (study.guardrails.pinned[0].query, study.guardrails.pinned[0].document) == ("1e5", "007")


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("analyser: english", "unknown key 'analyser'. Did you mean 'analyzer'"),
        ("search: {trails: 5}", "'search.trails'. Did you mean 'trials'"),
        ("trials: 5", "belongs under `search`"),
        ("b: 2", "belongs under `parameters`"),
        ("parameters: {b: 2}", "'b' must be between 0 and 1"),
        ("parameters: {k1: {title: [-1, 2]}}", "'k1.title' must be between 0 and"),
        ("parameters: {k1: [3, 1]}", "runs from 3 down to 1"),
        ("parameters: {k1: high}", "'k1' takes a number"),
        ("metric: nDGC@10", "Did you mean 'nDCG'"),
        ("model: bm25pluss", "Did you mean 'bm25plus'"),
        ("index: products", "either `corpus`"),
        ("template: technical-doc", "Did you mean 'technical-docs'"),
        ("name: again", "line 5: the key 'name' is given twice"),
        ("query: {match: {title: {{query}}}}", "needs quotes"),
        ("seed:\N{NO-BREAK SPACE}1\nalpha: 0.1", "no-break space"),
        ("search:\n\ttrials: 5", "line 6.*tabs"),
        ("params: " + "[" * 5000 + "]" * 5000, "nested more than"),
        ("params: &loop {a: *loop}", "nested more than"),
    ],
)
def test_a_mistake_is_named(tmp_path, extra, message):
    with pytest.raises(StudyError, match=message):
        load(tmp_path, SMALLEST + extra)


def test_a_query_may_be_a_clause_a_body_or_a_file(tmp_path):
    clause = {"match": {"title": "{{query}}"}}
    (tmp_path / "query.json").write_text(json.dumps({"query": clause}))
    for text in (f"query: {json.dumps(clause)}", "query: query.json", "search_template: query.json"):
        assert load(tmp_path, SMALLEST + text).source == {"query": clause}


def test_a_resolved_study_loads_as_itself(tmp_path):
    study = load(tmp_path, SMALLEST + "template: technical-docs\nparameters: {b: [0.2, 0.4]}\nsearch: {trials: 7}")
    assert load_study(study.model_dump(mode="json")) == study
    changed = load_study(study, seed=3, method="tpe")
    assert (changed.seed, changed.search.method, changed.search.trials, changed.template) == (
        3,
        "tpe",
        7,
        study.template,
    )


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=6), inner, max_size=3),
    max_leaves=6,
)


@given(key=st.sampled_from(list(Study.model_fields)), value=VALUES)
def test_any_value_gives_a_study_or_a_plain_error(key, value):
    try:
        assert load_study(KEYS | {key: value}).judgments is not None
    except StudyError as error:
        assert str(error).startswith("The study: ")


def test_the_ready_studies_load():
    files = sorted((Path(__file__).parents[2] / "studies").glob("*.yaml"))
    assert len({load_study(file).name for file in files}) == len(files) > 3


@pytest.mark.parametrize("arguments", [["--help"], ["tune", "missing.yaml"]])
def test_help_and_study_errors_import_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "harness", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "numba", "optuna", "scipy", "opensearchpy", "elasticsearch"}
