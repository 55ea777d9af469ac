"""The search, on made-up hills whose tops are known."""

import math
import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import groupby
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.optimize.staged_search import DEFAULT_TRIALS, search
from harness.ranking.parameters import Settings
from harness.stats.rules import Guardrails
from harness.study.schema import Method
from tests.optimize.hills import (
    FIRST_HALF,
    ONLY_BOOSTS,
    QUERIES,
    STUDIES,
    USER_QUERY,
    likes_title,
    make_task,
    near,
    ratio,
)

METHODS = get_args(Method)


def recorded(task):
    calls = []
    outcome = search(replace(task, evaluate=lambda batch: calls.append(list(batch)) or task.evaluate(batch)))
    return outcome, calls


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_top_of_a_hill(method):
    outcome = search(make_task(noise=0.02, search={"method": method, "trials": 150}))
    assert len(outcome.trials) == 150
    assert 2 < ratio(outcome.winner) < 4.5


@pytest.mark.parametrize(("trials", "least"), [(20, 0.53), (50, 0.57)])
def test_small_budgets_find_most_of_the_gain(trials, least):
    for seed in range(5):
        assert likes_title(search(make_task(noise=0.02, search={"trials": trials}, seed=seed)).winner) > least


def test_a_spare_trial_that_is_far_ahead_wins():
    outcome = search(make_task(lambda settings: 0.6 + 0.37 * (ratio(settings) > 5), search={"trials": 100}, seed=1))
    assert {trial.stage for trial in outcome.trials if trial.score > 0.9} == {"spare"}
    assert ratio(outcome.winner) > 5
    assert [stage["name"] for stage in outcome.stages if stage["fate"] == "chosen"] == ["spare"]


def test_five_trials_find_the_query_type():
    task = make_task(lambda s: s.values["tie_breaker"] * s.form.endswith("cross_fields"), search={"trials": 5})
    winner = search(task).winner
    assert (winner.form, winner.values["tie_breaker"]) == ("bm25/cross_fields", pytest.approx(1, abs=0.02))


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    study=st.sampled_from(STUDIES),
    trials=st.integers(1, 12) | st.integers(13, 330),
    method=st.sampled_from(["pmc", "pmc", "cmaes", "random", "grid", "coordinate"]),
    live=st.booleans(),
    seed=st.integers(0, 2**32 - 1),
)
def test_the_budget_is_spent_exactly_and_within_the_ranges(study, trials, method, live, seed):
    options = {"trials": trials, "method": method}
    task = make_task(lambda s: 0.5, noise=0.2, study=study, search=options, live=live, seed=seed)
    outcome, calls = recorded(task)
    tried = [trial.settings for trial in outcome.trials]
    assert tried == [settings for batch in calls for settings in batch]
    assert len(tried) == trials
    assert tried[0] == task.baseline
    configs = {config.name: config for config in task.configs}
    for one in tried[1:]:
        assert all(p.low <= one.values[name] <= p.high for name, p in configs[one.form].parameters.items())
    winner = outcome.winner
    assert winner in tried
    assert winner == task.baseline or winner == configs[winner.form].rounded(winner.values)
    assert [stage["fate"] for stage in outcome.stages].count("chosen") == 1


def test_the_default_budget_stops_early_and_is_small_on_a_live_cluster():
    assert 200 < len(search(make_task(noise=0.1)).trials) < DEFAULT_TRIALS
    assert len(search(make_task(noise=0.1, live=True)).trials) <= 100


def test_a_flat_landscape_keeps_the_baseline():
    task = make_task(lambda settings: 0.5)
    assert search(task).winner == task.baseline


def test_a_plateau_wins_over_a_lucky_spike():
    def lucky(settings):
        spike = abs(math.log(ratio(settings) / 0.7)) < 0.03
        return 0.3 + 0.05 * near(ratio(settings), 3) + spike * 1.0 * (np.arange(len(QUERIES)) < 5)

    outcome = search(make_task(lucky, noise=0.05, study={"parameters": ONLY_BOOSTS}, search={"trials": 1000}))
    assert ratio(max(outcome.trials, key=lambda trial: trial.score).settings) < 1
    assert ratio(outcome.winner) > 1.5


