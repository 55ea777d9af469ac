"""Writing a run's report, from its folder alone."""

import os
from pathlib import Path

from harness.reporting.diagnosis.case import Case
from harness.reporting.diagnosis.findings import FINDINGS, findings_of
from harness.reporting.markdown import render_markdown
from harness.reporting.page import render_page
from harness.runs.result import FORMAT_VERSION
from harness.runs.run import Run, RunLike, is_recorded, open_run
from harness.util.errors import RunError
from harness.util.files import write_atomically, write_json

PAGE, SUMMARY = "report.html", "summary.md"


def write_report(run: Run) -> None:
    """Add the page, the summary and the findings to a run folder that has no manifest yet."""
    case = Case(run)
    findings = findings_of(case)
    write_json(run.path / FINDINGS, {"format_version": FORMAT_VERSION, "findings": findings})
    write_atomically(run.path / SUMMARY, render_markdown(case, findings).encode())
    write_atomically(run.path / PAGE, render_page(case, findings).encode())


def render(run: RunLike, *, markdown: bool = False) -> str:
    case = Case(open_run(run))
    return (render_markdown if markdown else render_page)(case, findings_of(case))


def report(run: RunLike, *, markdown: bool = False, out: str | os.PathLike[str] | None = None) -> Path:
    """Write the page, or the Markdown summary, to the file or folder `out`, and return its path.

    Without `out` it is the run's own copy, which is written only if it is missing.
    """
    run, name = open_run(run), SUMMARY if markdown else PAGE
    path = Path(run.path if out is None else out)
    if path.is_dir() or str(out).endswith(("/", os.sep)):
        path /= name
    if path.exists() and out is None:
        return path
    if path.exists() and is_recorded(path.resolve()):
        raise RunError(f"{path} is part of a run, and a run's files are never replaced. Choose another --out.")
    write_atomically(path, render(run, markdown=markdown).encode())
    return path
