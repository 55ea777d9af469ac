"""A deep ranking that lists only its relevant hits scores as the whole list does."""

import random

import numpy as np
import pytest

from harness.evaluators.evaluator import Grader
from harness.evaluators.replay import ReplayEvaluator
from harness.stats.measures import Measure
from harness.study.loading import load_study
from harness.tuning.queries import load_queries
from harness.tuning.workspace import open_workspace
from tests.support.made_up import write_study
from tests.support.replay_cases import random_settings

MATCH = {"multi_match": {"query": "{{query}} filler1 filler2", "fields": ["title^{{title=1}}", "text"]}}


@pytest.mark.parametrize("body", [{"query": MATCH}, {"query": MATCH, "min_score": 4}])
def test_every_measure_scores_alike_from_ranks(main_url, tmp_path, body):
    study = load_study(write_study(tmp_path, queries=60, query=body))
    queries, rng = load_queries(study).dataset.queries, random.Random(0)
    judged = [{f"d{number}": rng.choice([0, 0.5, 1, 3]) for number in rng.sample(range(240), 70)} for _ in queries]
    judged[0] = {"d1": 0}
    with open_workspace(study, queries, main_url) as workspace:
        replay = ReplayEvaluator(workspace.live(queries, 45))
        replay.capture(workspace.provider.target())
    batch, positions = [random_settings(workspace.configs.baseline, rng) for _ in range(9)], np.arange(len(queries))
    whole = replay.rank(batch, positions)
    for name in ("nDCG@45", "nDCG@5", "AP@45", "RR@45", "RR@2", "R@45", "P@40"):
        grader = Grader(Measure.parse(name), judged)
        some = replay.rank_for([grader], batch, positions)
        assert some.ranks is not None
        assert grader(some.pairs, some.rows, some.ranks) == pytest.approx(grader(whole.pairs, whole.rows), abs=1e-6)
        assert ((some.rows[..., 0] < 0) == (whole.rows[..., 0] < 0)).all()
