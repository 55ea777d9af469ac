import json
import shutil

import pytest

import harness
from harness.runs.writing import write_manifest
from harness.util.errors import StudyError
from tests.support.made_up import run_command, write_study


@pytest.fixture(scope="module")
def original(main_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    study = write_study(folder, name="sealed", split={"test": 0.2, "nested": False})
    return harness.tune(study, url=main_url, out=folder / "run")


@pytest.fixture
def run(original, tmp_path):
    return harness.open_run(shutil.copytree(original.path, tmp_path / "run"))


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_runs_winner_scores_as_the_run_said(run, main_url):
    scored = harness.evaluate(run, url=main_url, against=run)
    assert scored.rows[0]["tuned"] == pytest.approx(run.result["validation"]["tuned"])
    assert scored.regression is None


def test_a_regression_exits_non_zero(run, main_url):
    done = run_command(
        "evaluate",
        run.path,
        "--set",
        "b=1",
        "--set",
        "boost.title=0.1",
        "--against",
        run.path,
        "--url",
        main_url,
        "--json",
    )
    assert done.returncode == 1
    assert "nDCG@10 (linear gain) fell by" in done.stderr
    values = json.loads(done.stdout)["settings"]["values"]
    assert (values["b.title"], values["b.text"], values["boost.title"]) == (1, 1, 0.1)


def test_settings_outside_the_engines_limits_are_refused(run, main_url):
    with pytest.raises(StudyError, match="between 0 and 1"):
        harness.evaluate(run, values={"b": 2}, url=main_url)


def test_test_queries_stay_sealed_until_they_are_asked_for(run, main_url):
    sealed = set(run.result["split"]["test"])
    assert sealed and not sealed & {*run.rankings["tuned"], *(labelled.query.id for labelled in run.queries)}
    first, second = (harness.evaluate(run, split="test", url=main_url) for _ in range(2))
    assert first.rows[0]["queries"] == len(sealed)
    assert first.rows[0]["gain"] > 0
    assert not any("opened" in note for note in first.notes)
    assert any("opened" in note for note in second.notes)


def test_an_untouched_run_verifies(run):
    assert run_command("verify", run.path).returncode == 0


def test_a_changed_file_is_named(run):
    edit(run.path / "tuned/search_template.json", lambda body: body.update(params={}))
    done = run_command("verify", run.path)
    assert done.returncode == 1
    assert "tuned/search_template.json was changed" in done.stderr


def test_a_flattered_figure_is_caught_even_with_new_hashes(run):
    edit(run.path / "result.json", lambda result: result["validation"].update(tuned=0.999))
    (run.path / "manifest.json").unlink()
    write_manifest(run.path)
    assert harness.verify(run.path).problems == [
        "'validation' in result.json is not what the rankings and grades give."
    ]


def test_changed_judgments_are_noticed(run):
    judgments = run.study.judgments.path
    before = judgments.read_text()
    judgments.write_text(before + "q0\td99\t1\n")
    try:
        (problem,) = harness.verify(run).problems
    finally:
        judgments.write_text(before)
    assert "judgments file" in problem
