"""The manual agrees with itself and with the code."""

import re
import runpy
from pathlib import Path

import pytest

import harness

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
GENERATOR = runpy.run_path(str(ROOT / "scripts/command_reference.py"))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"```.*?```", "", read(page), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page
def test_links_lead_to_a_page_and_a_heading(page):
    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)) if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in read(PAGES[0])] == []


def test_the_command_reference_is_current():
    assert read(GENERATOR["PAGE"]) == GENERATOR["reference"](), "Run: python scripts/command_reference.py"


@each_page
def test_examples_use_commands_and_options_that_exist(page):
    commands = dict(GENERATOR["all_commands"]())
    for example in re.findall(r"^(?: {4}|\$ )?bm25-harness ([^#|\n]+)", read(page), re.MULTILINE):
        names = [name for name in commands if f"{example} ".startswith(f"{name} ")]
        assert names, example
        options = {option for param in commands[names[0]].params for option in (*param.opts, *param.secondary_opts)}
        assert set(re.findall(r"--[a-z][a-z0-9-]*", example)) <= options, example


@each_page
def test_examples_use_public_python_names(page):
    imported = {
        name.strip() for line in re.findall(r"from harness import (.+)", read(page)) for name in line.split(",")
    }
    assert imported | set(re.findall(r"(?<![\w-])harness\.(\w+)", read(page))) <= set(harness.__all__)


@pytest.mark.parametrize("name", harness.__all__)
def test_each_public_name_is_callable_and_documented(name):
    assert callable(getattr(harness, name))
    assert re.search(rf"`{name}\b", read(ROOT / "docs/api.md"))


def test_the_names_in_the_api_pages_tables_exist():
    functions, members = read(ROOT / "docs/api.md").split("\n## ")[:2]

    def names(section, column):
        cells = [line.split("|")[column] for line in section.splitlines() if line.startswith("|")]
        return set(re.findall(r"`(\w+)", " ".join(cells)))

    run = harness.open_run(next((ROOT / "tests/runs/format-1").rglob("manifest.json")).parent)
    assert "tune" in names(functions, 2) and "verdict" in names(members, 1)
    assert names(functions, 2) <= set(harness.__all__)
    assert names(members, 1) <= set(dir(run))
