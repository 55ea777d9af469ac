"""The time and the held-out gain of a default study, beside those of 100 TPE trials on the usual loop.

Prints the table of README.md and docs/measurements.md.

python benchmarks/headline.py --data DIR [--url URL] [--repeats N]
"""

import argparse
import os
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import optuna
import yaml
from selection import FOLDS, MAIN, Bench, capture, held_out_gains, ours, recipe
from shared_data import COLLECTIONS, add_data_argument, markdown_table, study_keys
from timing import start_afresh, time_command
from usual_loop import WARM_UP_TRIALS, run_loop

from harness import local_engine
from harness.ranking.parameters import Settings
from harness.study.loading import load_study
from harness.tuning.queries import load_queries
from harness.tuning.workspace import open_workspace

RECIPE_TRIALS = 100
MANY_QUERIES = 500  # From here on one repeat is steady enough.


def write_study(bench: Bench, data: Path, folder: Path) -> Path:
    """A study of the bench's queries alone, so that the times and the gains are of the same queries."""
    keys, ids = study_keys(bench.name, data), {query.id for query in bench.queries}
    header, *rows = Path(keys["judgments"]).read_text().splitlines()
    judgments, study = folder / f"{bench.name}.tsv", folder / f"{bench.name}.yaml"
    judgments.write_text("\n".join([header, *(row for row in rows if row.partition("\t")[0] in ids)]))
    study.write_text(yaml.safe_dump(keys | {"judgments": str(judgments)}))
    return study


def recipe_seconds(path: Path, url: str, trials: int) -> float:
    study = load_study(path)
    judged = load_queries(study)
    with open_workspace(study, judged.dataset.queries, url) as workspace:
        provider, config = workspace.provider, workspace.configs.baseline
        loop = run_loop(provider.cluster, provider.target().index, config, judged.on("train"), trials)
    return RECIPE_TRIALS * loop.seconds


def cross_fields_gain(bench: Bench) -> float:
    config = next(config for config in bench.configs.searched if "cross_fields" in config.name)
    untuned = Settings(config.name, {**config.current.values, "tie_breaker": 0.5})
    return float((bench.scores([untuned])[0] - bench.baseline).mean())


def measure(name: str, url: str, folder: Path, options: argparse.Namespace) -> dict[str, str]:
    start_afresh(folder)
    bench = capture(name, data=options.data, url=url)
    repeats = options.repeats if len(bench.queries) < MANY_QUERIES else min(options.repeats, 1)
    recipe_gain, study_gain = (
        f"{held_out_gains(bench, tuner, repeats).mean():+.3f}" if repeats else "not run" for tuner in (recipe, ours)
    )
    path = write_study(bench, options.data, folder)
    recipe_time = recipe_seconds(path, url, options.loop_trials)
    study_time = time_command("tune", path, "--out", start_afresh(folder)).seconds
    row = {
        "Collection": name,
        "Queries": f"{len(bench.queries):,}",
        "Baseline": f"{bench.baseline.mean():.3f}",
        "Untuned `cross_fields`": f"{cross_fields_gain(bench):+.3f}",
        "Recipe's gain": recipe_gain,
        "Study's gain": study_gain,
        "Recipe's time": f"{recipe_time:.0f} s",
        "Study's time": f"{study_time:.1f} s",
        "Times faster": f"{recipe_time / study_time:.1f}",
    }
    print(*row.values(), file=sys.stderr)  # A run that is cut short still leaves its finished rows.
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_data_argument(parser)
    parser.add_argument("--url", help="an engine to experiment on; by default a local one")
    parser.add_argument("--collections", nargs="+", choices=COLLECTIONS, default=[*MAIN, "cmrc2018"])
    parser.add_argument("--loop-trials", type=int, default=10, help="the recipe's time is extrapolated from these")
    parser.add_argument("--repeats", type=int, default=3, help="of the cross-validation; 0 leaves out the tuned gains")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with nullcontext(options.url) if options.url else local_engine() as url, tempfile.TemporaryDirectory() as folder:
        os.environ["BM25_HARNESS_URL"] = url  # It may hold a secret, which an argument of `tune` would show.
        print(markdown_table([measure(name, url, Path(folder), options) for name in options.collections]))
    print(
        f"\nGains are in nDCG@10 on held-out queries, by {FOLDS}-fold cross-validation over topics (repeats: "
        f"{options.repeats} under {MANY_QUERIES} queries, else at most 1). The untuned query has a tie breaker of .5. "
        f"The recipe's time is extrapolated to {RECIPE_TRIALS} trials from {options.loop_trials}, after "
        f"{WARM_UP_TRIALS} to warm up, and leaves out its sampler and loading the corpus. The study's is one whole "
        "`tune` command."
    )


if __name__ == "__main__":
    main()
