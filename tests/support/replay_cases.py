"""Comparing replay with a real engine on generated cases.

For many seeds: python -m tests.support.replay_cases URL FIRST_SEED LAST_SEED
"""

import json
import math
import random
import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from unittest.mock import patch

from harness.cluster.client import connect
from harness.cluster.similarity import similarity_update, update_static
from harness.evaluators import pooling
from harness.evaluators.agreement import disagreement
from harness.evaluators.live import LiveEvaluator
from harness.evaluators.replay import ReplayEvaluator
from harness.ranking.definition import IndexChange
from harness.ranking.parameters import Settings
from harness.replay import planner
from harness.study.configs import build_configs
from harness.study.loading import load_study
from harness.util.errors import ClusterError, NotReplayableError, StudyError
from tests.support.replay_indices import UNTUNED, engine_of, random_index
from tests.support.replay_queries import QueryMaker, random_queries

TOLERANCE = 1e-5
MODELS = ("bm25", "bm25f", "bm25", "bm25plus", "bm25", "tfidf")  # By seed.


def study_of(**keys):
    return load_study({"name": "test", "index": "test", "judgments": "unread.tsv"} | keys)


def modules_of(cluster):
    nodes = cluster.request("GET", "/_nodes/plugins")["nodes"]
    return {module["name"] for node in nodes.values() for module in node["modules"]}


def vectors_of(cluster):
    """The engine's name, if it can search vectors."""
    nodes = cluster.request("GET", "/_nodes/plugins")["nodes"]
    has_plugin = any(plugin["name"] == "opensearch-knn" for node in nodes.values() for plugin in node["plugins"])
    return cluster.info.distribution if has_plugin or cluster.info.release >= (8, 12) else None


def random_settings(config, rng):
    def draw(parameter):
        if parameter.log:
            return math.exp(rng.uniform(math.log(parameter.low), math.log(parameter.high)))
        return rng.choice([parameter.low, parameter.high, *[rng.uniform(parameter.low, parameter.high)] * 4])

    return config.rounded({name: draw(parameter) for name, parameter in config.parameters.items()})


def _typed(query):
    return [query.params[name] for name in ("begun", "word", "full", "simple") if name in query.params]


def differences(queries, engine_hits, ranked, trial=0, skipped=()):
    found = (
        (query, disagreement(engine_hits[position], ranked.hits(trial, position), TOLERANCE))
        for position, query in enumerate(queries)
        if position not in skipped
    )
    return [f"'{query.text}' {_typed(query)}: {difference}" for query, difference in found if difference]


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    refusals: Counter = field(default_factory=Counter)
    clauses: Counter = field(default_factory=Counter)  # Words of the replayed queries, and whether on several shards.
    mismatches: list = field(default_factory=list)


@dataclass
class Case:
    keys: dict
    live: LiveEvaluator
    settings: Settings
    hits: list | None = None


def random_cases(cluster, provider, rng, model, count):
    """Studies of one index. They agree on k1, b and delta, so that one reopening serves them all."""
    modules = modules_of(cluster)
    similarity = {}
    for _ in range(count):
        maker = QueryMaker(rng, provider.definition, modules="analysis-common" in modules, combined=model == "bm25f")
        keys, queries = maker.study_keys(mustache="lang-mustache" in modules), random_queries(rng, 10)
        try:
            configs = build_configs(study_of(model=model, **keys), provider.definition, engine_of(cluster), queries)
        except StudyError as error:
            assert "nothing to tune" in str(error), error
            continue
        if UNTUNED in configs.baseline.tuned_fields:
            if not (tuned := [name for name in configs.baseline.tuned_fields if name != UNTUNED]):
                continue
            configs = build_configs(
                study_of(model=model, fields=tuned, **keys), provider.definition, engine_of(cluster), queries
            )
        config = rng.choice(configs.searched)
        values = {
            name: similarity.setdefault(name, value) if config.parameters[name].in_similarity else value
            for name, value in random_settings(config, rng).values.items()
        }
        yield Case(keys, LiveEvaluator(provider, configs.by_name, queries, 10), Settings(config.name, values))


