"""The Markdown summary, the `report` command, and what they leave alone."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from harness.cli.commands.report import commands
from harness.reporting.markdown import as_text
from harness.reporting.write import report
from harness.runs.verifying import verify
from harness.util.errors import RunError
from tests.reporting.hostile import GROUP, NAME

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def plain_texts(markdown):
    """The text of each block, which must hold no markup but code spans."""
    inlines = [token.children for token in MARKDOWN.parse(markdown) if token.type == "inline"]
    return ["".join(token.content for token in inline if token.type in ("text", "code_inline")) for inline in inlines]


PIECES = [*"ab1 \n*_`|\\<>[]()!#&;~$-+=.:@", "http://", "www.", "<b>", "&amp;", "检"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip))
def test_any_text_stays_text_in_a_paragraph_and_in_a_cell(text):
    expected = " ".join(text.split())
    assert plain_texts(as_text(text)) == [expected]
    assert plain_texts(f"| {as_text(text)} | z |\n| --- | --- |") == [expected, "z"]


def test_links_and_mentions_are_disarmed():
    assert as_text("ask @someone of #12 at www.example.org") == "ask ` @someone ` of ` #12 ` at ` www.example.org `"
    assert as_text("nDCG@10 with tie_breaker") == "nDCG@10 with tie_breaker"


def test_the_summary_holds_the_verdict_and_users_text_as_text(run):
    summary = run.read("summary.md").decode()
    texts = plain_texts(summary)
    assert texts[:2] == [f"{NAME}: adopt the tuned settings", run.reason]
    assert any(text.startswith(GROUP) for text in texts)
    assert f"{run.result['validation']['tuned']:.4f}" in texts
    assert not any(tag in MARKDOWN.render(summary) for tag in ("<b>", "<i>", "<u>", "<img", "<script", "<a ", "\x1b"))


def test_the_report_comes_from_the_folder_alone(run, tmp_path):
    moved = shutil.copytree(run.path, tmp_path / "moved")
    assert report(moved, out=tmp_path / "page.html").read_bytes() == run.read("report.html")
    assert report(moved, markdown=True, out=tmp_path).read_bytes() == run.read("summary.md")
    (moved / "report.html").unlink()
    assert report(moved) == moved / "report.html"
    assert verify(moved).ok


@pytest.mark.parametrize("name", ["", "report.html", "result.json", "manifest.json", "tuned/index_template.json"])
def test_no_file_of_a_run_is_replaced(run, name):
    with pytest.raises(RunError, match="part of a run"):
        report(run, out=run.path / name)
    assert verify(run).ok


def test_a_run_without_evidence_still_has_a_report(run, tmp_path):
    bare = shutil.copytree(run.path, tmp_path / "bare")
    (bare / "evidence.json").unlink()
    page = report(bare, out=tmp_path).read_text()
    assert "Not checked in this run" in page and "Not measured in this run" in page


def test_the_command_prints_the_findings_or_the_summary(run):
    shown = CliRunner().invoke(commands, [str(run.path)], color=True).output
    assert "Finding: Some relevant documents share no term with their query." in shown
    assert "@someone" in shown and "\x1b" not in shown
    assert shown.endswith(f"Report: {run.path / 'report.html'}\n")
    assert CliRunner().invoke(commands, [str(run.path), "--markdown"]).output == run.read("summary.md").decode()
