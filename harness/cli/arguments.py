"""Arguments and options that mean the same in several commands."""

from collections.abc import Callable
from typing import Annotated

import typer

from harness.util.errors import StudyError
from harness.util.progress import paused

RUN_HELP = "A run folder, or a study's name for its latest run."
Step = Annotated[
    str | None, typer.Option(help="The most that it may cost: query, in-place or rebuild. By default as recommended.")
]
RunName = Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)]
StudyOrRun = Annotated[str, typer.Argument(metavar="STUDY_OR_RUN", help="A study file, or a run's folder or name.")]
ShownFields = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Show this field too. Repeatable.")]
ReadOnly = Annotated[bool, typer.Option("--read-only", help="Create nothing on the cluster.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Groups = Annotated[bool, typer.Option("--groups", help="Show each query group too.")]
Queries = Annotated[str | None, typer.Option(metavar="FILE", help="The queries, where the judgments name them by id.")]
Columns = Annotated[list[str] | None, typer.Option(metavar="ROLE=NAME,...", help="Name columns, as in doc_id=sku.")]


def asking(yes: bool, otherwise: str = "Nothing was changed") -> Callable[[str], bool]:
    """A callback that shows what is about to happen, and ends the command unless the user agrees."""

    def confirm(description: str) -> bool:
        typer.echo(description)
        try:
            with paused():
                agreed = yes or input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
        except EOFError:
            raise StudyError(f"{otherwise}, since nobody answered. Pass --yes to go ahead unasked.") from None
        if not agreed:
            typer.echo(f"{otherwise}.")
            raise typer.Exit(1)
        return True

    return confirm


def assignments(option: str, given: list[str] | None) -> dict[str, str]:
    """Read `a=1,b=2`, given once or several times. A comma counts only where another assignment follows."""
    found = {}
    for entry in given or []:
        for part in entry.split(",") if entry.count("=") > 1 else [entry]:
            name, equals, value = part.partition("=")
            if not equals:
                raise StudyError(f"--{option} takes NAME=VALUE, not '{part}'.")
            found[name.strip()] = value.strip()
    return found
