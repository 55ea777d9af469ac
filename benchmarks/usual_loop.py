"""The loop that other tuners run: close the index, update the similarity, reopen it, and call `_rank_eval` once."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.cluster.client import Cluster
from harness.ranking.config import RankingConfig
from harness.ranking.definition import SIMILARITY_PREFIX, flatten
from harness.ranking.parameters import Settings
from harness.ranking.template import fill
from harness.runs.run import Labelled

WARM_UP_TRIALS = 10


@dataclass(frozen=True)
class Loop:
    seconds: float  # The mean of one trial. Choosing the trial's settings is not counted.
    settings: list[Settings]
    scores: list[list[list[float]]]  # [trial][query][rank]


def random_settings(config: RankingConfig, count: int, seed: int = 0) -> list[Settings]:
    random = np.random.default_rng(seed)

    def draw(low: float, high: float, log: bool) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))) if log else random.uniform(low, high))

    parameters = config.parameters.values()
    return [Settings(config.name, {p.name: draw(p.low, p.high, p.log) for p in parameters}) for _ in range(count)]


def run_loop(
    cluster: Cluster,
    index: str,
    config: RankingConfig,
    queries: Sequence[Labelled],
    trials: int,
    warm_up: int = WARM_UP_TRIALS,
) -> Loop:
    """`index` must be the benchmark's own, with a similarity for each field."""
    ratings = [
        [{"_index": index, "_id": document, "rating": int(grade)} for document, grade in labelled.grades.items()]
        for labelled in queries
    ]
    settings = random_settings(config, warm_up + trials)
    seconds, scores = [], []
    for trial in settings:
        requests = [
            {
                "id": labelled.query.id,
                "request": fill(config.template.body(labelled.query), trial.values),
                "ratings": rated,
            }
            for labelled, rated in zip(queries, ratings, strict=True)
        ]
        body = {"requests": requests, "metric": {"dcg": {"k": 10, "normalize": True}}}
        started = time.perf_counter()
        cluster.request("POST", f"/{index}/_close")
        cluster.request(
            "PUT", f"/{index}/_settings", body=flatten(config.change(trial.values).similarities, SIMILARITY_PREFIX)
        )
        cluster.request("POST", f"/{index}/_open", params={"wait_for_active_shards": 1})
        answer = cluster.request("POST", f"/{index}/_rank_eval", body=body, timeout=1800)
        seconds.append(time.perf_counter() - started)
        if answer["failures"]:
            raise SystemExit(f"_rank_eval failed: {str(answer['failures'])[:300]}")
        scores.append(
            [[hit["hit"]["_score"] for hit in answer["details"][labelled.query.id]["hits"]] for labelled in queries]
        )
    return Loop(float(np.mean(seconds[warm_up:])), settings[warm_up:], scores[warm_up:])