def test_an_average_between_two_hills_is_not_taken():
    def two_hills(settings):
        return min(abs(math.log(ratio(settings))), 0.5)

    assert two_hills(search(make_task(two_hills, study={"parameters": ONLY_BOOSTS})).winner) == 0.5


def test_fields_get_different_b_when_the_data_asks_for_it():
    outcome = search(make_task(lambda s: 0.5 + 0.2 * (s.values["b.text"] - s.values["b.title"]), noise=0.02))
    assert outcome.winner.values["b.title"] < 0.2 < 0.8 < outcome.winner.values["b.text"]
    assert [stage["name"] for stage in outcome.stages if stage["fate"] == "chosen"] == ["k1 and b by field"]


@pytest.mark.parametrize("top", [0.2, 5])
def test_a_faint_liking_for_a_distant_k1_is_followed(top):
    def truth(settings):
        return 0.5 - 0.001 * math.log(settings.values["k1.text"] / top) ** 2

    found = [search(make_task(truth, noise=0.03, seed=seed)).winner.values["k1.text"] for seed in range(5)]
    assert abs(math.log(np.median(found) / top)) < math.log(1.6)


@pytest.mark.parametrize(("lead", "kind"), [(0.002, "cross_fields"), (0.03, "best_fields")])
def test_best_fields_must_beat_cross_fields_by_more_than_noise(lead, kind):
    disagreement = np.where(FIRST_HALF, 0.1, -0.1)  # A standard error of about .009.
    task = make_task(lambda s: likes_title(s) + (lead + disagreement) * s.form.endswith("best_fields"))
    assert search(task).winner.form == f"bm25/{kind}"


@pytest.mark.parametrize("top", [0, 1])
def test_a_tie_breaker_reaches_an_end_of_its_range_when_the_data_asks_for_it(top):
    task = make_task(lambda s: likes_title(s) - 0.1 * abs(s.values["tie_breaker"] - top), noise=0.02)
    assert search(task).winner.values["tie_breaker"] == pytest.approx(top, abs=0.1)


def test_cross_validation_discounts_luck():
    gains = []
    for seed in range(8):
        baseline, *_, last = search(make_task(lambda s: 0.5, noise=0.2, seed=seed, search={"trials": 500})).stages
        gains.append([last["score"] - 0.5, last["cross_validated"] - 0.5])
    on_train, cross_validated = np.mean(gains, axis=0)
    assert baseline["name"] == "baseline"
    assert cross_validated < on_train - 0.005
    assert cross_validated < 0.01


@pytest.mark.parametrize(("bonus", "model"), [(0.001, "bm25"), (0.1, "bm25plus")])
def test_a_costlier_model_must_be_clearly_better(bonus, model):
    task = make_task(lambda s: likes_title(s) + bonus * ("delta" in s.values), noise=0.05, study={"model": "auto"})
    assert search(task).winner.form.partition("/")[0] == model


@pytest.mark.parametrize("long_top", [3, 0.4])
def test_long_queries_get_separate_settings_only_when_they_differ(long_top):
    def truth(settings):
        long = ratio(settings, ".long" if settings.form.endswith("by_length") else "")
        return 0.5 * np.where(FIRST_HALF, near(ratio(settings), 3), near(long, long_top))

    winner = search(make_task(truth, noise=0.03, study={"by_length": True})).winner
    assert winner.form.endswith("by_length") == (long_top != 3)


def test_the_smallest_boost_stays_1_unless_a_range_forbids_it():
    for top, title, text in ((3, 3, 1), (1 / 3, 1, 3), (40, 10, 0.25)):
        winner = search(make_task(lambda s, top=top: near(ratio(s), top) ** 0.25)).winner
        assert (winner.values["boost.title"], winner.values["boost.text"]) == pytest.approx((title, text), rel=0.1)


def test_a_winner_on_a_bound_is_pointed_out():
    assert not [note for note in search(make_task(noise=0.01)).notes if "boost" in note]
    outcome = search(make_task(noise=0.01, study={"parameters": {"boost.title": (1, 2), "boost.text": 1}}))
    assert any("boost.title" in note and "upper bound, 2" in note for note in outcome.notes)


def test_marked_numbers_of_a_users_query_are_tuned():
    def truth(settings):
        values = settings.values
        return (near(values["factor"], 2) + near(values["heading"], 1) - abs(values["slop"] - 3)) / 5

    values = search(make_task(truth, noise=0.01, study={"query": USER_QUERY})).winner.values
    assert (values["slop"], values["factor"], values["heading"]) == pytest.approx((3, 2, 1), rel=0.2)


