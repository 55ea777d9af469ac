"""The cross-fit step: score each training query by a winner that never saw it.

The validation queries are one fold, and the run's own winner scores them. The training queries form the other folds.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from harness.data.splits.split import make_folds
from harness.ranking.parameters import Settings
from harness.ranking.steps import Step
from harness.runs.folds import Fold
from harness.runs.run import Labelled
from harness.study.schema import Study
from harness.tuning.exploring.explorer import Explorer
from harness.tuning.queries import JudgedQueries
from harness.tuning.training import Trainer
from harness.util.progress import quiet, step

# From training queries to the best settings of each step. It must read no labels but theirs.
Learner = Callable[[Sequence[Labelled]], Mapping[Step, Settings]]
_FEWEST_FOLDS, _MOST_FOLDS = 2, 4


def is_wanted(study: Study, judged: JudgedQueries, *, replays: bool) -> bool:
    """Whether to cross-fit. Unless the study says, that is where trials are cheap and the split is not official."""
    return replays and not judged.split.official if study.split.nested is None else study.split.nested


def training_folds(train: Sequence[Labelled], validation_size: int, seed: int) -> np.ndarray:
    """A fold number for each training query. Topics stay whole, and a fold is about as large as the validation set."""
    count = min(max(round(len(train) / validation_size), _FEWEST_FOLDS), _MOST_FOLDS)
    topics = {labelled.query.id: labelled.topic for labelled in train}
    groups = {labelled.query.id: labelled.query.group for labelled in train}
    return make_folds(list(topics), topics, groups, folds=count, seed=seed)


def cross_fit(trainer: Trainer, judged: JudgedQueries, learn: Learner, explorer: Explorer | None = None) -> list[Fold]:
    """The folds of the training queries, each ranked by winners that learnt from all other folds."""
    study, baseline = trainer.workspace.study, trainer.workspace.configs.baseline.current
    if not is_wanted(study, judged, replays=trainer.replay is not None):
        return []
    train, validation = judged.on("train"), judged.on("validation")
    numbers = training_folds(train, len(validation), study.seed)
    parts = [[train[position].query for position in np.flatnonzero(numbers == fold)] for fold in np.unique(numbers)]
    winners = []
    with step("Cross-fitting", len(parts)) as advance:
        for queries in parts:
            held_out = {query.id for query in queries}
            with quiet():
                winners.append(dict(learn([row for row in (*train, *validation) if row.query.id not in held_out])))
            advance(1)
        variants = [{"baseline": baseline, **by_step} for by_step in winners]
        requests = [(one, queries) for queries, named in zip(parts, variants, strict=True) for one in named.values()]
        found = iter((explorer or trainer).rankings(requests))
    return [
        Fold([query.id for query in queries], by_step, {name: next(found) for name in named})
        for queries, by_step, named in zip(parts, winners, variants, strict=True)
    ]
