import pytest

from harness.optimize.staged_search import search
from harness.ranking.steps import STEPS, step_of
from tests.optimize.hills import likes_title, make_task, near, ratio


def likes_everything(settings):
    k1_text, k1_title = settings.values["k1.text"], settings.values["k1.title"]
    return likes_title(settings) + 0.2 * near(k1_text, 0.3) + 0.1 * near(k1_title, 1.2)


def steps_of(task, outcome):
    configs = {config.name: config for config in task.configs}
    return [step_of(configs[found.form], found.values) for found in outcome.by_step.values()]


def test_each_step_gets_the_best_settings_that_it_can_deploy():
    task = make_task(likes_everything, noise=0.01)
    outcome = search(task)
    assert steps_of(task, outcome) == list(STEPS)
    scores = [likes_everything(found) for found in (task.baseline, *outcome.by_step.values())]
    assert scores == sorted(set(scores))
    assert ratio(outcome.by_step["query"]) == pytest.approx(3, rel=0.25)


@pytest.mark.parametrize("live", [False, True])
def test_a_small_budget_still_gives_a_winner_for_the_query_alone(live):
    task = make_task(likes_everything, live=live, search={"trials": 80})
    query_only = search(task).by_step["query"]
    assert query_only.values["k1.text"] == 1.2 and likes_title(query_only) > likes_title(task.baseline) + 0.05


@pytest.mark.parametrize("seed", range(3))
def test_settings_that_make_no_difference_keep_their_values(seed):
    task = make_task(lambda settings: likes_title(settings) + 0.2 * near(settings.values["k1.text"], 0.3), seed=seed)
    outcome = search(task)
    values = outcome.winner.values
    assert values["k1.text"] < 0.6
    assert (values["b.text"], values["b.title"], values["tie_breaker"]) == (0.75, 0.75, 0)
    assert steps_of(task, outcome)[1] == "in_place"
