"""The process behind `packages.install`. It follows one order, and ends with its parent."""

import asyncio
import os
import re
import shutil
import threading
from pathlib import Path

import rattler
from filelock import FileLock

from harness.cluster.engine import children
from harness.cluster.engine.packages import COMPLETE


async def _download(prefix: Path, downloads: Path, channel: str, specs: list[str]) -> None:
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "listings"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def _install(*, prefix: str, downloads: str, channel: str, specs: list[str], without: list[str]) -> None:
    target = Path(prefix)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if (target / COMPLETE).exists():
            return
        if target.exists():
            shutil.rmtree(target)
        asyncio.run(_download(target, Path(downloads), channel, specs))
        for folder in without:
            shutil.rmtree(target / folder, ignore_errors=True)
        (target / COMPLETE).touch()


def _exit_with_parent() -> None:
    children.wait_for_parent()
    os._exit(1)


def main() -> None:
    order = children.read_order()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _install(**order)
    except Exception as error:  # rattler's errors share no base class.
        # A private mirror's address may hold a password or a token.
        print(re.sub(r"(?<=://)[^/\s]*@|/t/[^/\s]+", "", str(error)), flush=True)
    os._exit(0)  # The thread above holds standard input, which would block a normal exit.


if __name__ == "__main__":
    main()
