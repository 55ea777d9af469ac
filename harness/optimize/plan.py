"""Which stages a search runs, in what order, and each one's claim on the budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.optimize.space import Axes, Part, make_space
from harness.ranking.config import RankingConfig

# In standard errors.
_CLEARLY = 2.0
_CROSS_FIELDS_START = 1.0
SHARED_STAGE, FIELDS_STAGE, SPARE_STAGE = "shared k1 and b", "k1 and b by field", "spare"
QUERY_STAGE, TODAY_STAGE = "query alone", "back to today's values"
PER_FIELD_STAGES = (FIELDS_STAGE, SPARE_STAGE, TODAY_STAGE)
BOOSTS: tuple[Part, ...] = ("type", "shared", "query")
EVERYTHING: tuple[Part, ...] = (*BOOSTS, "fields")


@dataclass(frozen=True)
class Stage:
    name: str
    configs: Sequence[RankingConfig]
    parts: tuple[Part, ...]
    claim: int  # On the budget, for each configuration that it tries.
    least: int  # It is left out unless every stage can have this many trials on average.
    tries: int = 1  # How many of its configurations are searched, those that lead so far.
    margin: float = 0.0  # The standard errors by which it must beat the simpler stages.


def simple_configs(configs: Sequence[RankingConfig]) -> list[RankingConfig]:
    """The query types of the simplest model."""
    return _of_model(configs, configs[0].model.name)


def _of_model(configs: Sequence[RankingConfig], model: str) -> list[RankingConfig]:
    return [config for config in configs if config.model.name == model and not config.identity.by_length]


def head_start(config: str, other: str) -> float:
    """The standard errors that one configuration starts ahead of another, or behind it.

    A close call between the two query types is mostly noise, and cross_fields holds up better on unseen queries.
    """
    if config.replace("/cross_fields", "/best_fields") != other.replace("/cross_fields", "/best_fields"):
        return 0.0
    return _CROSS_FIELDS_START * (("/cross_fields" in config) - ("/cross_fields" in other))


def all_stages(configs: Sequence[RankingConfig]) -> list[Stage]:
    """The stages after the query type, without those that would free nothing new."""
    simple = simple_configs(configs)
    typed, shared, boosts, everything = (
        max(make_space(Axes(config), config.current, EVERYTHING[:count]).size for config in simple)
        for count in (1, 2, 3, 4)
    )
    stages = []
    if boosts > shared > typed:
        stages.append(Stage(QUERY_STAGE, simple, ("type", "query"), 2, 30))
    if shared > typed or shared == boosts:
        stages.append(Stage(SHARED_STAGE, simple, ("type", "shared"), 1, 60 if boosts > shared else 0, len(simple)))
    if boosts > shared:
        stages.append(Stage("boosts", simple, BOOSTS, 3, 0, len(simple)))
    if everything > boosts:
        stages.append(Stage(FIELDS_STAGE, simple, EVERYTHING, 4, 25))
    for model in dict.fromkeys(config.model.name for config in configs if config.model.name != simple[0].model.name):
        stages.append(Stage(model, _of_model(configs, model), BOOSTS, 3, 3, margin=_CLEARLY))
    if routed := [config for config in configs if config.identity.by_length]:
        stages.append(Stage("by query length", routed, BOOSTS, 4, 3, margin=_CLEARLY))
    return stages


def affordable(stages: Sequence[Stage], trials: int) -> list[Stage]:
    """The stages that a budget allows. A small one goes to few of them, and to the query type that leads."""
    kept = [stage if trials >= 20 * stage.tries else replace(stage, tries=1) for stage in stages]
    while (costliest := max(kept, key=lambda stage: stage.least)).least * sum(stage.tries for stage in kept) > trials:
        kept.remove(costliest)
    return kept
