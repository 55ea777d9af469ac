"""The search: simple models first, and a richer one only where cross-validation supports it."""

from dataclasses import replace
from typing import Any

import numpy as np

from harness.optimize import plan
from harness.optimize.bounds import bound_notes
from harness.optimize.fitting import CLEAR_PEAK, Fit, best_trial, estimate, explore, sweep
from harness.optimize.history import TrialHistory
from harness.optimize.posterior import exceeds
from harness.optimize.reverting import reverted, without_idle_changes
from harness.optimize.samplers import SAMPLERS, Sampler
from harness.optimize.space import Axes, Part, Space, make_space
from harness.optimize.task import SearchOutcome, Task
from harness.ranking.config import RankingConfig
from harness.ranking.config_name import ConfigName
from harness.ranking.parameters import Settings
from harness.ranking.steps import STEPS, Step
from harness.study.schema import Method
from harness.util.progress import step

DEFAULT_TRIALS = 2000
DEFAULT_LIVE_TRIALS = 100
_REVERTING_SHARE = 0.05  # The most of the budget that is set aside for going back to today's values.


def search(task: Task) -> SearchOutcome:
    budget = task.options.trials or (DEFAULT_LIVE_TRIALS if task.live else DEFAULT_TRIALS)
    with step("Searching", budget) as advance:
        staged = _StagedSearch(TrialHistory(task, budget, advance))
        staged.run()
    return staged.outcome()


