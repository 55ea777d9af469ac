import hashlib
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from harness.cli.commands.ab import commands
from harness.deploy.online.analysis import Traffic, analyse
from harness.deploy.online.api import analyse_experiment, plan_experiment
from harness.deploy.online.plan import ARMS, read_plan
from harness.util.errors import InputError, RunError, StudyError

RUN = SimpleNamespace(
    candidate="tuned",
    study=SimpleNamespace(name="shop"),
    verdict="adopt",
    index_template=lambda variant: {"template": {"side": variant}},
    search_template=lambda variant: {"source": variant},
)


def simulate(rng, users, rate, *, heavy=False):
    """Users with their own taste for clicking, which correlates their searches by 0.2."""
    searches = np.ceil(3 * rng.pareto(1.2, users)).astype(int) if heavy else rng.geometric(1 / 3, users)
    return Traffic(searches, {"click_rate": rng.binomial(searches, rng.beta(4 * rate, 4 * (1 - rate), users))})


def log_of(baseline=(200, 40), tuned=(200, 80)):
    """Each arm as (users, users who click on the first of their two searches)."""
    rows = [
        (f"{arm}-{user}", arm, int(first and user < clickers), int(first and user < 10))
        for arm, (users, clickers) in zip(ARMS, (baseline, tuned), strict=True)
        for user in range(users)
        for first in (True, False)
    ]
    return pd.DataFrame(rows, columns=["user", "arm", "clicked", "converted"])


@pytest.mark.parametrize(
    ("users", "rate", "heavy"), [((300, 300), 0.3, False), ((300, 300), 0.3, True), ((900, 100), 0.03, False)]
)
def test_a_a_tests_hold_the_error_rate(users, rate, heavy):
    rng = np.random.default_rng(0)
    results = [
        analyse(
            {arm: simulate(rng, count, rate, heavy=heavy) for arm, count in zip(ARMS, users, strict=True)},
            tuned_share=users[1] / sum(users),
        )
        for _ in range(1000)
    ]
    assert sum(result.verdict == "adopt" for result in results) <= 35
    assert sum(result.metrics["click_rate"].p_value < 0.05 for result in results) <= 64


def test_reading_an_a_a_log_again_and_again_holds_the_error_rate():
    rng, fooled = np.random.default_rng(0), 0
    for _ in range(300):
        whole = {arm: simulate(rng, 1000, 0.3) for arm in ARMS}
        so_far = (
            {arm: Traffic(t.searches[:n], {"click_rate": t.outcomes["click_rate"][:n]}) for arm, t in whole.items()}
            for n in range(100, 1001, 100)
        )
        fooled += any(analyse(arms, users_planned=2000).verdict == "adopt" for arms in so_far)
    assert fooled <= 15


def test_the_planned_traffic_gives_the_planned_power(tmp_path):
    users, rng = plan_experiment(RUN, out=tmp_path, lift=0.2).users_needed // 2, np.random.default_rng(0)
    verdicts = [
        analyse({"baseline": simulate(rng, users, 0.3), "tuned": simulate(rng, users, 0.36)}).verdict
        for _ in range(500)
    ]
    assert 0.75 < verdicts.count("adopt") / 500 < 0.85


def test_the_plan_holds_both_arms_and_the_documented_rule(tmp_path):
    plan = plan_experiment(RUN, out=tmp_path, tuned_share=0.2)
    assert read_plan(tmp_path) == plan
    for arm in ARMS:
        assert json.loads((tmp_path / arm / "index_template.json").read_text()) == RUN.index_template(arm)
        assert json.loads((tmp_path / arm / "search_template.json").read_text()) == RUN.search_template(arm)
    numbers = [int(hashlib.sha256(f"{plan.salt}:{user}".encode()).hexdigest()[:8], 16) for user in range(500)]
    assert [plan.arm(str(user)) == "tuned" for user in range(500)] == [n < round(0.2 * 2**32) for n in numbers]
    with pytest.raises(RunError, match="in use"):
        plan_experiment(RUN, out=tmp_path)


