"""What the live and the replay evaluator both promise."""

import numpy as np
import pytest

from harness.cluster.scratch import Scratch
from harness.data.types import Query
from harness.evaluators.evaluator import Grader
from harness.evaluators.live import LiveEvaluator
from harness.evaluators.replay import ReplayEvaluator
from harness.ranking.parameters import Settings
from harness.stats.measures import Measure
from harness.stats.metrics import score_rankings
from harness.study.configs import build_configs
from tests.support.replay_cases import study_of
from tests.support.replay_indices import Served, engine_of, temporary_index

DEPTH = 3
DOCUMENTS = {
    "1": {"sku": "titled", "title": "oak", "body": "a plain thing"},
    "2": {"sku": "described", "title": "thing", "body": "oak"},
    "3": {"sku": "short", "title": "thing", "body": "lamp"},
    "4": {"sku": "long", "title": "thing", "body": "lamp lamp lamp " + "and so on " * 12},
    "5": {"sku": "z-first", "title": "twin"},
    "6": {"sku": "a-second", "title": "twin"},
    "7": {"sku": "sofa", "title": "sofa in red"},
    "8": {"sku": "sofa", "title": "sofa in blue"},
    "9": {"title": "keyless"},
}
TEXTS = ["oak", "lamp", "twin", "sofa", "absent", "thing", "keyless"]
OAK, LAMP, TWIN, SOFA, ABSENT, THING, KEYLESS = range(len(TEXTS))
JUDGED = [
    {"titled": 2, "described": 1},
    {"long": 0.7},
    {"a-second": 1},
    {"sofa": 1, "elsewhere": 1},
    {"short": 1},
    {"short": 0, "long": 3},
    {"9": 1},
]


@pytest.fixture(scope="module")
def live(cluster):
    properties = {"sku": {"type": "keyword"}, "title": {"type": "text"}, "body": {"type": "text"}}
    queries = [Query(f"q{position}", text) for position, text in enumerate(TEXTS)]
    with (
        temporary_index(cluster, {"mappings": {"properties": properties}}, DOCUMENTS) as name,
        Scratch(cluster) as scratch,
    ):
        provider = Served(name, id_field="sku").provider(cluster, scratch)
        configs = build_configs(study_of(fields=["title", "body"]), provider.definition, engine_of(cluster), queries)
        yield LiveEvaluator(provider, configs.by_name, queries, DEPTH)


@pytest.fixture(scope="module", params=["live", "replay"])
def evaluator(request, live):
    if request.param == "live":
        return live
    replay = ReplayEvaluator(live)
    replay.capture(live.provider.target())
    return replay


@pytest.fixture(scope="module")
def settings(live):
    config = live.configs["bm25/best_fields"]
    return lambda changes=None: Settings(config.name, {**config.current.values, **(changes or {})})


def keys(ranked, query, trial=0):
    return [key for key, _ in ranked.hits(trial, query)]


def test_rankings_are_cut_at_the_depth_and_padded_to_it(evaluator, settings):
    ranked = evaluator.rank([settings()] * 2)
    assert ranked.rows.shape == ranked.scores.shape == (2, len(TEXTS), DEPTH)
    assert (ranked.rows[0] >= 0).sum(-1).tolist() == [2, 2, 2, 2, 0, DEPTH, 1]
    assert (ranked.scores[..., :-1] >= ranked.scores[..., 1:]).all()


def test_boosts_move_the_ranking(evaluator, settings):
    ranked = evaluator.rank([settings({"boost.title": 10}), settings({"boost.body": 10})])
    assert [keys(ranked, OAK, trial) for trial in (0, 1)] == [["titled", "described"], ["described", "titled"]]


def test_the_similarity_moves_the_ranking(evaluator, settings):
    ranked = evaluator.rank([settings({"b.body": 0}), settings({"b.body": 1})])
    assert [keys(ranked, LAMP, trial) for trial in (0, 1)] == [["long", "short"], ["short", "long"]]


def test_ties_follow_the_engines_order_and_not_the_keys(evaluator, settings):
    assert keys(evaluator.rank([settings()]), TWIN) == ["z-first", "a-second"]


def test_some_queries_rank_as_they_do_among_all(evaluator, settings):
    among_all, some = evaluator.rank([settings()]), evaluator.rank([settings()], np.array([THING, OAK]))
    assert [some.hits(0, 0), some.hits(0, 1)] == [among_all.hits(0, THING), among_all.hits(0, OAK)]
    assert some.pairs.queries[some.rows[0, :, 0]].tolist() == [THING, OAK]


def test_a_batch_ranks_as_single_trials_do(evaluator, settings):
    batch = [settings({"boost.body": 3}), settings({"b.body": 1}), settings({"tie_breaker": 0.5})]
    together = evaluator.rank(batch)
    for trial, alone in enumerate(evaluator.rank([one]) for one in batch):
        assert all(together.hits(trial, query) == alone.hits(0, query) for query in range(len(TEXTS)))


@pytest.mark.parametrize("name", ["nDCG@3", "RR@3", "AP@3", "R@3", "P(rel=0.7)@2", "Judged@3"])
def test_the_grader_scores_as_the_reported_metrics_do(evaluator, settings, name):
    measure, ranked = Measure.parse(name), evaluator.rank([settings({"boost.title": 10}), settings({"boost.body": 10})])
    scores = Grader(measure, JUDGED)(ranked.pairs, ranked.rows)
    for trial in (0, 1):
        rankings = [keys(ranked, query, trial) for query in range(len(TEXTS))]
        np.testing.assert_allclose(scores[trial], score_rankings([measure], rankings, JUDGED)[name], atol=1e-6)


def test_documents_that_share_a_key_earn_its_grade_once(evaluator, settings):
    ranked = evaluator.rank([settings()])
    assert keys(ranked, SOFA) == ["sofa", "sofa"]
    assert Grader(Measure.parse("R@3"), JUDGED)(ranked.pairs, ranked.rows)[0, SOFA] == 0.5


def test_no_hits_and_a_document_without_a_key_earn_nothing(evaluator, settings):
    ranked = evaluator.rank([settings()])
    scores = Grader(Measure.parse("RR@3"), JUDGED)(ranked.pairs, ranked.rows)[0]
    assert scores[[ABSENT, KEYLESS, TWIN]].tolist() == [0, 0, 0.5]


def test_a_search_in_which_no_query_has_hits_can_be_graded(evaluator, settings):
    ranked = evaluator.rank([settings()], np.array([ABSENT]))
    assert Grader(Measure.parse("nDCG@3"), [JUDGED[ABSENT]], [ABSENT])(ranked.pairs, ranked.rows).tolist() == [[0]]
