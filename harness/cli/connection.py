"""The options that every command takes to reach a cluster."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cluster.connection import Connection

_OPTIONS: dict[str, tuple[Any, Any, str]] = {
    "url": (
        str | None,
        None,
        "The cluster's URL. Credentials come from BM25_HARNESS_USER, _PASSWORD, _API_KEY, _TOKEN.",
    ),
    "cloud_id": (str | None, None, "An Elastic Cloud ID, in place of --url."),
    "ca_file": (Path | None, None, "Trust the certificate authority in this PEM file."),
    "client_cert": (Path | None, None, "Present the client certificate in this PEM file."),
    "client_key": (Path | None, None, "The client certificate's key, if it is in a file of its own."),
    "insecure": (bool, False, "Do not verify the cluster's certificate."),
    "aws_region": (str | None, None, "Sign requests with AWS SigV4 for this region."),
    "aws_service": (str | None, None, "The service to sign for. The default is es."),
    "max_rate": (float | None, None, "Send at most this many searches and other requests a second."),
}


def with_connection(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's `connection: Connection` parameter into the options. Put it below `@commands.command()`."""
    signature = inspect.signature(command, eval_str=True)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "connection"]
    for name, (kind, default, text) in _OPTIONS.items():
        annotation = Annotated[kind, typer.Option(f"--{name.replace('_', '-')}", help=text)]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )

    @functools.wraps(command)
    def connected(**arguments: Any) -> None:
        connection = Connection(**{name: arguments.pop(name) for name in _OPTIONS})
        command(connection=connection, **arguments)

    connected.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    connected.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return connected
