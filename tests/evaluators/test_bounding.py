"""The hits that the bound calls proven, against those of an index that really has the similarity."""

import random
from collections import Counter

import numpy as np
import pytest

from harness.evaluators import bounding
from harness.evaluators.agreement import disagreement
from harness.evaluators.replay import ReplayEvaluator
from harness.util.errors import NotReplayableError
from tests.support import replay_cases
from tests.support.replay_indices import random_index


def compare(cluster, seed, count=8):
    """Counts the rankings, those that are proven and those that are right. Each pool starts with one document."""
    rng, model, counts = random.Random(seed), replay_cases.model_for(cluster, seed), Counter()
    modules = "analysis-common" in replay_cases.modules_of(cluster)
    with random_index(cluster, rng, modules=modules, combined=model == "bm25f") as served:
        provider = served.provider(cluster)
        cases = list(replay_cases.random_cases(cluster, provider, rng, model, count))
        before = None
        while before != (before := provider.fingerprint()):
            replay_cases.ask_engine(provider, cases)
        for case in (case for case in cases if case.hits):
            replay = ReplayEvaluator(case.live)
            try:
                replay.capture(provider.target(), pools=[hits[-1:] for hits in case.hits])
                replay.rank([case.settings])
            except NotReplayableError:
                continue
            (tops,) = bounding.bounded_hits(replay, [(case.settings, np.arange(len(case.hits)))])
            for position, (real, top) in enumerate(zip(case.hits, tops, strict=True)):
                replayed = [(hit.key, hit.score) for hit in top.hits]
                if position not in replay.approximate:
                    scores = [hit.score for hit in real[: top.proven]]
                    assert [score for _, score in replayed[: top.proven]] == pytest.approx(scores, rel=1e-4), case.keys
                counts.update(rankings=1, proven=top.proven == 10, right=not disagreement(real, replayed))
    return counts


@pytest.mark.parametrize("seed", [0, 3])
def test_proven_hits_are_the_engines(cluster, seed):
    counts = compare(cluster, seed)
    assert counts["right"] >= counts["proven"] >= counts["rankings"] / 2 > 0


@pytest.mark.parametrize(("seed", "method"), [(4, "script"), (6, "boosts")])
def test_the_looser_ceilings_hold_too(main_cluster, monkeypatch, seed, method):
    monkeypatch.setattr(bounding, "methods_of", lambda _: [method, "boosts"])
    counts = compare(main_cluster, seed)
    assert counts["right"] >= counts["proven"] >= counts["rankings"] / 2 > 0
