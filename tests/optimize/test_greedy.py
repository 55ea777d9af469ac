import numpy as np
import pytest

from harness.optimize.greedy import Pools, Selection


def pools(true_weights, *, seed=0, queries=400, **derived):
    """One relevant hit for each query, drawn by a softmax of the query's score plus the weighted additions."""
    rng = np.random.default_rng(seed)
    query = rng.normal(5, 1, (queries, 20))
    additions = {name: rng.normal(5, 1, query.shape) for name in true_weights}
    total = 2 * (query + sum(weight * additions[name] for name, weight in true_weights.items()))
    gains = np.eye(20)[(total + rng.gumbel(size=query.shape)).argmax(1)]
    additions |= {name: make(additions, rng) for name, make in derived.items()}
    return Pools(query, additions, np.ones(query.shape, bool), gains, np.ones(queries), np.arange(queries))


def allow_all(names):
    return True


@pytest.mark.parametrize("seed", range(3))
def test_it_takes_the_strongest_first_with_its_true_weight_and_never_a_harmful_one(seed):
    selection = Selection(pools({"weak": 0.3, "strong": 0.8, "harmful": -0.5}, seed=seed))
    assert selection.path(3, allow_all) == [["strong"], ["strong", "weak"]]
    assert selection.weights(["strong", "weak"]) == pytest.approx({"strong": 0.8, "weak": 0.3}, abs=0.15)


def test_noise_is_seldom_taken():
    paths = [Selection(pools({"noise": 0}, seed=seed)).path(3, allow_all) for seed in range(40)]
    assert sum(map(bool, paths)) <= 5


def test_an_addition_is_dropped_once_others_do_its_work():
    def blend(additions, rng):
        return additions["a"] + additions["b"] + rng.normal(0, 0.7, additions["a"].shape)

    path = Selection(pools({"a": 0.7, "b": 0.7}, queries=1500, blend=blend)).path(3, allow_all)
    assert path[0] == ["blend"] and sorted(path[-1]) == ["a", "b"]


def test_what_is_not_allowed_gives_way_to_the_next_best():
    selection = Selection(pools({"weak": 0.3, "strong": 0.8}))
    assert selection.path(3, lambda names: "strong" not in names) == [["weak"]]
    assert selection.path(1, allow_all) == [["strong"]]


def test_pools_without_a_relevant_hit_or_a_telling_score_give_nothing():
    given = pools({"a": 1}, flat=lambda additions, _: np.ones_like(additions["a"]))
    assert Selection(given).path(3, lambda names: "a" not in names) == []
    given.gains[:] = 0
    assert Selection(given).path(3, allow_all) == []
