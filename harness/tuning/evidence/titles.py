"""Titles for the documents that the report shows."""

from harness.cluster.coverage import find_documents
from harness.ranking.field_values import TITLE_NAMES, excerpt
from harness.runs.shown_hits import SHOWN_HITS, missed_relevant
from harness.tuning.confirming import Confirmation, HitsByVariant
from harness.tuning.queries import JudgedQueries
from harness.tuning.workspace import Workspace

_MOST_TITLES = 30_000
_LONGEST_TITLE = 1000
_LONGEST_EXCERPT = 160  # Of a field that stands in for a title.


def fetch_titles(workspace: Workspace, judged: JudgedQueries, confirmation: Confirmation) -> dict[str, str]:
    """Each shown document's title: a field named like one, or else the first searched field that has text."""
    definition, target = workspace.provider.definition, confirmation.targets["baseline"]
    searched = [definition.field(name).source for name in workspace.configs.scored_fields]
    named = [path for path in searched if path.rpartition(".")[2].lower() in TITLE_NAMES]
    likely = list(dict.fromkeys([*named, *TITLE_NAMES]))
    is_titled = bool(named) or any(name in definition.fields for name in TITLE_NAMES)

    titles: dict[str, str] = {}
    waiting = _shown_keys(judged, confirmation.hits)
    for paths in [likely, searched] if is_titled else [likely + searched]:
        found = find_documents(target, definition, waiting, paths)
        for key, hit in found.items():
            source = hit.get("_source", {})
            excerpts = (excerpt(source, path, _LONGEST_TITLE if path in likely else _LONGEST_EXCERPT) for path in paths)
            if title := next(filter(None, excerpts), None):
                titles[key] = title
        waiting = found.keys() - titles.keys()
    return titles


def _shown_keys(judged: JudgedQueries, hits: HitsByVariant) -> set[str]:
    """The documents that the report shows. If there are too many, queries whose relevant hits moved come first."""
    moved: list[list[str]] = []
    still: list[list[str]] = []
    for labelled in judged.on("validation") + judged.on("train"):
        before, after = (
            [hit.key for hit in hits[variant][labelled.query.id][:SHOWN_HITS]] for variant in ("baseline", "tuned")
        )
        same = list(map(labelled.grades.get, before)) == list(map(labelled.grades.get, after))
        (still if same else moved).append([*before, *after, *missed_relevant(labelled.grades, before, after)])
    keys: set[str] = set()
    for shown in moved + still:
        if len(keys) < _MOST_TITLES:
            keys.update(shown)
    return keys