@pytest.mark.parametrize("options", [{"base_rate": 30}, {"lift": 5}, {"lift": 0}, {"power": 80}, {"metric": "ndcg"}])
def test_an_impossible_plan_writes_nothing(tmp_path, options):
    with pytest.raises(StudyError, match=next(iter(options))):
        plan_experiment(RUN, out=tmp_path / "ab", **options)
    assert not (tmp_path / "ab").exists()


def test_every_layout_of_a_log_gives_the_same_result(tmp_path):
    log = log_of()
    expected = analyse_experiment(log)
    clicks = expected.metrics["click_rate"]
    assert (expected.verdict, clicks.baseline.value, clicks.tuned.value, clicks.lift) == ("adopt", 0.1, 0.2, 1)

    typed = log.replace({"baseline": "Control", "tuned": "Treatment"}).astype({"clicked": bool})
    typed.rename(columns={"user": "User ID", "arm": "Variant"}).to_csv(tmp_path / "log.csv", sep=";", index=False)
    sparse = [{key: value for key, value in row.items() if value} for row in log[::-1].to_dict("records")]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, sparse)))
    summed = log.assign(searches=1).groupby(["user", "arm"]).sum()
    for other in (tmp_path / "log.csv", tmp_path / "log.jsonl", summed):
        assert analyse_experiment(other) == expected
    assert analyse_experiment(log.replace({"baseline": "old", "tuned": "new"}), baseline_arm="Old") == expected


def test_a_skewed_split_is_refused_unless_it_was_meant(tmp_path):
    log_of(baseline=(300, 60)).to_csv(path := tmp_path / "log.csv", index=False)
    refused = CliRunner().invoke(commands, ["ab", "report", str(path)])
    assert refused.exit_code == 1
    assert "Verdict: refused. The traffic split is off" in refused.output
    meant = CliRunner().invoke(commands, ["ab", "report", str(path), "--tuned-share", "0.4", "--json"])
    assert (meant.exit_code, json.loads(meant.output)["verdict"]) == (0, "adopt")
    assert analyse_experiment(log_of(tuned=(0, 0))).verdict == "refused"


def test_users_in_both_arms_are_left_out_and_many_void_the_test():
    log = log_of()
    few = analyse_experiment(pd.concat([log, log[:4].assign(arm="tuned")]))
    assert (few.verdict, few.users, few.users_in_both_arms) == ("adopt", {"baseline": 198, "tuned": 200}, 2)
    assert analyse_experiment(pd.concat([log, log[:60].assign(arm="tuned")])).verdict == "refused"


def test_more_clicks_with_fewer_conversions_are_not_adopted():
    log = log_of()
    log.loc[:120, "converted"] = 1
    found = analyse_experiment(log)
    assert (found.verdict, "conversion fell" in found.reason) == ("keep", True)


def test_too_little_traffic_waits(tmp_path):
    assert analyse_experiment(log_of(), plan=plan_experiment(RUN, out=tmp_path)).verdict == "wait"
    assert analyse_experiment(log_of((10, 0), (10, 10))).verdict == "wait"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,arm,clicked\nu,a,1\nv,b,maybe", "line 3: 'clicked' is 'maybe'"),
        ("user,arm,clicked\nu,a,1\n,b,1", "line 3: 'user' is missing"),
        ("user,arm,clicked\nu,old,1\nv,new,1", "--baseline-arm"),
        ("user,arm,clicked\nu,a,1\nv,b,1\nw,c,1", "more than two arms"),
        ("user,arm,clicked,searches\nu,a,3,2", "line 2: 3 of 2 searches"),
        ("user,arm\nu,a", "'clicked' or 'converted'"),
        ("user,arm,clicked\n", "no searches"),
    ],
)
def test_a_faulty_log_names_the_cause(tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        analyse_experiment(tmp_path / "log.csv")
