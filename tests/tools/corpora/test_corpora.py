import json
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from harness.data.types import Query
from harness.replay.snapshot import FieldStatistics, FieldTerms, Snapshot
from harness.runs.run import Run
from harness.study.configs import Engine, build_configs
from harness.study.corpus_index import corpus_definition
from harness.study.loading import load_study
from harness.tools.corpora import batch
from harness.tools.corpora.batch import BatchError, tune_all
from harness.tools.corpora.saved import saved
from harness.tools.corpora.transfer import transfer
from harness.tuning.corpus_lengths import length_statistics
from harness.tuning.warm_start import pair_fields, warm_start_from
from harness.util.errors import RunError, StudyError
from tests.support.made_up import run_command, write_study

THEIRS = {"title": {"mean": 8, "spread": 0.4}, "text": {"mean": 200, "spread": 0.5}}
VALUES = {"k1.title": 0.5, "b.title": 0.2, "boost.title": 0.5, "k1.text": 2, "b.text": 0.8, "boost.text": 1}


def test_a_batch_shares_one_engine_outlives_a_failure_and_is_listed(main_url, tmp_path, monkeypatch):
    started = []

    @contextmanager
    def local_engine():
        started.append(main_url)
        yield main_url

    monkeypatch.setattr(batch, "local_engine", local_engine)
    keys = {"First one": {}, "broken": {"fields": ["titel"]}, "no": {"min_gain": 0.9}}
    studies = [write_study(tmp_path / name, name=name, **overrides) for name, overrides in keys.items()]
    with pytest.raises(BatchError, match=r"(?s)1 of 3 studies failed.*titel") as raised:
        tune_all(studies, out=tmp_path / "out")
    first, last = raised.value.runs
    assert (len(started), first.path, last.path) == (1, tmp_path / "out" / "first-one", tmp_path / "out" / "no")

    table = saved().set_index("corpus")
    assert table["verdict"].to_dict() == {"First one": "adopt", "no": "keep"}
    assert table["parameters"].to_list() == [first.settings("tuned").values, last.settings("baseline").values]
    assert table.loc["no", "gain"] == last.result["validation"]["gain"] > 0
    assert "First one" in run_command("saved").stdout
    run_command("saved", "--out", tmp_path / "settings.yml")
    document = yaml.safe_load((tmp_path / "settings.yml").read_text())
    assert document == json.loads(run_command("saved", "--format", "json").stdout)
    assert [row["search_template"] for row in document["corpora"]] == [first.search_template(), last.search_template()]

    # The two corpora are the same, so the first one's gain carries over whole, and the baseline changes nothing.
    gains = transfer(url=main_url).set_index(["source", "target"])["gain"]
    assert gains["First one", "no"] == pytest.approx(first.result["validation"]["gain"], abs=0.01)
    assert gains["no", "First one"] == 0
    with pytest.raises(RunError, match="two or more"):
        transfer("no")


def test_names_that_would_share_a_folder_are_refused_before_any_work(tmp_path):
    studies = [
        write_study(tmp_path / str(position), name=name, queries=2) for position, name in enumerate(["A b", "a-b"])
    ]
    with pytest.raises(StudyError, match="'A b' and 'a-b'"):
        tune_all(studies, url="http://127.0.0.1:1")


def test_with_nothing_saved_the_table_is_empty():
    assert saved().empty
    with pytest.raises(RunError, match="neither a run folder nor"):
        saved("shop")


def test_lengths_skip_empty_fields_and_trust_no_pool():
    snapshot = Snapshot(2, dfs=False)
    snapshot.statistics["text"] = FieldStatistics(np.array([1, 2]), np.array([2, 10]), np.zeros((0, 2)))
    snapshot.terms["text"] = [FieldTerms(*np.zeros((3, 0)), np.array(part)) for part in ([2, 0], [2, 8])]
    assert length_statistics(snapshot) == {"text": {"documents": 3, "mean": 4, "median": 2, "spread": 0.707}}
    pooled = length_statistics(replace(snapshot, pools={}))
    assert pooled == {"text": {"documents": 3, "mean": 4, "median": None, "spread": None}}


@pytest.fixture
def source(tmp_path):
    result = json.loads((Path(__file__).parents[2] / "runs/format-1/result.json").read_text())
    result["settings"] = {"tuned": {"form": "bm25/cross_fields", "values": VALUES | {"tie_breaker": 0.3}}}
    result["index"]["lengths"] = THEIRS
    (tmp_path / "result.json").write_text(json.dumps(result))
    return Run(tmp_path)


def searched_configs(tmp_path, k1_factor=False, **keys):
    study = load_study(write_study(tmp_path / "study", queries=2, **keys))
    engine = Engine("opensearch", (3, 5), k1_factor, None)
    return build_configs(study, corpus_definition(study), engine, [Query("q", "oak desk")]).searched


def test_a_warm_start_pairs_fields_by_length(source, tmp_path):
    ours = {"body": {"mean": 90, "spread": 0.8}, "name": {"mean": 3, "spread": 0.2}}
    start = warm_start_from(source, searched_configs(tmp_path, fields=["body", "name"]), ours)
    assert start.form == "bm25/cross_fields"
    body, name = {"k1.body": 2, "b.body": 0.8, "boost.body": 1}, {"k1.name": 0.5, "b.name": 0.2, "boost.name": 0.5}
    assert start.values == pytest.approx(body | name | {"tie_breaker": 0.3})


def test_without_lengths_only_names_pair_and_the_studys_ranges_hold(source, tmp_path):
    start = warm_start_from(
        source, searched_configs(tmp_path, fields=["text", "other"], parameters={"k1.text": [0.5, 1.5]}), None
    )
    assert [start.values[name] for name in ("k1.text", "b.text", "k1.other", "boost.other")] == [1.5, 0.8, 1.25, 1]


def test_boosts_make_up_for_the_other_engines_factor(source, tmp_path):
    values = warm_start_from(source, searched_configs(tmp_path, k1_factor=True), THEIRS).values
    assert values["boost.title"] * 1.5 / (values["boost.text"] * 3) == pytest.approx(0.5)


@pytest.mark.parametrize("keys", [{"model": "bm25f"}, {"model": "bm25plus"}, {"model": "tfidf"}, {"by_length": True}])
def test_a_warm_start_fits_every_model(source, tmp_path, keys):
    searched = searched_configs(tmp_path, **keys)[-1:]
    values = warm_start_from(source, searched, THEIRS).values
    assert all(parameter.low <= values[name] <= parameter.high for name, parameter in searched[0].parameters.items())
    assert values["boost.title"] / values["boost.text"] == 0.5


def test_a_name_wins_over_a_length():
    ours = {"title": {"mean": 300}, "tags": {"mean": 4}}
    assert pair_fields(list(ours), list(THEIRS), ours, THEIRS) == {"title": "title", "tags": "title"}
