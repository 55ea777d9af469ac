"""The harness against the usual loop, side by side on one warm engine.

python benchmarks/speed.py --data DIR [--url URL]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from shared_data import add_data_argument, markdown_table, study_keys
from timing import start_afresh, time_command
from usual_loop import random_settings, run_loop

from harness.cluster.opening import open_cluster
from harness.study.loading import load_study
from harness.tuning.queries import load_queries
from harness.tuning.training import Trainer
from harness.tuning.workspace import open_workspace

BATCH = 64


def write_study(name: str, data: Path, folder: Path) -> Path:
    """`msrd:1000` takes the first 1,000 queries, and `msrd/10` every tenth."""
    collection = name.replace("/", ":").partition(":")[0]
    keys = study_keys(collection, data)
    folder = Path(tempfile.mkdtemp(dir=folder))
    if collection != name:
        amount = int(name.removeprefix(collection)[1:])
        header, *rows = Path(keys["judgments"]).read_text().splitlines()
        ids = list(dict.fromkeys(row.partition("\t")[0] for row in rows))
        kept = set(ids[:amount] if ":" in name else ids[::amount])
        keys["judgments"] = str(folder / "qrels.tsv")
        Path(keys["judgments"]).write_text("\n".join([header, *(r for r in rows if r.partition("\t")[0] in kept)]))
    (folder / "study.yaml").write_text(yaml.safe_dump(keys))
    return folder / "study.yaml"


def trial_seconds(trainer: Trainer, batch: list, repeats: int) -> float:
    evaluate = trainer.scorer(trainer.queries)
    started = time.perf_counter()
    for _ in range(repeats):
        evaluate(batch)
    return (time.perf_counter() - started) / repeats / len(batch)


def measure(name: str, path: Path, url: str, folder: Path, loop_trials: int, repeats: int) -> dict[str, str]:
    start_afresh(folder)
    study = load_study(path)
    judged = load_queries(study)
    with open_workspace(study, judged.dataset.queries, url) as workspace:
        provider, config = workspace.provider, workspace.configs.baseline
        trainer = Trainer(workspace, judged.on("train"), [], provider.fingerprint(), cache=False)
        trainer.prepare()
        if trainer.replay is None:
            raise SystemExit(trainer.why_live)
        loop = run_loop(provider.cluster, provider.target().index, config, judged.on("train"), loop_trials)
        replayed = trainer.replay.rank(loop.settings).scores
        same = [
            np.allclose(replayed[trial, query][np.isfinite(replayed[trial, query])], scores, rtol=1e-5, atol=0)
            for trial, queries in enumerate(loop.scores)
            for query, scores in enumerate(queries)
        ]
        batched = trial_seconds(trainer, random_settings(config, BATCH), 20)
        alone = trial_seconds(trainer, random_settings(config, 1), 20)
        trainer.replay = None
        started = time.perf_counter()
        live_trials = len(trainer.search(workspace.configs.searched).trials)
        live = (time.perf_counter() - started) / live_trials

    def whole(trials: int, *, cached: bool = False) -> str:
        seconds = []
        for _ in range(repeats):
            out = start_afresh(folder, keep_captures=cached)
            seconds.append(time_command("tune", path, "--url", url, "--out", out, "--trials", trials).seconds)
        return f"{statistics.median(seconds):.1f} s, {trials * loop.seconds / statistics.median(seconds):.3g}×"

    return {
        "Collection (training queries)": f"{name} ({len(judged.split.train):,})",
        "Loop, a trial": f"{loop.seconds * 1000:.0f} ms",
        "Same top 10": f"{np.mean(same):.1%}",
        f"Replay, a trial in a batch of {BATCH}": f"{batched * 1000:.2f} ms, {loop.seconds / batched:,.0f}×",
        "Replay, a lone trial": f"{alone * 1000:.1f} ms, {loop.seconds / alone:,.0f}×",
        "`tune`, 1,000 trials": whole(1000),
        "`tune`, 2,000 trials": whole(2000),
        "The same, cached": whole(2000, cached=True),
        "Live search, a trial": f"{live * 1000:.0f} ms, {loop.seconds / live:.1f}×",
    }


def scale(data: Path, url: str, folder: Path) -> list[dict[str, str]]:
    rows = []
    for name in ("msrd/10", "msrd"):
        path = write_study(name, data, folder)
        timed = time_command("tune", path, "--url", url, "--out", start_afresh(folder), "--trials", 2000)
        rows.append(
            {"Queries": name, "`tune`, 2,000 trials": f"{timed.seconds:.1f} s", "Memory": f"{timed.megabytes:.0f} MB"}
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_data_argument(parser)
    parser.add_argument("--url", help="an engine to experiment on; by default a local one")
    parser.add_argument("--collections", nargs="*", default=["scifact", "cranfield", "msrd:1000", "icecat-haystack"])
    parser.add_argument("--loop-trials", type=int, default=30, help="the loop's time is extrapolated from these")
    parser.add_argument("--repeats", type=int, default=3, help="each command's time is the median of these")
    parser.add_argument("--no-scale", action="store_true", help="skip all of msrd against a tenth of it")
    options = parser.parse_args()
    with open_cluster(options.url) as cluster, tempfile.TemporaryDirectory() as temporary:
        folder, url = Path(temporary), options.url or cluster.address
        print(cluster.info)
        rows = [
            measure(name, write_study(name, options.data, folder), url, folder, options.loop_trials, options.repeats)
            for name in options.collections
        ]
        if rows:
            print(markdown_table(rows), flush=True)
        if not options.no_scale:
            print(markdown_table(scale(options.data, url, folder)))


if __name__ == "__main__":
    main()
