import json
import uuid

import ir_measures
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

import harness
from harness.cluster.batches import bulk_load
from harness.evaluators import pooling
from harness.evaluators.replay import ReplayEvaluator
from harness.ranking.models import Bm25
from harness.util.errors import InputError, RunError, StudyError
from tests.support.engines import require
from tests.support.made_up import generate, run_command, scratch_indices_in, write_study
from tests.support.proxy import fail_search, proxy


@pytest.fixture(scope="module")
def run(engine_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    return harness.tune(write_study(folder, name=f"made-up-{uuid.uuid4().hex}"), url=engine_url, out=folder / "run")


def trials_of(run):
    return run.read_lines("trials.jsonl")


def test_a_real_gain_is_found_by_replay_and_adopted(run):
    result = run.result
    assert (result["evaluator"], result["trials"], result["verdict"]) == ("replay", 200, "adopt")
    assert (result["metric"], result["gain"], result["format_version"]) == ("nDCG@10", "linear", 1)
    assert result["validation"]["tuned"] > result["validation"]["baseline"] + 0.1
    assert not set(result["split"]["train"]) & set(result["split"]["validation"])
    assert len(result["split"]["train"]) + len(result["split"]["validation"]) == 160
    assert (run.path / "report.html").stat().st_size > 1000


def test_the_baseline_is_the_first_trial_and_the_cluster_agrees_with_its_score(run):
    first = trials_of(run)[0]
    defaults = {"k1": 1.2, "b": 0.75, "boost": 1, "tie_breaker": 0}
    assert first["values"] == {name: defaults[name.partition(".")[0]] for name in first["values"]}
    assert first["score"] == pytest.approx(run.result["train"]["baseline"], abs=1e-6)


@pytest.mark.parametrize("variant", ["baseline", "tuned"])
def test_exported_files_give_the_reported_score_under_trec_eval(run, cluster, variant):
    require(cluster, "lang-mustache")
    documents, texts, rows = generate()
    held_out, index = run.result["split"]["validation"], f"exported-{uuid.uuid4().hex}"
    cluster.request("PUT", f"/_index_template/{index}", body=run.index_template(variant) | {"index_patterns": [index]})
    try:
        bulk_load(cluster, index, documents.items())
        ranked = {}
        for query in held_out:
            body = run.search_template(variant) | {"params": {"query": texts[query]}}
            hits = cluster.request("POST", f"/{index}/_search/template", body=body)["hits"]["hits"]
            ranked[query] = {hit["_id"]: -rank for rank, hit in enumerate(hits)}
    finally:
        cluster.request("DELETE", f"/{index}")
        cluster.request("DELETE", f"/_index_template/{index}")
    qrels = [ir_measures.Qrel(*row) for row in rows if row[0] in held_out]
    (score,) = ir_measures.calc_aggregate([ir_measures.nDCG @ 10], qrels, ranked).values()
    assert score == pytest.approx(run.result["validation"][variant], abs=1e-9)


def test_the_study_opens_in_optuna(run):
    study = optuna.load_study(
        study_name=None, storage=JournalStorage(JournalFileBackend(str(run.path / "optuna.journal")))
    )
    assert [trial.value for trial in study.trials] == pytest.approx(list(run.trials()["score"]))


def test_frames_hold_every_query_side_and_metric(run):
    scores = run.scores()
    held_out = scores[(scores["split"] == "validation") & (scores["side"] == "tuned")]
    assert len(scores) == len(run.result["settings"]) * 160
    assert held_out["nDCG@10"].mean() == pytest.approx(run.result["validation"]["tuned"])
    assert set(run.comparison()["metric"]) == {"nDCG@10", "RR@10", "AP@10", "R@10", "P@10", "Judged@10"}


def test_the_same_study_and_seed_give_the_same_trials_with_or_without_the_cache(main_url, tmp_path):
    study = write_study(tmp_path)
    first = run_command("tune", study, "--url", main_url, "--out", tmp_path / "a", "--trials", 90, PYTHONHASHSEED="1")
    assert first.returncode == 0, first.stderr
    assert "Verdict: adopt" in first.stdout
    with proxy(main_url) as watched:
        again = harness.tune(study, url=watched.url, out=tmp_path / "b", trials=90)
    assert not watched.sent("_analyze")
    assert trials_of(again) == trials_of(harness.open_run(tmp_path / "a"))
    assert (again.result["trials"], again.result["looks"]) == (90, 1)
    other = harness.tune(study, url=main_url, out=tmp_path / "c", trials=90, seed=1)
    assert other.result["split"] != again.result["split"]
    assert harness.open_run("made-up").path == other.path


def test_validation_labels_change_no_trial_and_no_winner(main_url, tmp_path, monkeypatch):
    first = harness.tune(write_study(tmp_path / "a"), url=main_url, out=tmp_path / "a/run")
    held_out = first.result["split"]["validation"]
    rows = [
        (q, d, (0 if q in held_out[:5] else 2 - grade) if q in held_out else grade) for q, d, grade in generate()[2]
    ]
    monkeypatch.setenv("BM25_HARNESS_HOME", str(tmp_path / "another-home"))
    second = harness.tune(write_study(tmp_path / "b", rows=rows), url=main_url, out=tmp_path / "b/run", cache=False)
    assert trials_of(second) == trials_of(first)
    assert second.settings("tuned") == first.settings("tuned")
    assert (first.verdict, second.verdict) == ("adopt", "keep")
    assert second.recommended == "baseline"
    assert second.result["judgments"]["nothing_relevant"] == 5
    assert second.result["split"]["validation"] == held_out[5:]


def test_an_interrupted_run_resumes_and_leaves_nothing_behind(main_url, main_cluster, tmp_path, monkeypatch):
    study = write_study(tmp_path)
    whole = harness.tune(study, url=main_url, out=tmp_path / "whole")
    rank, sizes = ReplayEvaluator.rank, []

    def interrupted(self, batch, queries=None):
        is_trial = len(queries) == len(whole.result["split"]["train"])
        if is_trial and sum(sizes) > 60:
            raise KeyboardInterrupt
        sizes.append(len(batch) if is_trial else 0)
        return rank(self, batch, queries)

    with monkeypatch.context() as patch, proxy(main_url) as watched, pytest.raises(KeyboardInterrupt):
        patch.setattr(ReplayEvaluator, "rank", interrupted)
        harness.tune(study, url=watched.url, out=tmp_path / "run")
    made = scratch_indices_in(watched.requests)
    assert made and not any(main_cluster.find(f"/{index}") for index in made)
    assert not (tmp_path / "run").exists()
    resumed = harness.tune(study, url=main_url, out=tmp_path / "run")
    assert resumed.result["resumed_trials"] == sum(sizes)
    assert trials_of(resumed) == trials_of(whole)


def test_a_cache_that_cannot_be_written_stops_nothing(main_url, tmp_path, monkeypatch):
    study = write_study(tmp_path)
    monkeypatch.setenv("BM25_HARNESS_CAPTURE_CACHE", str(study / "below-a-file"))
    assert harness.tune(study, url=main_url, out=tmp_path / "run").verdict == "adopt"


def test_a_run_never_replaces_another(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/result.json").write_text("{}")
    with pytest.raises(RunError, match="never replaces"):
        harness.tune(write_study(tmp_path), url="http://127.0.0.1:1", out=tmp_path / "run")


def test_ids_that_are_not_in_the_corpus_stop_the_study(main_url, tmp_path):
    rows = [(query, f"{document[1:]}.0", grade) for query, document, grade in generate()[2]]
    with pytest.raises(InputError, match=r"No judged document.*'0\.0'.*'d0'"):
        harness.tune(write_study(tmp_path, rows=rows), url=main_url, out=tmp_path / "run")


def test_a_misspelt_field_is_named_with_its_near_miss(main_url, tmp_path):
    with pytest.raises(StudyError, match=r"'titel'.*'title'"):
        harness.tune(write_study(tmp_path, fields=["titel", "text"]), url=main_url, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("part", "naming"), [(b"multi_match", "(id q"), (b"cross_fields", "query 'q")], ids=["at once", "in the study"]
)
def test_a_failed_search_is_never_averaged_away(main_url, tmp_path, part, naming):
    failure = {"error": {"type": "illegal_argument_exception", "reason": "broken"}, "status": 400}
    failing = fail_search(failure)
    with proxy(main_url, lambda request: failing(request) if part in request.body else None) as broken:
        done = run_command("tune", write_study(tmp_path), "--url", broken.url, "--out", tmp_path / "run")
    assert done.returncode == 1
    assert naming in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


def test_parameters_can_be_narrowed_and_fixed(main_url, tmp_path):
    parameters = {"k1": 1.2, "b": {"title": 0.3, "text": [0.4, 0.6]}, "tie_breaker": 0}
    trials = harness.tune(write_study(tmp_path, parameters=parameters), url=main_url, out=tmp_path / "run").trials()[1:]
    assert {*trials["k1.title"], *trials["k1.text"]} == {1.2}
    assert (set(trials["b.title"]), set(trials["tie_breaker"])) == ({0.3}, {0})
    assert trials["b.text"].between(0.4, 0.6).all() and trials["b.text"].nunique() > 1


def test_a_replay_that_disagrees_with_the_cluster_gives_way_to_live(main_url, tmp_path, monkeypatch):
    idf = Bm25.idf
    monkeypatch.setattr(Bm25, "idf", lambda *arguments: idf(*arguments) * 1.001)
    run = harness.tune(write_study(tmp_path), url=main_url, out=tmp_path / "run", trials=6)
    assert (run.result["evaluator"], run.result["trials"]) == ("live", 6)
    assert "the engine has" in run.result["why_live"]


@pytest.mark.parametrize("keys", [{"model": m} for m in ("bm25f", "bm25plus", "tfidf", "auto")] + [{"by_length": 2}])
def test_every_model_is_replayed_and_confirmed(main_url, main_cluster, tmp_path, keys):
    require(main_cluster, "lang-painless", "analysis-common")
    run = harness.tune(write_study(tmp_path, **keys), url=main_url, out=tmp_path / "run", trials=400)
    assert run.result["evaluator"] == "replay"
    tried = {trial["form"] for trial in trials_of(run)}
    wanted = {"auto": "bm25plus", None: "by_length"}.get(keys.get("model"), keys.get("model"))
    assert any(wanted in config for config in tried)
    assert run.result["validation"]["tuned"] > run.result["validation"]["baseline"]


@pytest.mark.parametrize("keys", [{}, {"model": "auto"}, {"model": "bm25f"}, {"by_length": 2}])
def test_a_large_corpus_is_pooled_for_every_form(main_url, main_cluster, tmp_path, monkeypatch, keys):
    require(main_cluster, "lang-painless", "analysis-common")
    monkeypatch.setattr(pooling, "MAX_WHOLE_DOCUMENTS", 0)
    run = harness.tune(write_study(tmp_path, **keys), url=main_url, out=tmp_path / "run")
    assert (run.result["evaluator"], run.result["capture"], run.verdict) == ("replay", "pooled", "adopt")
    (chosen,) = (stage for stage in run.result["stages"] if stage["fate"] == "chosen")
    assert chosen["score"] == pytest.approx(run.result["train"]["tuned"], abs=1e-3)


def test_a_pinned_document_steers_the_search(main_url, tmp_path):
    free = harness.tune(write_study(tmp_path), url=main_url, out=tmp_path / "free")
    query = next(q for q, hits in free.rankings["baseline"].items() if hits[0] != free.rankings["tuned"][q][0])
    pin = {"query": query, "document": free.rankings["baseline"][query][0], "top": 1}
    run = harness.tune(write_study(tmp_path, guardrails={"pinned": [pin]}), url=main_url, out=tmp_path / "pinned")
    assert run.rankings["tuned"][query][0] == pin["document"]
    assert not run.trials()["feasible"].all()


def test_small_sets_get_a_held_out_score_for_every_query(main_url, tmp_path):
    run = harness.tune(write_study(tmp_path, queries=40, split=None), url=main_url, out=tmp_path / "run", trials=100)
    assert len(run.result["nested"]["scores"]) == 40
    assert run.result["nested"]["gain"] > 0


def test_query_text_stays_text(main_url, tmp_path):
    study = write_study(tmp_path)
    awkward = ['3/4" bolt', "c++ (gcc)", "a\\b", "{{x}}", "=1+1", "<b>", "{{boost.title}}"]
    texts = {query: f"{text} {awkward[n % len(awkward)]}" for n, (query, text) in enumerate(generate()[1].items())}
    (tmp_path / "queries.jsonl").write_text("".join(json.dumps({"_id": k, "text": v}) + "\n" for k, v in texts.items()))
    run = harness.tune(study, url=main_url, out=tmp_path / "run")
    assert run.result["evaluator"] == "replay"
    assert {labelled.query.id: labelled.query.text for labelled in run.queries} == texts
