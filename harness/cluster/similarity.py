"""Changing an index's similarity settings, which the engines take only while its shards are down."""

import contextlib
import time
from collections.abc import Mapping
from typing import Any

from harness.cluster.client import Cluster
from harness.cluster.indices import count
from harness.ranking.definition import SIMILARITY_PREFIX, IndexDefinition
from harness.util.errors import ClusterError
from harness.util.progress import notice

_REFUSALS = (400, 401, 403, 404, 405, 410, 501)
_RECOVERY_SECONDS = 600
_SNAPSHOT_SECONDS = 3600


class RestartRefusedError(ClusterError):
    """The cluster allows no way to restart an index's shards. The index is as it was."""


def similarity_update(before: IndexDefinition, after: IndexDefinition) -> dict[str, Any]:
    """The settings that turn one's similarities into the other's; None removes a key."""
    keys = sorted(key for key in {*before.settings, *after.settings} if key.startswith(SIMILARITY_PREFIX))
    changed = any(str(before.settings.get(key)) != str(after.settings.get(key)) for key in keys)
    return {key: after.settings.get(key) for key in keys} if changed else {}


def update_static(cluster: Cluster, index: str, settings: Mapping[str, Any]) -> float:
    """Apply static settings and wait until the index is searchable. Returns the seconds that it was down at most."""
    reopens = cluster.info.distribution == "elasticsearch" and cluster.info.release >= (8, 12)
    refusals = []
    for restart in (_by_reopening, _by_closing) if reopens else (_by_closing, _by_reopening):
        try:
            began = restart(cluster, index, settings)
        except RestartRefusedError as error:
            refusals.append(error)
            continue
        count(cluster, index)
        return time.monotonic() - began
    raise refusals[0]


def _by_closing(cluster: Cluster, index: str, settings: Mapping[str, Any]) -> float:
    refused = False
    try:
        try:
            began = _close(cluster, index)
        except ClusterError as error:
            if refused := error.status in _REFUSALS or "closing indices is disabled" in str(error):
                raise RestartRefusedError(str(error), status=error.status, kind=error.kind) from None
            raise
        cluster.request("PUT", f"/{index}/_settings", body=settings)
    finally:
        if not refused:
            open_index(cluster, index)
    return began


def _close(cluster: Cluster, index: str) -> float:
    """Wait for any snapshot of the index to end, and return the time at which it was closed."""
    deadline, pause = time.monotonic() + _SNAPSHOT_SECONDS, 0.0
    while True:
        began = time.monotonic()
        try:
            cluster.request("POST", f"/{index}/_close", params={"wait_for_active_shards": 0})
            return began
        except ClusterError as error:
            if error.kind != "snapshot_in_progress_exception" or began > deadline:
                raise
        if not pause:
            notice(f"Waiting for a snapshot of '{index}' to end. The index stays open meanwhile.")
        time.sleep(pause := min(pause + 0.25, 15))


def _by_reopening(cluster: Cluster, index: str, settings: Mapping[str, Any]) -> float:
    began = time.monotonic()
    try:
        cluster.request("PUT", f"/{index}/_settings", params={"reopen": True}, body=settings)
    except ClusterError as error:
        if error.status in _REFUSALS and (error.status != 400 or "reopen" in str(error)):
            raise RestartRefusedError(str(error), status=error.status, kind=error.kind) from None
        raise
    # Credentials that may not read the health fall back on the retries of the next search.
    params = {"wait_for_status": "yellow", "timeout": f"{_RECOVERY_SECONDS}s"}
    with contextlib.suppress(ClusterError):
        cluster.request("GET", f"/_cluster/health/{index}", params=params, timeout=_RECOVERY_SECONDS + 30)
    return began


def open_index(cluster: Cluster, index: str) -> None:
    params = {"timeout": f"{_RECOVERY_SECONDS}s"}
    cluster.request("POST", f"/{index}/_open", params=params, timeout=_RECOVERY_SECONDS + 30)
