"""Another run of the harness as the system to compare with."""

from pathlib import Path

from harness.data.splits.text import plain_text
from harness.runs import registry
from harness.runs.run import Labelled, Run, open_run
from harness.tools.compare.run_files import Scored
from harness.util.errors import RunError


def as_run(other: object) -> Run | None:
    """The run that `other` is, or names by its folder or its study. None for a file of rankings or a search."""
    if isinstance(other, Run):
        return other
    path = Path(str(other))
    is_saved = not path.exists() and isinstance(other, str | Path) and registry.history(str(other))
    is_result = path.name == "result.json" and (path.parent / "queries.jsonl").is_file()
    return open_run(path) if isinstance(other, str | Path) and (path.is_dir() or is_result or is_saved) else None


def hits_of(run: Run, other: Run) -> tuple[list[Labelled], dict[str, Scored], list[str]]:
    """The validation queries of `run` that `other` neither lacks nor learnt from, its hits by their ids, and notes.

    Queries are matched by text and parameters, as two studies may number them differently.
    """
    side = other.recommended
    by_text = {(plain_text(row.query.text), str(row.query.params)): row for row in other.queries}
    by_id = {row.query.id: row for row in other.queries}
    theirs = {}
    for row in run.queries:
        same = by_id.get(row.query.id)
        match = same if same and same.query.text == row.query.text else None
        if match := match or by_text.get((plain_text(row.query.text), str(row.query.params))):
            theirs[row.query.id] = match
    validation = run.labelled("validation")
    shared = [row for row in validation if row.query.id in theirs]
    unseen = [row for row in shared if side == "baseline" or theirs[row.query.id].split == "validation"]
    if not unseen:
        cause = "was tuned on all of them" if shared else "has none of them"
        raise RunError(
            f"Runs are compared on the validation queries of {run.path}, and {other.path} {cause}. "
            "Tune both on the same queries with the same seed."
        )
    notes = [f"The other system is the run {other.path}, with its {side} settings, scored by this run's grades."]
    if len(unseen) < len(validation):
        notes.append(
            f"Of {len(validation):,} validation queries, {len(validation) - len(shared):,} are left out as the other "
            f"run lacks them, and {len(shared) - len(unseen):,} as it was tuned on them."
        )
    depth, their_depth = (max(measure.depth for measure in one.study.measures) for one in (run, other))
    if their_depth < depth:
        notes.append(f"The other run kept only {their_depth} hits a query, which counts against it in deeper metrics.")
    rankings = other.rankings[side]
    return unseen, {id_: [(key, None) for key in rankings[row.query.id]] for id_, row in theirs.items()}, notes
