"""Whether a warm start helps a study with few judged queries. Prints a table of docs/measurements.md.

python benchmarks/warm_start.py --data DIR --url URL [--repeats N]
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from shared_data import cluster_parser, markdown_table
from transfer import tuned_collections

from harness.evaluators.replay import ReplayEvaluator
from harness.ranking.parameters import Settings
from harness.runs.run import Run
from harness.study.loading import load_study
from harness.tuning.training import Trainer
from harness.tuning.warm_start import warm_start_from
from harness.tuning.workspace import open_workspace

SIZES = (20, 50)
FEW_TRIALS = 20
ARMS = ("Cold", "Warm", f"Cold, {FEW_TRIALS} trials", f"Warm, {FEW_TRIALS} trials", "Start alone")


def gains(target: Run, donors: Sequence[Run], url: str, repeats: int) -> Iterator[np.ndarray]:
    """For each size, [subsample, arm]: the gain over the baseline on the queries of all other topics."""
    study = target.study
    with open_workspace(study, [query.query for query in target.queries], url) as workspace:
        whole = Trainer(workspace, target.queries, [], workspace.provider.fingerprint(), cache=False)
        whole.prepare()
        if whole.replay is None or not whole.replay.whole:
            raise SystemExit(f"{target.name} could not be captured whole, so its scores would not be exact.")
        evaluate = whole.scorer(whole.queries)
        configs, baseline = workspace.configs.searched, evaluate([workspace.configs.baseline.current]).scores[0]

        def winners(size: int, seed: int, donor: Run) -> tuple[list[Settings], list[bool]]:
            few = random.Random(f"{size}-{seed}").sample(target.queries, size)
            trainer = replace(whole, queries=few)
            trainer.replay = ReplayEvaluator(trainer.live, whole.replay.snapshot)
            trainer.replay.capture(workspace.provider.target())
            found = []
            for trials, start in product((None, FEW_TRIALS), (None, donor)):
                trainer.workspace = replace(workspace, study=load_study(study, seed=seed, trials=trials))
                trainer.warm_start = start
                found.append(trainer.search(configs).winner)
            copied = warm_start_from(donor, configs, whole.lengths)
            seen = {query.topic for query in few}
            return [*found, copied], [query.topic not in seen for query in target.queries]

        for size in SIZES:
            rows = []
            for seed, donor in enumerate([*donors] * repeats):
                arms, unseen = winners(size, seed, donor)
                rows.append([(evaluate([arm]).scores[0] - baseline)[unseen].mean() for arm in arms])
            yield np.array(rows)


def row(name: str, size: int, found: np.ndarray) -> dict[str, object]:
    """`found` is [collection, subsample, arm]."""
    change = found[..., 1] - found[..., 0]
    error = np.sqrt((change.var(axis=1, ddof=1) / change.shape[1]).sum()) / len(change)
    means = {arm: f"{mean:+.4f}" for arm, mean in zip(ARMS, found.mean((0, 1)), strict=True)}
    return {"Collection": name, "Judged": size, **means, "Warm − cold": f"{change.mean():+.4f} ± {error:.4f}"}


def main() -> None:
    options = cluster_parser(__doc__)
    options.add_argument("--repeats", type=int, default=4, help="subsamples for each size and donor")
    arguments = options.parse_args()
    with tuned_collections(arguments.data, arguments.url) as runs:
        found = np.array(
            [list(gains(run, [o for o in runs if o is not run], arguments.url, arguments.repeats)) for run in runs]
        )
    rows = []
    for index, size in enumerate(SIZES):
        rows += [row(run.name, size, of_run[None, index]) for run, of_run in zip(runs, found, strict=True)]
        rows.append(row("**Mean**", size, found[:, index]))
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