@pytest.mark.parametrize("method", METHODS)
def test_an_exhausted_space_ends_with_a_note(method):
    fixed = {"k1": 1.2, "b": 0.75, "heading": 2, "tie": 0.3, "factor": 0.5, "missing": 0}
    study = {"query": USER_QUERY, "parameters": fixed}
    outcome = search(make_task(lambda s: s.values["slop"] / 9, study=study, search={"trials": 50, "method": method}))
    assert sorted(trial.settings.values["slop"] for trial in outcome.trials) == [0, 1, 2, 3, 4]
    assert outcome.winner.values["slop"] == 4
    assert any("no more settings" in note for note in outcome.notes)


def test_fixed_values_are_tried_once_against_the_baseline():
    study = {"fields": ["text"], "parameters": {"k1": 2, "b": 0.5}}
    outcome = search(make_task(lambda s: s.values["k1.text"] / 9, study=study, search={"trials": 9}))
    assert [trial.settings.values["k1.text"] for trial in outcome.trials] == [1.2, 2]
    assert outcome.winner == outcome.trials[1].settings


def torn(settings):
    return np.where(FIRST_HALF, 0.6 * near(ratio(settings), 4), 0.2 * near(ratio(settings), 0.5))


def test_heavy_queries_decide():
    weighted = [replace(query, weight=1 if first else 50) for query, first in zip(QUERIES, FIRST_HALF, strict=True)]
    assert ratio(search(make_task(torn, queries=weighted)).winner) < 1 < ratio(search(make_task(torn)).winner)


def test_a_group_may_not_lose_more_than_its_limit():
    groups = {"rare": [query.id for query in QUERIES[60:]]}
    task = make_task(torn, groups=groups, guardrails=Guardrails(max_group_loss=0.05))
    loss = (torn(task.baseline) - torn(search(task).winner))[-1]
    assert 0.02 < loss <= 0.05


def test_a_pin_that_the_baseline_misses_is_met_at_a_cost():
    outcome = search(make_task(pins=lambda settings: int(ratio(settings) > 0.4)))
    assert not outcome.trials[0].feasible
    assert ratio(outcome.winner) <= 0.4


def test_impossible_guardrails_are_reported():
    assert any("guardrails" in note for note in search(make_task(pins=lambda s: 1, search={"trials": 40})).notes)


def test_a_warm_start_is_tried_first_and_kept_unless_beaten():
    task = make_task(search={"trials": 10})
    start = Settings(task.baseline.form, {**task.baseline.values, "boost.title": 3.0})
    outcome = search(replace(task, warm_start=start))
    assert outcome.trials[1].settings == outcome.winner == start


def test_the_timeout_ends_the_search():
    task = make_task(search={"trials": 100_000, "timeout": 0.2})
    outcome = search(replace(task, evaluate=lambda batch: time.sleep(0.05) or task.evaluate(batch)))
    assert len(outcome.trials) < 1000
    assert any("timeout" in note for note in outcome.notes)


@pytest.mark.parametrize("method", METHODS)
def test_live_trials_share_similarities(method):
    outcome = search(make_task(noise=0.05, live=True, search={"method": method, "trials": 60}))
    similarities = [[v for k, v in t.settings.values.items() if k.startswith(("k1.", "b."))] for t in outcome.trials]
    assert 2 < len(list(groupby(similarities))) <= 20


def fingerprint():
    options = [{"method": method, "trials": 60} for method in METHODS] + [{}]
    study = {"model": "auto", "by_length": True}
    return repr([recorded(make_task(noise=0.1, study=study, search=one, seed=3))[1] for one in options])


def test_the_same_seed_asks_for_the_same_batches_in_another_process():
    code = f"import runpy; print(runpy.run_path({__file__!r})['fingerprint']())"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    other = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert other.stdout.strip() == fingerprint()


def test_stages_that_a_small_budget_leaves_out_are_named():
    outcome = search(make_task(study={"model": "auto"}, search={"trials": 30}))
    assert "Stages left out for lack of trials: 'k1 and b by field'." in outcome.notes
    assert {"bm25f", "bm25plus"} <= {trial.stage for trial in outcome.trials}
