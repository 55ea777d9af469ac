"""All the commands, under one application."""

import importlib
import pkgutil
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from harness.cli import commands

_WORKFLOW = {
    "Tune": ("demo", "init", "check", "tune", "confirm"),
    "Read a run": ("report", "compare", "explain", "saved"),
    "Deploy": ("export", "push", "apply", "rollback", "ab"),
    "Guard against regressions": ("evaluate", "verify"),
    "Get judgments": ("judge", "sheet", "clicks"),
}


class _ByWorkflow(TyperGroup):
    """Lists the commands in the order of their use, each with its whole summary."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rest = [name for name in self.commands if not any(name in names for names in _WORKFLOW.values())]
        width = max(map(len, self.commands))
        for title, names in {**_WORKFLOW, "Housekeeping": rest}.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].get_short_help_str(sys.maxsize)) for name in names]
                )


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_ByWorkflow,
        help="Tune BM25 and field boosts for Elasticsearch and OpenSearch, with a held-out verdict.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").commands)
    return app
