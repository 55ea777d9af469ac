"""The commands that a report gives."""

import json
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from harness.cli.app import build_app
from harness.reporting import deploying
from harness.reporting.write import render
from harness.runs.run import open_run


@pytest.fixture
def stored():
    return open_run(Path(__file__).parents[1] / "runs/format-1")


def adopted(run, index=None):
    run.result["verdict"] = "adopt"
    run.summary = replace(run.summary, index=replace(run.summary.index, name=index))
    return run


def test_keep_gives_no_command(stored):
    stored.result["verdict"] = "keep"
    assert "nothing to deploy" in render(stored) and "bm25-harness apply" not in render(stored)


def test_a_change_of_index_and_query_needs_both_and_no_template(stored):
    index, query = deploying.instructions(adopted(stored))
    assert index.command == "bm25-harness apply . --url URL --index INDEX"
    assert "only indices that are created later" in index.text and "corpus file" in index.text
    assert query.command == "bm25-harness export . --format search-template"
    assert "needs both" in render(stored) and "bm25-harness rollback . --url URL" in render(stored)


@pytest.mark.parametrize(("step", "cost"), [("in_place", "restarts"), ("rebuild", "Every document is copied")])
def test_the_recommended_step_says_what_it_costs(stored, step, cost):
    stored.summary = replace(adopted(stored).summary, step=step)
    assert cost in deploying.instructions(stored)[0].text


def test_a_cheaper_step_than_the_tuned_one_is_followed(stored, tmp_path):
    folder = shutil.copytree(stored.path, tmp_path / "run")
    shutil.copytree(folder / "baseline", folder / "query_only")
    (folder / "query_only/search_template.json").write_text('{"source": "another query"}')
    run = adopted(open_run(folder))
    settings = run.summary.settings | {"query_only": run.settings("tuned")}
    run.summary = replace(run.summary, settings=settings, step="query")
    run.result["recommended"] = "query_only"
    assert [each.command.split()[1] for each in deploying.instructions(run)] == ["export"]


def test_a_gain_on_titles_gets_no_command(stored):
    stored.summary = replace(adopted(stored).summary, caveat="titles")
    assert deploying.instructions(stored) == [] and not deploying.undoing(stored)


def test_an_index_name_stays_one_word_in_a_shell_and_text_in_markdown(stored):
    name = "a;b$(echo)`echo`'&"
    command = deploying.instructions(adopted(stored, name))[0].command
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True, check=True)
    assert words.stdout.splitlines()[-2:] == ["--index", name]
    blocks = MarkdownIt("commonmark").parse(render(stored, markdown=True))
    assert next(token.content for token in blocks if token.type == "code_block") == f"{command}\n"


def test_a_change_of_the_query_alone_leaves_the_index_and_its_command_works(run, monkeypatch):
    (instruction,) = deploying.instructions(run)
    assert "The index stays as it is" in instruction.text and not deploying.undoing(run)
    monkeypatch.chdir(run.path)
    printed = CliRunner().invoke(build_app(), shlex.split(instruction.command)[1:]).stdout
    assert json.loads(printed) == run.search_template() != run.search_template("baseline")
