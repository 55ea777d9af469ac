"""One corpus's settings, carried over to another's fields."""

import math
import statistics
from collections.abc import Sequence

from harness.ranking.config import RankingConfig
from harness.ranking.config_name import ConfigName
from harness.ranking.parameters import Parameter, Settings
from harness.runs.run import Run, RunLike, open_run
from harness.study.explored import unexplored
from harness.tuning.corpus_lengths import Lengths


def warm_start_from(run_or_name: RunLike, configs: Sequence[RankingConfig], lengths: Lengths | None) -> Settings:
    """A starting point among `configs`, from another run's winner, whatever its verdict. `lengths` are ours."""
    return carried_over(open_run(run_or_name), "tuned", configs, lengths)


def carried_over(run: Run, variant: str, configs: Sequence[RankingConfig], lengths: Lengths | None) -> Settings:
    """The values of one of the run's variants on the nearest of `configs`, within its ranges."""
    source = unexplored(run.settings(variant))
    config = _nearest_config(source.identity, configs)
    plain = [parameter for parameter in config.parameters.values() if not parameter.copies]
    theirs = [name for name in run.scored_fields if {f"k1.{name}", f"boost.{name}"} & source.values.keys()]
    ours = list(dict.fromkeys(parameter.field for parameter in plain if parameter.field))
    partners = pair_fields(ours, theirs, lengths or {}, run.summary.index.lengths or {})

    def value(parameter: Parameter) -> float:
        """The partner field's value. A similarity falls back on the one for all fields, and then on the median."""
        kind, partner = parameter.kind, partners.get(parameter.field or "")
        if not parameter.in_similarity:
            return source.values.get(f"{kind}.{partner}" if parameter.field else parameter.name, parameter.current)
        each = [source.values[name] for other in theirs if (name := f"{kind}.{other}") in source.values]
        shared = source.values.get(kind, statistics.median(each or [parameter.current]))
        return source.values.get(f"{kind}.{partner}", shared)

    values = {parameter.name: value(parameter) for parameter in plain}
    boosts = {parameter.name: parameter.field for parameter in plain if parameter.kind == "boost" and parameter.field}
    if config.model.name == "bm25" and source.identity.model == "bm25":
        # Where only one of the two engines multiplies by 1 + k1, the boosts make up for it.
        power = run.summary.engine.k1_factor - config.model.k1_factor
        factors = {name: (1 + values.get(f"k1.{field}", 1.2)) ** power for name, field in boosts.items()}
        values |= {
            name: values[name] * factor / statistics.median(factors.values()) for name, factor in factors.items()
        }
    if config.model.pooled and (least := min((values[name] for name in boosts), default=1) or 1) < 1:
        values |= {name: values[name] / least for name in boosts}
    return Settings(config.name, {name: p.clip(values[p.copies or name]) for name, p in config.parameters.items()})


def pair_fields(ours: list[str], theirs: list[str], our_lengths: Lengths, their_lengths: Lengths) -> dict[str, str]:
    """Each field's partner: the one of its name, or else the one at the same position from shortest to longest."""
    our_roles, their_roles = _roles(ours, our_lengths), _roles(theirs, their_lengths)
    partners = {name: name for name in ours if name in theirs}
    for name, role in our_roles.items():
        if name not in partners and their_roles:
            partners[name] = min((abs(their - role), -their, other) for other, their in their_roles.items())[2]
    return partners


def _roles(fields: list[str], lengths: Lengths) -> dict[str, float]:
    """0 for the shortest field and 1 for the longest, or for a lone one, by the logarithm of the mean length."""
    sizes = {name: math.log(lengths[name]["mean"]) for name in fields if lengths.get(name, {}).get("mean")}
    low, high = min(sizes.values(), default=0), max(sizes.values(), default=0)
    return {name: (size - low) / (high - low) if high > low else 1.0 for name, size in sizes.items()}


def _nearest_config(name: ConfigName, configs: Sequence[RankingConfig]) -> RankingConfig:
    """The same model and query, or else the same query, or else the simplest."""
    same_query = {
        config.name for config in configs if config.identity == name._replace(model=config.model.name, by_length=False)
    }
    return min(configs, key=lambda config: (config.name != name.unrouted, config.name not in same_query))
