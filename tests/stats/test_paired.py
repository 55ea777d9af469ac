import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from harness.stats.decision import alpha_for_look, decide
from harness.stats.paired import paired_difference, queries_needed, smallest_detectable_gain

NO_TRUE_GAIN = {
    "normal": lambda rng, count: rng.normal(0, 0.15, count),
    "mostly tied": lambda rng, count: rng.normal(0, 0.25, count) * (rng.random(count) < 0.15),
    "rare large losses": lambda rng, count: np.where(rng.random(count) < 0.1, -0.45, 0.05),
    "long lower tail": lambda rng, count: 0.1 - rng.exponential(0.1, count),
}


def difference_of(moves, *, topics=None, **options):
    baseline = np.full(len(moves), 0.7)
    topics = np.arange(len(moves)) if topics is None else topics
    return paired_difference(baseline, baseline + moves, topics=topics, **options)


def verdict_on(moves, *, looks=1, **options):
    return decide(difference_of(moves, **options), metric="nDCG@10", changed=True, looks=looks)


def test_statistics_of_a_weighted_example():
    found = paired_difference(
        np.array([0.5, 0.5, 1.0]), np.array([1.0, 0.5, 0.5]), topics=np.array([7, 7, 3]), weights=np.array([2, 1, 1])
    )
    assert (found.baseline, found.tuned, found.gain) == (0.625, 0.75, 0.125)
    assert (found.wins, found.ties, found.losses, found.queries, found.topics) == (1, 1, 1, 3, 2)


def test_a_large_plain_sample_agrees_with_the_t_test():
    moves = np.random.default_rng(0).normal(0.01, 0.15, 2000)
    found, expected = difference_of(moves), stats.ttest_1samp(moves, 0)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), abs=1e-4)


def test_copies_within_a_topic_add_no_evidence():
    moves = np.random.default_rng(0).normal(0.03, 0.15, 30)
    copied = difference_of(np.repeat(moves, 10), topics=np.repeat(np.arange(30), 10))
    assert copied.p_value == pytest.approx(difference_of(moves).p_value)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.3, 0.2, 0.25, 0.01, -0.7]), st.integers(0, 30), st.sampled_from([1, 1, 0, 50])),
        max_size=40,
    ),
    st.sampled_from([0.5, 0.05, 0.01]),
)
def test_the_interval_and_the_test_agree_and_are_plain_json(rows, alpha):
    moves, topics, weights = np.array(rows, dtype=float).reshape(-1, 3).T
    found = difference_of(moves, topics=topics.astype(int), weights=weights, alpha=alpha)
    assert (found.low > 0 or found.high < 0) == (found.p_value < alpha)
    assert found.low <= found.gain <= found.high
    assert {type(value) for value in asdict(found).values()} <= {int, float}
    json.dumps(asdict(found), allow_nan=False)


@pytest.mark.parametrize("shape", NO_TRUE_GAIN)
@pytest.mark.parametrize("count", [30, 150])
@pytest.mark.parametrize("weighted", [False, True])
def test_without_a_true_gain_adopt_stays_within_five_percent(shape, count, weighted):
    rng = np.random.default_rng(0)
    verdicts = [
        verdict_on(NO_TRUE_GAIN[shape](rng, count), weights=rng.pareto(1, count) + 1 if weighted else None).verdict
        for _ in range(500)
    ]
    assert verdicts.count("adopt") <= 25


def test_a_series_of_candidates_stays_within_five_percent():
    assert sum(alpha_for_look(look) / 2 for look in range(1, 10_000)) < 0.05
    rng = np.random.default_rng(0)
    fooled = sum(
        any(verdict_on(rng.normal(0, 0.15, 60), looks=look).verdict == "adopt" for look in range(1, 11))
        for _ in range(500)
    )
    assert fooled <= 25


def test_the_smallest_detectable_gain_is_found_about_four_times_in_five():
    gain, rng = smallest_detectable_gain(100), np.random.default_rng(0)
    verdicts = [verdict_on(rng.normal(gain, 0.15, 100)).verdict for _ in range(500)]
    assert 0.72 < verdicts.count("adopt") / 500 < 0.85
    assert queries_needed(gain * 1.001) == 100


def test_the_first_words_tell_a_likely_gain_from_none():
    moves = np.array([0.2, -0.1, 0, 0.1, 0] * 4)
    assert verdict_on(moves).reason.startswith("A likely gain, not yet proven.")
    assert verdict_on(moves - 0.035).reason.startswith("No gain")
    assert verdict_on(np.resize(moves, 100)).verdict == "adopt"
    assert verdict_on(np.full(5, 0.3)).verdict == "keep"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"changed": False}, "training queries"),
        ({"min_gain": 0.2}, "less than the 0.2"),
        ({"vetoes": ["The group lost."]}, "The group lost."),
        ({"looks": 200}, "candidate number 200"),
    ],
)
def test_a_real_gain_can_still_be_turned_down(options, reason):
    found = difference_of(np.array([0.3, -0.1, 0, 0.1] * 10))
    assert decide(found, metric="P@5", changed=True).verdict == "adopt"
    decision = decide(found, metric="P@5", **{"changed": True} | options)
    assert decision.verdict == "keep"
    assert reason in decision.reason


def test_a_clear_loss_is_called_worse():
    decision = verdict_on(np.array([-0.3, -0.1] * 20))
    assert (decision.verdict, decision.outlook) == ("keep", "no_gain")
    assert "worse" in decision.reason
