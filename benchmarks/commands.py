"""Every other command and its Python call, on a small and a large study of an index.

    python benchmarks/commands.py --data DIR [--url URL]

The click and A/B logs are generated, with 60 rows for each query.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from shared_data import add_data_argument, markdown_table, study_keys
from timing import start_afresh, time_command

import harness
from harness.cluster.batches import bulk_load
from harness.cluster.client import Cluster
from harness.cluster.opening import open_cluster
from harness.data.corpus import read_corpus

Step = tuple[str, list[object], Callable[[], object]]
SEARCHES = 6


def write_logs(run: harness.Run, folder: Path) -> None:
    random = np.random.default_rng(0)
    shown = [
        (labelled.query.text, document, position, labelled.grades.get(document, 0) > 0)
        for labelled in run.queries
        for position, document in enumerate(run.rankings["baseline"][labelled.query.id], 1)
    ]
    log = pd.DataFrame(shown * SEARCHES, columns=["query", "doc_id", "position", "relevant"])
    log["clicks"] = (random.random(len(log)) < (0.05 + 0.6 * log.pop("relevant")) / log["position"]).astype(int)
    log.to_csv(folder / "clicks.csv", index=False)
    users = random.integers(len(log) // 3, size=len(log))
    arms = np.where(users % 2, "tuned", "baseline")
    pd.DataFrame({"user": users, "arm": arms, "clicked": log["clicks"]}).to_csv(folder / "ab.csv", index=False)


def steps(study: Path, run: Path, alias: str, url: str) -> Iterator[Step]:
    folder, on = study.parent, ["--url", url]
    keys = yaml.safe_load(study.read_text())
    labels = {"judgments": keys["judgments"], "queries": keys["queries"]}
    query = harness.open_run(run).queries[0].query.id
    other = folder / "other.run"
    harness.export(run, format="trec", side="baseline", out=other)

    yield (
        "init",
        [
            "init",
            *on,
            "--index",
            alias,
            "--judgments",
            labels["judgments"],
            "--queries",
            labels["queries"],
            "--out",
            folder / "a.yaml",
        ],
        lambda: harness.init(alias, url=url, out=folder / "b.yaml", **labels),
    )
    log = folder / "searches.txt"
    log.write_text("\n".join(labelled.query.text for labelled in harness.open_run(run).queries), encoding="utf-8")
    yield (
        "init --queries",
        ["init", *on, "--index", alias, "--queries", log, "--out", folder / "c.yaml"],
        lambda: harness.init(alias, url=url, out=folder / "d.yaml", queries=log),
    )
    yield (
        "sheet export STUDY",
        ["sheet", "export", folder / "c.yaml", *on, "--out", folder / "c.csv"],
        lambda: harness.export_sheet(folder / "d.yaml", url=url, out=folder / "d.csv"),
    )
    yield "check", ["check", study, *on], lambda: harness.check(study, url=url)
    yield "evaluate", ["evaluate", run, *on], lambda: harness.evaluate(run, url=url)
    yield "verify", ["verify", run], lambda: harness.verify(run)
    yield "compare", ["compare", run], lambda: harness.open_run(run).comparison()
    yield "compare --with", ["compare", run, "--with", other], lambda: harness.compare(run, other)
    yield "compare --with RUN", ["compare", run, "--with", run], lambda: harness.compare(run, run)
    yield "report", ["report", run, "--out", folder / "a.html"], lambda: harness.report(run, out=folder / "b.html")
    yield "explain", ["explain", run, query, *on], lambda: harness.explain(run, query, url=url)
    yield "export", ["export", run], lambda: harness.export(run)
    yield "saved", ["saved"], harness.saved
    yield (
        "sheet export",
        ["sheet", "export", run, *on, "--out", folder / "a.csv"],
        lambda: harness.export_sheet(run, url=url, out=folder / "b.csv"),
    )
    pd.read_csv(folder / "a.csv", dtype=str, keep_default_na=False).assign(rating="1").to_csv(
        folder / "graded.csv", index=False
    )
    yield (
        "sheet merge",
        ["sheet", "merge", study, folder / "graded.csv", "--out", folder / "a.tsv"],
        lambda: harness.merge_sheet(study, folder / "graded.csv", out=folder / "b.tsv"),
    )
    yield (
        "clicks",
        ["clicks", folder / "clicks.csv", "--out", folder / "a-clicks"],
        lambda: harness.judgments_from_clicks(folder / "clicks.csv", out=folder / "b-clicks"),
    )
    yield (
        "ab plan",
        ["ab", "plan", run, "--out", folder / "a-ab"],
        lambda: harness.plan_experiment(run, out=folder / "b-ab"),
    )
    yield "ab report", ["ab", "report", folder / "ab.csv"], lambda: harness.analyse_experiment(folder / "ab.csv")
    yield (
        "push",
        ["push", run, *on, "--force", "--name", alias],
        lambda: harness.push(run, url=url, force=True, name=alias),
    )
    yield "clean", ["clean", *on], lambda: harness.clean(url=url)


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def measure(name: str, data: Path, cluster: Cluster, url: str, folder: Path) -> dict[str, str]:
    keys, run = study_keys(name, data), start_afresh(folder)
    alias = f"timed-{run.parent.name.lower()}"
    mappings = {"properties": {field: {"type": "text", "analyzer": keys["analyzer"]} for field in keys["fields"]}}
    body = {"settings": {"number_of_replicas": 0}, "mappings": mappings, "aliases": {alias: {}}}
    cluster.request("PUT", f"/{alias}-1", body=body)
    try:
        bulk_load(cluster, alias, read_corpus(harness.load_study(keys).corpus))
        study = run.parent / "study.yaml"
        # A range without today's k1 leaves `apply` something to change.
        on_index = {"index": alias, "parameters": {"k1": [1.3, 3]}}
        study.write_text(yaml.safe_dump({k: v for k, v in keys.items() if k not in ("corpus", "analyzer")} | on_index))
        write_logs(harness.tune(study, url=url, out=run), run.parent)
        times = {
            label: (time_command(*arguments).seconds, seconds(call))
            for label, arguments, call in steps(study, run, alias, url)
        }
        commands = [
            time_command("apply", run, "--url", url, "-y", "--force", "--step", "rebuild"),
            time_command("rollback", run, "--url", url, "-y"),
        ]
        times["apply"] = commands[0].seconds, seconds(lambda: harness.apply(run, url=url, force=True, step="rebuild"))
        times["rollback"] = commands[1].seconds, seconds(lambda: harness.rollback(run, url=url))
    finally:
        for index in cluster.find(f"/{alias}*"):
            cluster.request("DELETE", f"/{index}")
        for template in cluster.find(f"/_index_template/{alias}").get("index_templates", []):
            cluster.request("DELETE", f"/_index_template/{template['name']}")
    return {label: f"{command:.1f} / {call:.1f}" for label, (command, call) in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_data_argument(parser)
    parser.add_argument("--url", help="an engine to experiment on; by default a local one")
    parser.add_argument("--collections", nargs="+", default=["stackfaq", "msrd"])
    options = parser.parse_args()
    with open_cluster(options.url) as cluster, tempfile.TemporaryDirectory() as temporary:
        folder, url = Path(temporary), options.url or cluster.address
        (folder / "wrong.yaml").write_text("name: wrong\nfeilds: [title]\n")
        print(f"--help: {time_command('--help').seconds:.2f} s")
        print(f"An error in a study file: {time_command('tune', folder / 'wrong.yaml', expect=1).seconds:.2f} s")
        columns = {name: measure(name, options.data, cluster, url, folder) for name in options.collections}
    labels = next(iter(columns.values()))
    print(
        markdown_table(
            [
                {"Command": f"`{label}`"} | {name: timings[label] for name, timings in columns.items()}
                for label in labels
            ]
        )
    )


if __name__ == "__main__":
    main()
