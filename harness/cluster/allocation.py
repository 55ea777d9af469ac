"""Whether a new shard would get a node. One that does not turns the cluster red, so this is read beforehand."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from harness.cluster.client import Cluster
from harness.cluster.indices import store_size
from harness.ranking.definition import flatten, is_true
from harness.util.errors import ClusterError

NO_NODE = "no_node"
_SETTINGS = "cluster.routing.allocation."
_UNITS = "bkmgtp"


def _bytes(size: str) -> float | None:
    found = re.fullmatch(rf"([\d.]+)\s*([{_UNITS}])b?", size.strip().lower())
    return float(found[1]) * 1024 ** _UNITS.index(found[2]) if found else None


def reserved_bytes(watermark: str, headroom: str, total: int) -> float:
    """What a watermark keeps free on a disk. It is a size, or a percentage or ratio that `headroom` caps."""
    if (size := _bytes(watermark)) is not None:
        return size
    used = float(watermark.removesuffix("%")) / (100 if watermark.endswith("%") else 1)
    cap = _bytes(headroom)
    return min(total * (1 - used), total if cap is None else cap)


class Allocation:
    """What the credentials may not read counts as no obstacle."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def check_new_index(self) -> None:
        if self._settings.get("enable", "all").lower() == "none":
            cause = f"{_SETTINGS}enable is none"
        elif (disks := self._disks()) and all(self._room(disk, "high") < 0 for disk in disks.values()):
            cause = "every data node is past the high disk watermark"
        else:
            return
        raise ClusterError(f"A scratch index would get no node and turn the cluster red: {cause}.", kind=NO_NODE)

    def fits_clone(self, index: str) -> bool:
        """A clone must go on its source's nodes, and unlike an empty index is held to the low watermark too."""
        if not (disks := self._disks()):
            return True
        shards = self._read(f"/{index}/_search_shards", filter_path="shards.node,shards.primary").get("shards", [])
        nodes = {copy["node"] for copies in shards for copy in copies if copy["primary"]}
        size = store_size(self._cluster, index) or 0
        return all(
            self._room(disks[node], "low") >= 0 and self._room(disks[node], "high") >= size
            for node in nodes & disks.keys()
        )

    @cached_property
    def _settings(self) -> dict[str, Any]:
        shown = f"*.{_SETTINGS}enable,*.{_SETTINGS}disk"
        levels = self._read("/_cluster/settings", include_defaults="true", filter_path=shown)
        return {
            key.removeprefix(_SETTINGS): value
            for level in ("defaults", "persistent", "transient")
            for key, value in flatten(levels.get(level, {})).items()
        }

    def _disks(self) -> dict[str, Mapping[str, int]]:
        """The disk use of each node where the watermarks apply."""
        if not is_true(self._settings.get("disk.threshold_enabled")):
            return {}
        nodes = self._read("/_nodes/data:true/stats/fs", filter_path="nodes.*.fs.total").get("nodes", {})
        if len(nodes) == 1 and not is_true(self._settings.get("disk.watermark.enable_for_single_data_node", True)):
            return {}
        return {name: node["fs"]["total"] for name, node in nodes.items()}

    def _room(self, disk: Mapping[str, int], level: str) -> float:
        watermark = self._settings.get(f"disk.watermark.{level}", "100%")
        headroom = self._settings.get(f"disk.watermark.{level}.max_headroom", "")
        return disk["available_in_bytes"] - reserved_bytes(watermark, headroom, disk["total_in_bytes"])

    def _read(self, path: str, **params: str) -> Any:
        try:
            return self._cluster.request("GET", path, params=params)
        except ClusterError as error:
            if error.status is None:
                raise
            return {}