def model_for(cluster, seed):
    model, engine = MODELS[seed % len(MODELS)], engine_of(cluster)
    if model == "bm25f":
        return model if engine.release >= ((8, 8) if engine.distribution == "elasticsearch" else (3, 2)) else "bm25"
    return model if "lang-painless" in modules_of(cluster) else "bm25"


def ask_engine(provider, cases):
    """On the index itself, as a copy would drop its deleted documents. It is put back as it was."""
    changes = [case.live.configs[case.settings.form].change(case.settings.values) for case in cases]
    changed = provider.definition.changed(
        IndexChange({k: v for change in changes for k, v in change.similarities.items()})
    )
    update_static(provider.cluster, provider.info.name, similarity_update(provider.definition, changed))
    for case in cases:
        try:
            (case.hits,) = case.live.hits(provider.target(), [case.settings])
        except ClusterError as error:
            if error.status not in (None, 400, 500):
                raise
    update_static(provider.cluster, provider.info.name, similarity_update(changed, provider.definition))


def compare(cluster, seed, tally, count=16, shards=None):
    rng, model = random.Random(seed), model_for(cluster, seed)
    modules, vectors = "analysis-common" in modules_of(cluster), vectors_of(cluster)
    with random_index(
        cluster, rng, modules=modules, combined=model == "bm25f", vectors=vectors, shards=shards
    ) as served:
        provider = served.provider(cluster)
        cases = list(random_cases(cluster, provider, rng, model, count))
        before = None
        while before != (before := provider.fingerprint()):  # A reopening may merge deleted documents away.
            ask_engine(provider, cases)
        for number, case in enumerate(cases):
            tally.counts["cases"] += 1
            replay = ReplayEvaluator(case.live)
            try:
                with (
                    patch.object(pooling, "MAX_WHOLE_DOCUMENTS", 0 if number % 4 == 3 else 1000),
                    patch.object(planner, "MAX_UNREPLAYED_SHARE", 0.9),
                ):
                    replay.capture(provider.target())
                if case.hits is not None:
                    replay.grow(case.hits)
                ranked = replay.rank([case.settings])
            except NotReplayableError as error:
                if case.hits is not None:
                    tally.refusals[str(error)] += 1
                    tally.counts["refused"] += 1
                    continue
            if case.hits is None:
                tally.counts["invalid"] += 1
                continue
            tally.counts.update({"whole" if replay.whole else "pooled": 1, model: 1})
            tally.counts.update(rankings=len(case.hits), with_hits=sum(map(bool, case.hits)))
            tally.counts.update(unreplayed=len(replay.unreplayed))
            tally.refusals.update(obstacles[0] for obstacles in replay.unreplayed.values())
            tally.clauses.update(
                (word, provider.shards > 1)
                for word in set(re.findall(r"\w+", json.dumps(case.keys).replace("match_", "")))
            )
            queries = case.live.queries
            found = differences(queries, case.hits, ranked, skipped={*replay.unreplayed, *replay.approximate})
            inexact = differences(queries, case.hits, ranked, skipped=replay.unreplayed)
            tally.counts.update(approximate=len(replay.approximate), inexact=len(inexact) - len(found))
            if found:
                tally.mismatches.append(
                    f"seed {seed} case {number}, {case.settings.form}, {served.search_type}, {provider.shards} shards, "
                    f"{len(found)} queries, as {found[0]} in {json.dumps(case.keys)}"
                )


if __name__ == "__main__":
    total = Tally()
    for chosen in range(int(sys.argv[2]), int(sys.argv[3]) + 1):
        compare(connect(sys.argv[1]), chosen, total)
    refusals = Counter(reason[:70] for reason in total.refusals.elements())
    print(*sorted(total.mismatches, key=len), *refusals.most_common(), dict(total.counts), sep="\n")
    sys.exit(f"{len(total.mismatches)} mismatches" if total.mismatches else 0)
