"""What every judge offers, and running one over many pairs so that none is paid for twice."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from multiprocessing.pool import ThreadPool
from typing import NamedTuple, Protocol

from harness.util.errors import InputError
from harness.util.files import value_hash
from harness.util.locations import data_dir
from harness.util.progress import step

TOP_GRADE = 3
_MOST_FAILURES_AT_START = 20


class Question(NamedTuple):
    query: str
    document: Mapping[str, str]  # The text of each field, the title first.


class Judge(Protocol):
    name: str  # For the rows that it grades.
    identity: str  # Changes with whatever could change a score.
    is_local: bool
    workers: int  # How many calls may run at once.

    def score(self, question: Question) -> float | str:
        """The model's score, or else what it said instead."""

    def grade(self, score: float) -> int:
        """From 0 to `TOP_GRADE`."""


class Answers:
    """A judge's scores for some questions: those that are cached at first, and the rest after `ask`."""

    def __init__(self, judge: Judge, questions: Sequence[Question]) -> None:
        self._judge = judge
        self._keys = [value_hash([judge.identity, query, list(document.items())]) for query, document in questions]
        with _cache() as cache:
            rows = (cache.execute("SELECT key, score FROM scores WHERE key = ?", [key]) for key in self._keys)
            self._scores: dict[str, float] = dict(row for found in rows for row in found)
        self.cached = sum(key in self._scores for key in self._keys)
        self.waiting = {
            key: question for key, question in zip(self._keys, questions, strict=True) if key not in self._scores
        }
        self.failures: list[str] = []

    def ask(self) -> None:
        """Each score is stored as it comes, so a job that stops loses only the calls under way."""
        if not self.waiting:
            return
        judge, description = self._judge, f"Grading {len(self.waiting):,} pairs"
        with _cache() as cache, _threads(judge) as pool, step(description, len(self.waiting)) as advance:
            for key, score in pool.imap_unordered(lambda key: (key, judge.score(self.waiting[key])), self.waiting):
                if isinstance(score, str):
                    self.failures.append(score)
                else:
                    self._scores[key] = score
                    cache.execute("INSERT OR REPLACE INTO scores VALUES (?, ?)", [key, score])
                if not self._scores and len(self.failures) == min(_MOST_FAILURES_AT_START, len(self.waiting)):
                    raise InputError(
                        f"None of the first {len(self.failures)} answers of {judge.name} is a grade from 0 to "
                        f"{TOP_GRADE}. One is {self.failures[0]!r}. Try another --model, or a clearer --rubric."
                    )
                advance(1)

    def grades(self) -> list[int | None]:
        """In the order of the questions. None where the answer was no grade."""
        return [self._judge.grade(self._scores[key]) if key in self._scores else None for key in self._keys]


@contextmanager
def _threads(judge: Judge) -> Iterator[ThreadPool]:
    """On Ctrl-C, requests are abandoned. A local model's calls are awaited, as Python crashes if it ends during one."""
    pool = ThreadPool(judge.workers)
    try:
        yield pool
    finally:
        pool.terminate()
        if judge.is_local:
            pool.join()


@contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    """It holds hashes and numbers, and no text."""
    path = data_dir() / "model-grades.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as cache:
            cache.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, score REAL NOT NULL) WITHOUT ROWID"
            )
            yield cache
    except sqlite3.Error as error:
        raise InputError(f"{path}, the cache of models' grades, cannot be used: {error}.") from None
