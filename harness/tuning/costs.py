"""How long the parts of a study will take, from a few timed searches and the index's size."""

import random
import time
from dataclasses import dataclass, replace

from harness.cluster.provider import UserIndexProvider
from harness.evaluators import pooling
from harness.study.configs import RankingConfigs
from harness.study.schema import Study
from harness.tuning.queries import JudgedQueries
from harness.tuning.workspace import Workspace

_SAMPLE_SIZES = (3, 12, 48, 96)  # Each timed sample also warms the engine for the next.
_SAMPLING_SECONDS = 0.4
_UNTIMED_SEARCH_SECONDS = 0.0005

# Seen on two cores that the harness and the engine share.
_FIXED_SECONDS = 2.0  # Starting Python, and loading the libraries.
_WRITING_SECONDS = 1.0
_CLONE_SECONDS = 0.25
_INDEXED_BYTES_PER_SECOND = 5e6
_CAPTURED_BYTES_PER_SECOND = 5e6
_CAPTURE_SEARCHES = 4  # For each query: its phrases, filters and expanded terms, and the check of replay.
_POOLING_SEARCHES, _POOLED_DOCUMENTS = 4, 40  # For each query.
_BOUNDING_SEARCHES = 4  # Ruling out other documents takes as long as this many searches of each query.
_REPLAY_SECONDS_PER_RANKING = 1e-6
_TRIALS_PER_SIMILARITY = 4
_EVIDENCE_SEARCHES = 500
_USUAL_DOCUMENT_BYTES = 2000
_PACKING = 3  # A compressed corpus holds about this many times its size.


@dataclass(frozen=True)
class Costs:
    search_seconds: float  # Of one search among many.
    train: int
    validation: int
    index_bytes: float
    scored_share: float  # Of the index's text fields.
    changes_similarity: bool  # Whether scratch indices will be made.
    is_corpus: bool
    has_defaults: bool = False  # Whether the engine's defaults differ from today's settings, and are confirmed too.
    pooled_share: float | None = None  # Of the documents, where only pools of them are captured.

    @property
    def indexing_seconds(self) -> float:
        """To load the corpus, or to copy the index."""
        return self.index_bytes / _INDEXED_BYTES_PER_SECOND * (self.is_corpus or self.changes_similarity)

    def trial_seconds(self, queries: int) -> float:
        """Of a live trial."""
        return queries * self.search_seconds + self.changes_similarity * _CLONE_SECONDS / _TRIALS_PER_SIMILARITY

    def finishing_seconds(self, *, replays: bool) -> float:
        """To confirm the baseline, the winner and the cheaper steps' winners, and to write the run."""
        searches = (2 + self.has_defaults) * (everything := self.train + self.validation)
        if self.changes_similarity:
            searches += self.validation + (self.validation if replays else everything)
        elif replays and self.pooled_share is not None:
            searches += _BOUNDING_SEARCHES * everything
        return searches * self.search_seconds + 3 * _CLONE_SECONDS * self.changes_similarity + _WRITING_SECONDS

    def study_seconds(self, trials: int, *, replays: bool) -> float:
        """Of a whole `tune` command, with nothing cached."""
        if replays:
            queries = self.train + self.validation
            searching = (
                self.index_bytes * self.scored_share * (self.pooled_share or 1) / _CAPTURED_BYTES_PER_SECOND
                + (_CAPTURE_SEARCHES + _POOLING_SEARCHES * bool(self.pooled_share)) * queries * self.search_seconds
                + trials * queries * _REPLAY_SECONDS_PER_RANKING
            )
        else:
            searching = trials * self.trial_seconds(self.train)
        finishing = _EVIDENCE_SEARCHES * self.search_seconds + self.finishing_seconds(replays=replays)
        return _FIXED_SECONDS + self.indexing_seconds + searching + finishing


def guess_costs(study: Study, configs: RankingConfigs, judged: JudgedQueries, *, copies: bool = True) -> Costs:
    """Without a cluster, for a study of a corpus. `copies` says whether scratch indices may be made."""
    files = study.corpus.files() if study.corpus else []
    parameters = (parameter for config in configs.searched for parameter in config.parameters.values())
    return Costs(
        _UNTIMED_SEARCH_SECONDS,
        len(judged.split.train),
        len(judged.split.validation),
        sum(path.stat().st_size * (_PACKING if path.suffix in (".gz", ".zst", ".zip") else 1) for path in files),
        min(len(configs.scored_fields) / max(len(configs.baseline.definition.searchable), 1), 1),
        copies and any(parameter.in_similarity and not parameter.fixed for parameter in parameters),
        study.corpus is not None,
        configs.baseline.defaults != configs.baseline.current,
    )


def measure_costs(workspace: Workspace, judged: JudgedQueries, *, copies: bool) -> Costs:
    costs, provider = guess_costs(workspace.study, workspace.configs, judged, copies=copies), workspace.provider
    if isinstance(provider, UserIndexProvider):
        costs = replace(costs, index_bytes=provider.info.size_bytes or _USUAL_DOCUMENT_BYTES * provider.documents)
        if provider.documents > pooling.MAX_WHOLE_DOCUMENTS:
            pooled = _POOLED_DOCUMENTS * (costs.train + costs.validation)
            costs = replace(costs, pooled_share=min(pooled / provider.documents, 1))
    return replace(costs, search_seconds=_time_searches(workspace, judged))


def _time_searches(workspace: Workspace, judged: JudgedQueries) -> float:
    queries, target = [labelled.query for labelled in judged.on("train")], workspace.provider.target()
    sampler, baseline = random.Random(workspace.study.seed), workspace.configs.baseline.current
    for size in _SAMPLE_SIZES:
        live = workspace.live(sampler.choices(queries, k=size), workspace.study.measure.depth)
        started = time.monotonic()
        live.hits(target, [baseline])
        if (seconds := time.monotonic() - started) > _SAMPLING_SECONDS and size > _SAMPLE_SIZES[0]:
            break
    return seconds / size
