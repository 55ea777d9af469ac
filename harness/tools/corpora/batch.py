"""Several studies in one go."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from harness.cluster.engine.local import local_engine
from harness.cluster.opening import ConnectionLike, as_connection
from harness.runs.registry import slug
from harness.runs.run import Run
from harness.runs.writing import check_free
from harness.study.loading import StudyLike, load_study
from harness.tuning.tune import tune
from harness.util.errors import HarnessError, StudyError
from harness.util.progress import notice


class BatchError(HarnessError):
    """Some studies failed. `runs` holds those that finished, and `failures` the errors by study name."""

    def __init__(self, runs: list[Run], failures: dict[str, Exception]) -> None:
        lines = [f"{len(failures)} of {len(failures) + len(runs)} studies failed."]
        lines += [f"{name} failed: {_told(error)}" for name, error in failures.items()]
        lines += [f"{run.name} finished: {run.verdict}, in {run.path}" for run in runs]
        super().__init__("\n  ".join(lines))
        self.runs, self.failures = runs, failures


def tune_all(
    studies: Sequence[StudyLike],
    *,
    url: ConnectionLike = None,
    out: str | os.PathLike[str] | None = None,
    storage: str | None = None,
    read_only: bool = False,
    cache: bool = True,
) -> list[Run]:
    """Tune each study in turn, into `out/NAME`. One that fails stops no other; a BatchError is raised at the end."""
    loaded = [load_study(study) for study in studies]
    folders: dict[str, str] = {}
    for study in loaded:
        if (folder := slug(study.name)) in folders:
            raise StudyError(
                f"Two studies are named '{folders[folder]}' and '{study.name}'. Runs are saved by name, "
                "so give each a `name` that differs in its letters or digits."
            )
        folders[folder] = study.name
    destinations = [None if out is None else Path(out) / folder for folder in folders]
    for path in filter(None, destinations):
        check_free(path)

    runs, failures = [], {}
    with ExitStack() as stack:
        corpus_url = engine_for_corpora(stack, url) if any(study.corpus for study in loaded) else url
        for number, (study, destination) in enumerate(zip(loaded, destinations, strict=True), 1):
            notice(f"Study {number} of {len(loaded)}: {study.name}")
            try:
                reached = corpus_url if study.corpus else url
                runs.append(
                    tune(study, url=reached, out=destination, storage=storage, read_only=read_only, cache=cache)
                )
            except Exception as error:
                notice(f"{study.name} failed: {_told(error)}")
                failures[study.name] = error
    if failures:
        raise BatchError(runs, failures)
    return runs


def engine_for_corpora(stack: ExitStack, url: ConnectionLike) -> ConnectionLike:
    """The named cluster, or else one local engine that lasts as long as the stack."""
    return url if as_connection(url).given else stack.enter_context(local_engine())


def _told(error: Exception) -> str:
    return str(error) if isinstance(error, HarnessError | OSError) else f"{type(error).__name__}: {error}"
