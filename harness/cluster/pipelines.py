"""OpenSearch's default search pipeline, which every `_search` and `_msearch` on an index passes through."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.cluster.client import Cluster
from harness.util.errors import ClusterError, NotReplayableError

DEFAULT_PIPELINE = "index.search.default_pipeline"
_STAGES = ("request_processors", "phase_results_processors", "response_processors")
# The first adds a filter, and the second changes neither hits nor scores.
_REPLAYABLE = ("filter_query", "rename_field")


@dataclass(frozen=True)
class SearchPipeline:
    name: str
    processors: list[Mapping[str, Any]] | None  # None if the credentials may not read them.

    @property
    def filters(self) -> list[Mapping[str, Any]]:
        return [step["filter_query"]["query"] for step in self.processors or () if "filter_query" in step]

    def check_replayable(self) -> None:
        if self.processors is None:
            raise NotReplayableError(f"the search pipeline '{self.name}', which these credentials may not read")
        if others := [kind for step in self.processors for kind in step if kind not in _REPLAYABLE]:
            raise NotReplayableError(f"the {others[0]} processor of the search pipeline '{self.name}'")


def default_pipeline(cluster: Cluster, settings: Mapping[str, Any]) -> SearchPipeline | None:
    """The search pipeline that an index's flat settings name."""
    name = settings.get(DEFAULT_PIPELINE, "_none")
    if name == "_none":
        return None
    try:
        body = cluster.request("GET", f"/_search/pipeline/{name}").get(name, {})
    except ClusterError as error:
        if error.status not in (400, 401, 403, 404, 405):
            raise
        return SearchPipeline(name, None)
    return SearchPipeline(name, [step for stage in _STAGES for step in body.get(stage, [])])
