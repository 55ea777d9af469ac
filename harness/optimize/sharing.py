"""Several workers on one study, through Optuna's storage.

Every worker runs the same deterministic search, so all ask for the same batches. Each claims a share of a batch with a
running trial, and waits for the shares of the others. A claim whose heartbeat stops is taken over.
"""

import base64
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from harness.optimize.checkpoint import Evaluate
from harness.optimize.journal import TrialParams
from harness.optimize.task import Evaluation
from harness.ranking.config import RankingConfig
from harness.ranking.parameters import Settings
from harness.util.errors import StudyError
from harness.util.files import value_hash

SILENCE_SECONDS = 15.0
_HEARTBEAT_SECONDS = 2.0
_POLL_SECONDS = 0.1
_SHARES_PER_BATCH = 8


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    # The libraries' messages can quote the URL, and with it the password.
    try:
        yield
    except ImportError:
        raise StudyError("--storage needs a database driver. For PostgreSQL, install the `postgres` extra.") from None
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        raise StudyError(
            f"The database of --storage failed ({type(error).__name__}). Check its URL, user and password."
        ) from None


class SharedTrials:
    def __init__(self, url: str, name: str, configs: Mapping[str, RankingConfig]) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._configs, self._params = configs, TrialParams(configs.values())
        # A database refuses a new scale for a name, and stored studies have linear ones.
        for key, known in self._params.distributions.items():
            if isinstance(known, FloatDistribution | IntDistribution):
                self._params.distributions[key] = FloatDistribution(known.low, known.high)
        self._beats: dict[int, tuple[int, float]] = {}
        url = url.replace("postgres://", "postgresql://").replace("postgresql://", "postgresql+psycopg://")
        with _plain_errors():
            # Workers that start together race to create the tables.
            for _ in range(3):
                with contextlib.suppress(SQLAlchemyError):
                    optuna.storages.RDBStorage(url)
                    break
                time.sleep(0.5)
            self._storage = optuna.storages.get_storage(url)
            optuna.create_study(storage=self._storage, study_name=name, direction="maximize", load_if_exists=True)
            self._study = self._storage.get_study_id_from_name(name)

    def around(self, evaluate: Evaluate, part: str) -> Evaluate:
        def sharing(batch: Sequence[Settings]) -> Evaluation:
            keys = [value_hash([part, settings.as_json()])[:32] for settings in batch]
            with _plain_errors():
                done = self._complete(dict(zip(keys, batch, strict=True)), evaluate)
            scores = [np.frombuffer(base64.b64decode(done[key].user_attrs["scores"]), np.float32) for key in keys]
            return Evaluation(np.stack(scores), np.array([done[key].user_attrs["missed_pins"] for key in keys]))

        return sharing

    def _complete(self, wanted: Mapping[str, Settings], evaluate: Evaluate) -> dict[str, FrozenTrial]:
        shares = self._shares(wanted)
        while True:
            done, claims = self._survey()
            left = [missing for share in shares if (missing := [key for key in share if key not in done])]
            if not left:
                return done
            if free := next((share for share in left if share[0] not in claims), None):
                self._work({key: wanted[key] for key in free}, evaluate)
            else:
                time.sleep(_POLL_SECONDS)

    def _shares(self, wanted: Mapping[str, Settings]) -> list[list[str]]:
        """Split a batch, keeping trials with one similarity together unless they are most of it."""
        together = defaultdict(list)
        for key, settings in wanted.items():
            together[self._configs[settings.form].similarity_key(settings.values)].append(key)
        keys = [key for group in together.values() for key in group]
        size = -(-len(keys) // min(_SHARES_PER_BATCH, max(len(together), 2)))
        return [keys[start : start + size] for start in range(0, len(keys), size)]

    def _survey(self) -> tuple[dict[str, FrozenTrial], dict[str, int]]:
        """The finished trials by key, and the number of the first living claim on each key."""
        done: dict[str, FrozenTrial] = {}
        claims: dict[str, int] = {}
        for trial in self._storage.get_all_trials(self._study, deepcopy=False):
            if trial.state == TrialState.COMPLETE:
                done.setdefault(trial.user_attrs.get("key", ""), trial)
            elif trial.state == TrialState.RUNNING and self._is_alive(trial):
                claims.setdefault(trial.user_attrs.get("key", ""), trial.number)
            elif trial.state == TrialState.RUNNING:
                self._finish(self._storage.get_trial_id_from_study_id_trial_number(self._study, trial.number), None)
        return done, claims

    def _is_alive(self, trial: FrozenTrial) -> bool:
        """Whether its heartbeat moved lately, by this machine's clock alone, as the workers' clocks may differ."""
        beat, now = trial.user_attrs.get("heartbeat", 0), time.monotonic()
        if self._beats.setdefault(trial.number, (beat, now))[0] != beat:
            self._beats[trial.number] = beat, now
        return now - self._beats[trial.number][1] < SILENCE_SECONDS

    def _work(self, share: Mapping[str, Settings], evaluate: Evaluate) -> None:
        first = next(iter(share))
        claim = self._storage.create_new_trial(self._study, self._params.trial(share[first], None, {"key": first}))
        value = None
        try:
            done, claims = self._survey()
            if first in done or claims.get(first) != self._storage.get_trial_number_from_id(claim):
                return
            with self._beating(claim):
                scores, missed_pins = evaluate(list(share.values()))
                for key, trial_scores, missed in reversed(list(zip(share, scores, missed_pins.tolist(), strict=True))):
                    packed = base64.b64encode(trial_scores.astype(np.float32).tobytes()).decode()
                    attributes = {"key": key, "scores": packed, "missed_pins": missed}
                    if key != first:
                        finished = self._params.trial(share[key], float(trial_scores.mean()), attributes)
                        self._storage.create_new_trial(self._study, finished)
            with contextlib.suppress(optuna.exceptions.UpdateFinishedTrialError):
                for name, attribute in attributes.items():
                    self._storage.set_trial_user_attr(claim, name, attribute)
                value = float(trial_scores.mean())
        finally:
            self._finish(claim, value)

    def _finish(self, trial: int, value: float | None) -> None:
        state, values = (TrialState.FAIL, None) if value is None else (TrialState.COMPLETE, [value])
        with contextlib.suppress(optuna.exceptions.UpdateFinishedTrialError):
            self._storage.set_trial_state_values(trial, state, values)

    @contextlib.contextmanager
    def _beating(self, claim: int) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            with contextlib.suppress(optuna.exceptions.OptunaError, SQLAlchemyError):
                while not ended.wait(_HEARTBEAT_SECONDS):
                    self._storage.set_trial_user_attr(claim, "heartbeat", time.time_ns())

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
