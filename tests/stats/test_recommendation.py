import numpy as np
import pytest

from harness.stats.recommendation import FOLD_WIDENING, HeldOut, recommend

COUNT = 400
STEPS = ["query", "in_place", "rebuild"]
VALIDATION = np.arange(COUNT) < 120


def noise(seed, spread=0.1):
    drawn = np.random.default_rng(seed).normal(0, spread, COUNT)
    return drawn - drawn.mean()


def verdict_on(*moves, validation=VALIDATION, offered=STEPS, **options):
    baseline = np.full(COUNT, 0.5)
    by_step = {step: baseline + move for step, move in zip(STEPS, moves, strict=True)}
    return recommend(
        HeldOut(baseline, by_step, np.arange(COUNT), validation=validation), offered, metric="m", **options
    )


@pytest.mark.parametrize("validation", [VALIDATION, None])
@pytest.mark.parametrize(
    ("gains", "step"),
    [
        ((0.04, 0.042, 0.043), "query"),
        ((0.04, 0.07, 0.071), "in_place"),
        ((0.04, 0.04, 0.08), "rebuild"),
        ((0.0, 0.04, 0.04), "in_place"),
    ],
)
def test_a_dearer_step_is_recommended_only_where_it_clearly_adds(gains, step, validation):
    moves = [gain + noise(0) + noise(1 + at, 0.03) for at, gain in enumerate(gains)]
    found = verdict_on(*moves, validation=validation)
    assert (found.decision.verdict, found.step) == ("adopt", step)


def test_a_sure_but_tiny_addition_is_not_worth_a_rebuild():
    query = 0.04 + noise(0)
    found = verdict_on(query, query, query + 0.001 + noise(1, 0.001))
    assert found.additions["rebuild"].gain > 0 and found.step == "query"


def test_a_step_that_breaks_a_guardrail_gives_way_to_one_that_does_not():
    moves = 0.04 + noise(0)
    assert verdict_on(moves, moves, moves, vetoes={"query": ["A pin fell."]}).step == "in_place"


def test_a_winner_that_loses_on_its_validation_queries_is_not_adopted():
    moves = np.where(VALIDATION, -0.03, 0.08) + noise(0)
    found = verdict_on(moves, moves, moves)
    assert found.gains["query"].low > 0
    assert found.decision.verdict == "keep" and "120 validation queries" in found.decision.reason


def test_a_single_test_tries_no_cheaper_step_unless_the_dearest_passes():
    found = verdict_on(0.04 + noise(0), noise(1), noise(2), validation=None)
    assert (found.decision.verdict, found.step) == ("keep", "rebuild")


def test_steps_that_score_alike_cost_no_power():
    moves = 0.02 + noise(0)
    plain = verdict_on(moves, moves, moves, validation=None).gains["query"].standard_error
    assert verdict_on(moves, moves, moves).gains["query"].standard_error == pytest.approx(FOLD_WIDENING * plain, 0.01)


def test_choosing_among_unrelated_steps_keeps_the_bound():
    """The noise is as much wider than it looks as folds make it."""
    random, adopted = np.random.default_rng(0), 0
    shared = 0.1 * np.sqrt((FOLD_WIDENING**2 - 1) / COUNT)
    for _ in range(500):
        moves = random.normal(0, 0.1, (3, COUNT)) + random.normal(0, shared, (3, 1))
        adopted += verdict_on(*moves).decision.verdict == "adopt"
    assert adopted <= 20
