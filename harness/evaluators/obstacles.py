"""Whether a study will replay, told from its query and mappings without a request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from harness.cluster.capture.documents import check_readable
from harness.cluster.pipelines import SearchPipeline
from harness.data.types import Query
from harness.ranking.config import RankingConfig
from harness.replay.planner import ObstaclesError, Planner, check_share
from harness.replay.tokens import Token
from harness.util.errors import NotReplayableError


def replay_obstacles(
    configs: Mapping[str, RankingConfig], queries: Sequence[Query], pipeline: SearchPipeline | None = None
) -> list[str]:
    """What would make the study run live, each as the end of "Replay cannot reproduce ...". Empty if nothing would."""
    obstacles: list[str] = []
    for config in configs.values():
        with _noted_in(obstacles):
            planner = Planner(config, _words)
            check_share(planner.plan_all(queries)[1], queries)
            planner.ordering()
        with _noted_in(obstacles):
            check_readable(config.definition, [config.definition.field(s.field) for s in config.scorers_used])
    if pipeline:
        with _noted_in(obstacles):
            pipeline.check_replayable()
    return list(dict.fromkeys(obstacles))


def _words(analyzer: str, text: str) -> list[Token]:
    """A stand-in for the engine's analysis."""
    return [Token(word, position) for position, word in enumerate(text.split())]


@contextmanager
def _noted_in(obstacles: list[str]) -> Iterator[None]:
    try:
        yield
    except NotReplayableError as error:
        obstacles += error.obstacles if isinstance(error, ObstaclesError) else [str(error)]
