"""Replay on random indices and queries. `tests.support.replay_cases` runs any number of seeds by hand."""

import random
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest

from harness.cluster.client import connect
from harness.cluster.scratch import Scratch
from harness.evaluators.live import LiveEvaluator
from harness.evaluators.replay import ReplayEvaluator
from harness.replay import prune
from harness.study.configs import build_configs
from harness.util.errors import NotReplayableError
from tests.support import engines
from tests.support.replay_cases import (
    MODELS,
    Tally,
    compare,
    differences,
    model_for,
    modules_of,
    random_cases,
    random_settings,
    study_of,
)
from tests.support.replay_indices import engine_of, random_index
from tests.support.replay_queries import random_queries


def test_replay_gives_the_engines_top_ten(cluster):
    tally, seeds = Tally(), range(len(MODELS))
    for seed in seeds:
        compare(cluster, seed, tally, count=10)
    assert not tally.mismatches, "\n".join(tally.mismatches)
    counts = tally.counts
    assert counts["whole"] + counts["pooled"] > 0.65 * counts["cases"], tally.refusals
    assert counts["with_hits"] > 0.6 * counts["rankings"]
    assert counts["unreplayed"] < 0.15 * counts["rankings"], tally.refusals
    assert counts["inexact"] <= 0.01 * counts["rankings"]
    assert all(counts[kind] >= 4 for kind in ("whole", "pooled", *(model_for(cluster, seed) for seed in seeds))), counts


@pytest.mark.parametrize("engine", ["elasticsearch_url", "knn_url"])
def test_every_kind_of_clause_replays_on_one_shard_and_on_several(engine, request):
    kinds = {"fuzziness", "query_string", "simple_query_string", "nested", "rescore", "collapse", "min_score", "knn"}
    kinds |= {"phrase_prefix", "bool_prefix"} | ({"script_score"} if engine == "knn_url" else set())
    tally, wanted = Tally(), set(product(kinds, (False, True)))
    with connect(request.getfixturevalue(engine)) as cluster:
        for shards in (1, 3):
            for seed in range(102, 140, 2):
                compare(cluster, seed, tally, count=20, shards=shards)
                assert not tally.mismatches, "\n".join(tally.mismatches)
                if {(kind, shards > 1) for kind in kinds} <= tally.clauses.keys():
                    break
    assert wanted <= tally.clauses.keys()


@pytest.mark.parametrize(("seed", "model"), [(1, "bm25"), (2, "bm25plus")])
def test_separate_settings_for_long_queries_replay(cluster, seed, model):
    engines.require(cluster, "analysis-common", "lang-painless")
    rng = random.Random(seed)
    with random_index(cluster, rng, modules=True, deletions=False) as served, Scratch(cluster) as scratch:
        provider, queries = served.provider(cluster, scratch), random_queries(rng, 20)
        study = study_of(fields=["title", "title.other", "maker.name", "everything"], model=model, by_length=3)
        configs = build_configs(study, provider.definition, engine_of(cluster), queries)
        config = configs.by_name[f"{model}/best_fields/by_length"]
        live = LiveEvaluator(provider, {config.name: config}, queries, 10)
        replay = ReplayEvaluator(live)
        replay.capture(provider.target())
        settings = random_settings(config, rng)
        (hits,) = live.hits(live.target(settings), [settings])
    assert {config.template.is_long(query) for query, query_hits in zip(queries, hits, strict=True) if query_hits} == {
        True,
        False,
    }
    assert not differences(queries, hits, replay.rank([settings]))


def keeping_all(*arguments, find=prune.find_candidates):
    *arrays, groups, _, _ = arguments
    return find(*arrays, groups[:0], 10**6, False)


@pytest.fixture(scope="module", params=[6, 7, 10])
def captured(request, main_cluster):
    """Pairs of evaluators for generated studies: one that prunes, and one that keeps every match."""
    rng, model = random.Random(request.param), model_for(main_cluster, request.param)
    modules, pairs = "analysis-common" in modules_of(main_cluster), []
    with random_index(main_cluster, rng, modules=modules, combined=model == "bm25f") as served:
        provider = served.provider(main_cluster)
        for case in random_cases(main_cluster, provider, rng, model, 12):
            pruned = ReplayEvaluator(LiveEvaluator(provider, case.live.configs, case.live.queries, 3))
            try:
                pruned.capture(provider.target())
            except NotReplayableError:
                continue
            unpruned = ReplayEvaluator(pruned.live, pruned.snapshot)
            assert not unpruned.capture(provider.target())
            with patch.object(prune, "find_candidates", keeping_all):
                unpruned.rank([case.settings])
            config = case.live.configs[case.settings.form]
            pairs.append((pruned, unpruned, [random_settings(config, rng) for _ in range(21)]))
    assert len(pairs) > 4
    return pairs


def documents(ranked):
    return np.append(ranked.pairs.documents, -1)[ranked.rows]


def test_pruning_never_changes_the_top(captured):
    dropped = 0
    for pruned, unpruned, batch in captured:
        few, many = pruned.rank(batch), unpruned.rank(batch)
        np.testing.assert_array_equal(documents(few), documents(many))
        np.testing.assert_array_equal(few.scores, many.scores)
        dropped += len(many.pairs.documents) - len(few.pairs.documents)
    assert dropped


def test_a_batch_ranks_as_single_trials_do(captured):
    for pruned, _, batch in captured:
        together = pruned.rank(batch)
        for trial in (0, 9, 20):
            alone = pruned.rank([batch[trial]])
            np.testing.assert_array_equal(alone.rows[0], together.rows[trial])
            np.testing.assert_array_equal(alone.scores[0], together.scores[trial])
