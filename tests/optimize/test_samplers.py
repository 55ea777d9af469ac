import numpy as np
import pytest

from harness.optimize.samplers import SAMPLERS
from harness.optimize.space import Axes, make_space
from tests.optimize.hills import configs_of


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("method", "least", "most"), [("cmaes", 0, 0.02), ("pmc", 0.1, 1)])
def test_cmaes_converges_on_the_top_and_pmc_keeps_to_the_plateau(method, least, most, seed):
    config = configs_of().searched[0]
    space, top = make_space(Axes(config), config.current, ("shared", "query")), np.array([0.5, -0.2, 1.0])
    sampler = SAMPLERS[method](space, np.zeros(3), space.covariance, trials=64, seed=seed, live=False)
    for _ in range(30):
        points = sampler.ask(sampler.batch)
        sampler.learn(points, -np.sum((points - top) ** 2, axis=1), temperature=0.1)
    assert least < np.abs(points - top).max() < most
