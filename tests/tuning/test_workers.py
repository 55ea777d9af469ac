import subprocess
import threading
import time

import optuna
from optuna.trial import TrialState

import harness
from harness.optimize import sharing
from tests.optimize.hills import make_task
from tests.support.made_up import COMMAND, run_command, write_study
from tests.support.proxy import proxy


def test_workers_share_a_study_and_survive_one_being_killed(main_url, postgres_url, tmp_path, monkeypatch):
    study = write_study(tmp_path, queries=40, evaluator="live", search={"trials": 24})
    alone = harness.tune(study, url=main_url, out=tmp_path / "alone")
    storage = optuna.storages.RDBStorage(postgres_url.replace("postgresql://", "postgresql+psycopg://"))
    stuck, released = threading.Event(), threading.Event()

    def trials(state):
        return [
            t
            for stored in storage.get_all_studies()
            for t in optuna.load_study(study_name=stored.study_name, storage=storage).get_trials(states=[state])
        ]

    def stall_midway(request):
        if b"multi_match" in request.body and len(trials(TrialState.COMPLETE)) >= 3:
            stuck.set()
            released.wait(120)

    with proxy(main_url, stall_midway) as stalling:
        arguments = ["tune", study, "--url", stalling.url, "--storage", postgres_url, "--out", tmp_path / "killed"]
        victim = subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.DEVNULL)
        try:
            assert stuck.wait(120)
        finally:
            victim.kill()
            victim.wait()
            released.set()
    (abandoned,) = trials(TrialState.RUNNING)
    done_before = {trial.user_attrs["key"] for trial in trials(TrialState.COMPLETE)}

    monkeypatch.setattr(sharing, "SILENCE_SECONDS", 5.0)
    arguments = ["tune", study, "--url", main_url, "--storage", postgres_url, "--out", tmp_path / "second"]
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.DEVNULL) as second:
        time.sleep(1)
        third = harness.tune(study, url=main_url, storage=postgres_url, out=tmp_path / "third")
    assert second.returncode == 0
    assert (
        third.read("trials.jsonl")
        == harness.open_run(tmp_path / "second").read("trials.jsonl")
        == alone.read("trials.jsonl")
    )
    keys = [trial.user_attrs["key"] for trial in trials(TrialState.COMPLETE)]
    assert abandoned.number in [trial.number for trial in trials(TrialState.FAIL)]
    assert abandoned.user_attrs["key"] in keys and done_before < set(keys)
    assert len(keys) == len(set(keys)) <= 24


def test_a_storage_password_is_never_shown(main_url, tmp_path):
    storage = "postgresql://tuner:hunter2secret@127.0.0.1:1/studies"
    done = run_command(
        "tune", write_study(tmp_path, queries=20), "--url", main_url, "--storage", storage, "--out", tmp_path / "run"
    )
    assert done.returncode == 1
    assert "--storage" in done.stderr
    assert "hunter2secret" not in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_a_study_that_was_stored_with_linear_scales_goes_on(tmp_path):
    url, task = f"sqlite:///{tmp_path}/trials.db", make_task()
    stored = optuna.create_study(storage=url, study_name="shop", direction="maximize")
    stored.optimize(lambda trial: trial.suggest_float("boost.title", 0.1, 10), n_trials=1)
    shared = sharing.SharedTrials(url, "shop", {config.name: config for config in task.configs})
    batch = [task.configs[0].current]
    assert shared.around(task.evaluate, "replay")(batch).scores.tolist() == task.evaluate(batch).scores.tolist()
    assert stored.trials[1].params.items() >= {"k1": 1.2, "boost.title": 1}.items()
