import numpy as np

import harness
from harness.data.clicks.judgments import judgments_from_clicks
from harness.stats.measures import Measure
from harness.stats.metrics import score_rankings
from tests.support.click_simulation import simulate_clicks
from tests.support.made_up import write_study


def test_field_weights_tuned_on_clicks_beat_the_baseline_on_the_true_labels(main_url, tmp_path):
    truth = harness.tune(write_study(tmp_path), url=main_url, out=tmp_path / "truth", trials=1)
    shown = {labelled.query.text: truth.rankings["baseline"][labelled.query.id] for labelled in truth.queries}
    grades = {labelled.query.text: labelled.grades for labelled in truth.queries}
    judgments_from_clicks(simulate_clicks(shown, grades, searches=60), out=tmp_path / "clicks")
    (judgments,), (queries,) = ((tmp_path / "clicks").glob(f"{name}*") for name in ("judgments", "queries"))

    study = {"name": "clicked", "corpus": tmp_path / "corpus.jsonl", "judgments": judgments, "queries": queries}
    weights_only = {"fields": ["title", "text"], "parameters": {"k1": 1.2, "b": 0.75}}
    run = harness.tune(study | weights_only, url=main_url, out=tmp_path / "run", trials=200)

    def true_score(variant):
        held_out = [labelled.query for labelled in run.queries if labelled.split == "validation"]
        rankings = [run.rankings[variant][query.id] for query in held_out]
        return np.mean(score_rankings([Measure("nDCG", 10)], rankings, [grades[q.text] for q in held_out])["nDCG@10"])

    assert run.result["judgments"]["origin"] == "click-derived"
    assert true_score("tuned") > true_score("baseline") + 0.05
