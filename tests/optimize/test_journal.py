"""What Optuna makes of a run's journal."""

import math
from pathlib import Path

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from harness.optimize.journal import write_journal
from harness.optimize.staged_search import search
from harness.optimize.task import Trial
from harness.ranking.parameters import Settings
from tests.optimize.hills import STUDIES, configs_of, make_task, near, ratio


def load(path):
    return optuna.load_study(study_name=None, storage=JournalStorage(JournalFileBackend(str(path))))


def journalled(folder, outcome, study):
    write_journal(folder / "journal", "shop", configs_of(**study).by_name, outcome.trials, outcome.winner, "nDCG@10")
    return load(folder / "journal")


@pytest.mark.parametrize("study", STUDIES)
def test_the_journal_holds_every_trial_and_names_the_winner(tmp_path, study, recwarn, capfd):
    outcome = search(make_task(lambda s: 0.5, noise=0.1, study=study, search={"trials": 120}))
    capfd.readouterr()
    loaded = journalled(tmp_path, outcome, study)
    assert not recwarn and capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["journal"]
    read = [
        (t.user_attrs["stage"], Settings(t.user_attrs["form"], t.user_attrs["values"]), t.value) for t in loaded.trials
    ]
    assert read == [(trial.stage, trial.settings, trial.score) for trial in outcome.trials]
    about = loaded.user_attrs
    assert Settings(about["winner_form"], about["winner_values"]) == outcome.winner
    assert [trial.number for trial in loaded.trials if trial.user_attrs["winner"]] == [about["winner_trial"]]
    assert (loaded.study_name, loaded.metric_names) == ("shop", ["training nDCG@10"])


def test_params_give_back_each_fields_k1_and_b(tmp_path):
    trials = journalled(tmp_path, search(make_task(noise=0.05, search={"trials": 200})), {}).trials
    assert {trial.user_attrs["stage"] for trial in trials if "b.title - b" in trial.params} >= {"k1 and b by field"}
    for trial in trials:
        params, values = trial.params, trial.user_attrs["values"]
        assert params["k1"] * params.get("k1.title / k1", 1) == pytest.approx(values["k1.title"], abs=1e-4)
        assert params["b"] + params.get("b.text - b", 0) == pytest.approx(values["b.text"], abs=1e-4)
        assert (params["boost.title"], params["tie_breaker"]) == (values["boost.title"], values["tie_breaker"])
    assert trials[0].distributions["k1"] == optuna.distributions.FloatDistribution(0.1, 8, log=True)


def test_a_field_that_does_nothing_gets_no_credit_for_anothers_k1(tmp_path):
    study = {"fields": ["title", "text", "tags", "brand"]}

    def truth(settings):
        return 0.3 * near(ratio(settings), 3) - 0.05 * math.log(settings.values["k1.text"] / 0.4) ** 2

    loaded = journalled(tmp_path, search(make_task(truth, noise=0.03, study=study)), study)
    ranked = list(optuna.importance.get_param_importances(loaded))
    assert {"k1", "boost.title"} <= set(ranked[:4])
    assert not {"k1.title / k1", "k1.tags / k1", "k1.brand / k1"} & set(ranked[:3])


def test_optunas_best_trial_keeps_the_guardrails(tmp_path):
    outcome = search(make_task(pins=lambda settings: int(ratio(settings) > 2), search={"trials": 100}))
    best = journalled(tmp_path, outcome, {}).best_trial
    assert best.user_attrs["feasible"] and best.value < max(trial.score for trial in outcome.trials)


def test_values_outside_the_ranges_are_written(tmp_path):
    configs = configs_of()
    current = configs.baseline.current
    odd = Settings(current.form, {**current.values, "k1.title": 0, "k1.text": 0, "boost.title": 500})
    write_journal(tmp_path / "journal", "shop", configs.by_name, [Trial("spare", odd, 0.5)], odd, "RR@10")
    assert load(tmp_path / "journal").best_params.items() >= {"k1": 0, "boost.title": 500}.items()


def test_a_journal_of_the_first_format_opens():
    loaded = load(Path(__file__).parent.parent / "runs/format-1/optuna.journal")
    assert loaded.trials[0].params["k1.title"] == 1.2