class _StagedSearch:
    def __init__(self, history: TrialHistory) -> None:
        self.history, self.task = history, history.task
        self.axes = {config.name: Axes(config) for config in self.task.configs}
        self.baseline = Fit(0, history.totals([0])[0])
        self.best: Fit | None = None
        self.leaders: dict[str, Fit] = {}  # The best of each configuration.
        self.warm: Fit | None = None
        self.considered: list[tuple[Fit, float]] = []  # Each with its margin.
        self.cheaper: dict[Step, Fit] = {}
        self.winner = self.baseline
        self.results: list[tuple[Fit, dict[str, Any]]] = []
        self.notes: list[str] = []
        self.timed_out = False
        self._enter("baseline", self.baseline, 1, "overtaken")

    def run(self) -> None:
        history = self.history
        parameters = max(len(config.parameters) for config in self.task.configs)
        history.reserved = min(int(_REVERTING_SHARE * (1 + history.left)), 2 * len(STEPS) * parameters)
        self._try_warm_start()
        self._try_query_types()
        stages = self._plan()
        total = claims = sum(stage.claim * stage.tries for stage in stages)
        budget, untuned = history.left, self.best
        self.best = None
        for stage in stages:
            if stage.margin:
                self._fall_back(untuned)
            for config in sorted(stage.configs, key=self._promise, reverse=True)[: stage.tries]:
                # What a stage leaves of a given budget passes on. What it leaves of the default one is saved.
                pool, shares = (history.left, claims) if self.task.options.trials else (budget, total)
                claims -= stage.claim
                self._try(stage, config, pool * stage.claim // shares, until=1 - claims / total)
            if stage.name == plan.QUERY_STAGE and self.best:  # It is what the stages with k1 and b fall back on.
                untuned, self.best = self.best if self._beats(self.best, untuned, 0) else untuned, None
        self._fall_back(untuned)
        self._fall_back(self.baseline)
        history.reserved = 0
        self._choose_winners()
        if self.task.options.trials:
            self._spend_the_rest()
        self.timed_out |= history.time_used >= 1

    def outcome(self) -> SearchOutcome:
        history, winner = self.history, self.winner
        stages = [entry | {"fate": "chosen"} if fit is winner else entry for fit, entry in self.results]
        cheaper = {name: self._settings(fit) for name, fit in self.cheaper.items()}
        return SearchOutcome(
            self._settings(winner), history.trials, stages, self.notes + self._remarks(winner), cheaper
        )

    def _plan(self) -> list[plan.Stage]:
        wanted = plan.all_stages(self.task.configs)
        # Live trials share similarities, so each teaches less.
        stages = plan.affordable(wanted, self.history.left // (2 if self.task.live else 1))
        # The boosts' stage tunes all that these two do.
        covered = {plan.SHARED_STAGE, plan.QUERY_STAGE, *(stage.name for stage in stages)}
        if left_out := [f"'{stage.name}'" for stage in wanted if stage.name not in covered]:
            self.notes.append(f"Stages left out for lack of trials: {', '.join(left_out)}.")
        return stages

    def _try_warm_start(self) -> None:
        if given := self.task.warm_start:
            axes = self.axes.get(given.form) or self.axes[self.task.configs[0].name]
            values = {p.name: p.clip(given.values.get(p.name, p.current)) for p in axes.parameters}
            settings = axes.config.rounded(values)
            if settings != given:
                self.notes.append("The warm start was fitted to this study's query and ranges.")
            for number in self.history.add("warm start", [settings]):
                self.warm = Fit(number, self.history.totals([number])[0])
                self._enter("warm start", self.warm, 1, "not better")

    def _try_query_types(self) -> None:
        """Try tie breakers from best_fields to most_fields, for each query type, with all else as it is today."""
        history, stage = self.history, "query type"
        spaces = [self._space(config, ("type",)) for config in plan.simple_configs(self.task.configs)]
        shares = np.linspace(0, 1, 11).tolist() if history.left >= 250 and not self.task.live else [0.5, 1.0]
        for position, space in enumerate(spaces):
            before = len(history.trials)
            room = -(-history.left // (len(spaces) - position))
            if not room or history.time_used >= 1:
                return
            sample = sweep(history, stage, space, shares[:room])
            fit = estimate(history, stage, sample) if len(sample.numbers) > 2 else best_trial(history, sample)
            self._consider(stage, fit, len(history.trials) - before, margin=0)

    def _try(self, stage: plan.Stage, config: RankingConfig, trials: int, until: float) -> None:
        history, axes, before = self.history, self.axes[config.name], len(self.history.trials)
        parent = self.leaders.get(config.identity.unrouted) if config.identity.by_length else None
        space = make_space(axes, self._settings(parent), stage.parts) if parent else self._space(config, stage.parts)
        if not space.size:
            # A model with nothing to tune is still worth its one trial.
            if config.name not in self.leaders and trials and history.left:
                fit = best_trial(history, sweep(history, stage.name, space, [0]))
                self._consider(stage.name, fit, len(history.trials) - before, stage.margin)
            return
        leader = self.leaders.get(config.name)
        start = parent or leader or self.best or self.baseline
        if self.warm and not parent and self._score(self.warm) > self._score(start):
            start = self.warm
        # Each field's k1 and b are many directions, so what the last stage learned of the others is kept.
        earlier = leader.sample if leader and "fields" in stage.parts else None
        earlier = earlier if earlier and earlier.space.in_similarity.any() else None
        covariance = space.widened(earlier.space, earlier.covariance) if earlier else space.covariance
        sampler = self._sampler(self.task.options.method, space, start, covariance, trials)
        sample = explore(history, stage.name, sampler, trials - (trials > 3), until, earlier)
        self.timed_out |= history.time_used >= until
        if sample.numbers:
            fit = estimate(history, stage.name, sample)
            if parent:  # Its prior is centred on the parent, and so shares the parent's luck.
                fit = replace(fit, held_out=fit.held_out - history.totals([parent.trial])[0] + parent.held_out)
            self._consider(stage.name, fit, len(history.trials) - before, stage.margin)

    def _spend_the_rest(self) -> None:
        """Use up a given budget, of which stages leave some because repeated settings are not tried twice.

        One of these trials wins only where it is too far ahead for luck.
        """
        history = self.history
        for config in sorted(self.task.configs, key=self._promise, reverse=True):
            space = self._space(config, plan.EVERYTHING)
            if space.size and history.left:
                sampler = self._sampler("random", space, self.baseline, space.covariance, history.left)
                sample = explore(history, plan.SPARE_STAGE, sampler, history.left, until=1, earlier=None)
                if sample.numbers and self._beats(peak := best_trial(history, sample), self.winner, CLEAR_PEAK):
                    self._consider(plan.SPARE_STAGE, peak, len(sample.numbers), CLEAR_PEAK)
                    self.best, self.cheaper = peak, {}
                    self._choose_winners()

    def _sampler(self, method: Method, space: Space, start: Fit, covariance: np.ndarray, trials: int) -> Sampler:
        seed = (self.task.seed * 1_000_003 + len(self.history.trials)) % 2**32
        return SAMPLERS[method](space, space.offsets(self._settings(start)), covariance, trials, seed, self.task.live)

    def _space(self, config: RankingConfig, parts: tuple[Part, ...]) -> Space:
        """The space around today's values. A tie breaker at an end of its range is expected near the middle."""
        middles = {
            p.name: (p.low + p.high) / 2
            for p in config.parameters.values()
            if p.kind == "tie_breaker" and not p.low < p.current < p.high
        }
        return make_space(self.axes[config.name], Settings(config.name, {**config.current.values, **middles}), parts)

    def _promise(self, config: RankingConfig) -> tuple[float, float]:
        """The cross-validated score of the configuration that it builds on, and then that of its query type."""
        name = config.identity.unrouted
        scores = {other: float(fit.held_out.sum()) for other, fit in self.leaders.items()}
        query_type = config.identity.query_type
        of_type = [score for other, score in scores.items() if ConfigName.parse(other).query_type == query_type]
        built_on = self.best is not None and self._settings(self.best).form == name
        return np.inf if built_on else scores.get(name, -np.inf), max(of_type, default=-np.inf)

    def _consider(self, stage: str, fit: Fit, trials: int, margin: float) -> None:
        config = self._settings(fit).form
        if self._beats(fit, self.leaders.get(config), 0):
            self.leaders[config] = fit
        self.considered.append((fit, margin))
        margin = self._margin(fit, self.best, margin)
        if self._beats(fit, self.best, margin):
            self.best, status = fit, "overtaken"
        elif not self.history.trials[fit.trial].feasible:
            status = "broke a guardrail"
        else:
            status = "not clearly better" if margin > 0 else "not better"
        if fit.trial or trials:
            self._enter(stage, fit, trials, status)

    def _margin(self, fit: Fit, other: Fit | None, margin: float) -> float:
        return margin if margin or not other else -plan.head_start(self._settings(fit).form, self._settings(other).form)

    def _beats(self, fit: Fit, other: Fit | None, margin: float) -> bool:
        if other is None:
            return True
        violation, other_violation = self.history.violations([fit.trial, other.trial])
        if violation != other_violation:
            return bool(violation < other_violation)
        return fit.trial != other.trial and exceeds(fit.held_out, other.held_out, self.history.shares, margin)

    def _fall_back(self, untuned: Fit | None) -> None:
        """Go back to `untuned` only if it is clearly better, as averages are already shrunk toward today's values."""
        if untuned and self._beats(untuned, self.best, 1):
            self.best = untuned

    def _choose_winners(self) -> None:
        """The winner, and the best of each cheaper step."""
        history, best = self.history, self._best_on_train(self.warm, self.best)
        before, self.winner = len(history.trials), without_idle_changes(history, best)
        if self.winner is not best:
            self._enter(plan.TODAY_STAGE, self.winner, len(history.trials) - before, "overtaken")
        cheaper = self.baseline
        for cost, name in enumerate(STEPS[: history.cost(self._settings(self.winner))]):
            fit = without_idle_changes(history, self._best_within(cost))
            cheaper = self.cheaper[name] = fit if history.cost(self._settings(fit)) == cost else cheaper

    def _best_within(self, cost: int) -> Fit:
        history, considered = self.history, self.considered
        if not cost:  # A small budget has no stage for the query alone, so the winner's own query competes too.
            config = self.axes[self._settings(self.winner).form].config
            similarity = [name for name, parameter in config.parameters.items() if parameter.in_similarity]
            considered = [*considered, *((fit, 0.0) for fit in reverted(history, self.winner, [similarity]))]
        best = None
        for fit, margin in considered:
            if history.cost(self._settings(fit)) <= cost and self._beats(fit, best, self._margin(fit, best, margin)):
                best = fit
        return self._best_on_train(None if self._beats(self.baseline, best, 1) else best)

    def _best_on_train(self, *fits: Fit | None) -> Fit:
        """Of these and the baseline. Not by folds, as a warm start may have been tuned on these very queries."""
        candidates = [fit for fit in (self.baseline, *fits) if fit]
        return min(candidates, key=lambda fit: (self.history.violations([fit.trial])[0], -round(self._score(fit), 12)))

    def _enter(self, stage: str, fit: Fit, trials: int, status: str) -> None:
        entry = {
            "name": stage,
            "form": self._settings(fit).form,
            "trials": trials,
            "trial": fit.trial,
            "score": self._score(fit),
            "cross_validated": float(fit.held_out.sum()),
            "fate": status,
        }
        self.results.append((fit, entry))

    def _settings(self, fit: Fit) -> Settings:
        return self.history.trials[fit.trial].settings

    def _score(self, fit: Fit) -> float:
        return self.history.trials[fit.trial].score

    def _remarks(self, winner: Fit) -> list[str]:
        history, options, notes = self.history, self.task.options, []
        if history.is_cut_short or (history.left and self.timed_out):
            notes.append(f"The search met its share of the timeout after {len(history.trials):,} trials.")
        elif history.left and options.trials:
            notes.append(f"The ranges held no more settings to try after {len(history.trials):,} trials.")
        if not history.trials[winner.trial].feasible:
            notes.append("No setting was found that keeps the guardrails on the training queries.")
        if winner.trial:
            notes += bound_notes(self.axes[self._settings(winner).form], self._settings(winner))
        return notes
