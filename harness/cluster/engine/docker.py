"""Running an engine from the bundled Compose files."""

import os
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

from harness.cluster.engine import relay
from harness.cluster.engine.versions import TITLES
from harness.util.errors import EngineError
from harness.util.locations import bundled_dir
from harness.util.progress import step


def new_project() -> str:
    """A Compose project name that no container of the user's can have. It also names the cluster."""
    return f"bm25-harness-{uuid.uuid4().hex[:12]}"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _compose(files: list[str], project: str, arguments: list[str], variables: dict[str, str]) -> None:
    named = [part for file in files for part in ("--file", str(bundled_dir("docker") / f"{file}.yaml"))]
    finished = subprocess.run(
        ["docker", "compose", *named, "--project-name", project, *arguments],
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if finished.returncode:
        reason = finished.stderr.strip()
        if secret := variables.get("RELAY_SECRET"):
            reason = reason.replace(secret, "***")
        raise EngineError(f"`docker compose {arguments[0]}` failed:\n{reason[-2000:]}")


def require_docker() -> None:
    if not shutil.which("docker"):
        raise EngineError("Docker is not installed. `engine up` with no options runs OpenSearch without it.")


def start(engine: str, release: str, project: str, port: int, secret: str | None) -> None:
    files = [engine]
    variables = {"ENGINE_VERSION": release, "ENGINE_PORT": str(port), "ENGINE_CLUSTER_NAME": project}
    if secret:
        files.append("relay")
        variables |= {
            "ENGINE_SERVICE": engine,
            "ENGINE_HTTP_HOST": "127.0.0.1",
            "ENGINE_INNER_PORT": str(relay.CONTAINER_PORT),
            "RELAY_SECRET": secret,
            # Unlike a mounted file, this needs no folder shared with Docker's virtual machine.
            "RELAY_SOURCE": Path(relay.__file__).read_text(encoding="utf-8"),
        }
    with step(f"Starting {TITLES[engine]} {release} in Docker"):
        _compose(files, project, ["up", "--detach", "--wait"], variables)


def stop(engine: str, project: str) -> None:
    require_docker()
    _compose([engine], project, ["down", "--volumes", "--remove-orphans"], {})
