"""What earlier runs on a corpus held out and tried, so that a later run cannot forget it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson
from filelock import FileLock

from harness.data.splits.split import TEST, TRAIN, VALIDATION, Split
from harness.data.splits.text import plain_text
from harness.data.types import Grades, Query
from harness.util import locations
from harness.util.errors import RunError
from harness.util.files import value_hash, write_atomically

FORMAT_VERSION = 1
# Two held-out sets count as one when they share this much of the smaller.
_SAME_SET = 0.5
_CANONICAL_JSON = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY


@dataclass(frozen=True, slots=True)
class Look:
    """How many candidates have been tried on a held-out set, this one included."""

    looks: int
    # Under "validation" and "train", the queries judged differently in the previous run.
    changed_labels: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Ledger:
    """The history of one corpus, in one file. It knows a query by a hash of its text, never by its id."""

    def __init__(self, name: str) -> None:
        readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
        self.path = locations.data_dir() / "ledgers" / f"{readable or 'corpus'}-{_digest(name.encode())}.json"

    def previous_split(
        self, queries: Sequence[Query], *, seed: int, validation: float = 0.3, test: float = 0.0, official: bool = False
    ) -> dict[str, str]:
        """Query id to the split that it had under this seed and these shares, with or without official files."""
        with self._locked() as book:
            split_of = book["sides"].get(_recipe(seed, validation, test, official), {})
        if not split_of:
            return {}
        return {query.id: split_of[key] for query in queries if (key := _key(query.text)) in split_of}

    def record(
        self,
        *,
        split: Split,
        queries: Sequence[Query],
        grades: Grades,
        candidate: str | None,
        seed: int,
        validation: float = 0.3,
        test: float = 0.0,
        cross_fitted: bool = False,
    ) -> Look:
        """Remember the split, and count `candidate`, a hash of its settings, as a look at validation.

        With None, as when the search kept the baseline, no look is spent. A cross-fit looks at the training queries
        too, and under another seed it is another test of the same candidate.
        """
        keys = {query.id: _key(query.text) for query in queries}
        held = {
            split_name: {keys[id_] for id_ in ids}
            for split_name, ids in ((TRAIN, split.train), (TEST, split.test), (VALIDATION, split.validation))
        }
        labels = _label_hashes(keys, grades)
        with self._locked() as book:
            changed = {
                split_name: sum(book["labels"].get(key, labels[key]) != labels[key] for key in held[split_name])
                for split_name in (VALIDATION, TRAIN)
            }
            notes = _notes(book, held, changed, (TEST,) if cross_fitted else (VALIDATION, TEST))
            if cross_fitted:
                looks = _count_look(book, "looks", held[TRAIN] | held[VALIDATION], candidate and f"{candidate}:{seed}")
            else:
                looks = _count_look(book, "looks", held[VALIDATION], candidate)
            book["labels"].update(labels)
            book["trained"] = sorted(held[TRAIN].union(book["trained"]))
            split_of = book["sides"].setdefault(_recipe(seed, validation, test, split.official), {})
            for split_name, members in held.items():
                split_of.update(dict.fromkeys(sorted(members), split_name))
            write_atomically(self.path, orjson.dumps(book))
        if looks > 1 and candidate is not None:
            notes.append(f"This is candidate number {looks} on these queries, so the test is stricter.")
        return Look(looks, changed, notes)

    def open_test(self, *, split: Split, queries: Sequence[Query], candidate: str) -> Look:
        """Record that the sealed test queries were scored for `candidate`."""
        sealed = set(split.test)
        members = {_key(query.text) for query in queries if query.id in sealed}
        if not members:
            raise RunError("This run has no sealed test queries.")
        with self._locked() as book:
            earlier = _overlapping(book, "test_looks", members)
            looks = _count_look(book, "test_looks", members, candidate)
            write_atomically(self.path, orjson.dumps(book))
        return Look(looks, notes=[_opened(earlier)] if earlier else [])

    @contextmanager
    def _locked(self) -> Iterator[dict[str, Any]]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            yield self._read()

    def _read(self) -> dict[str, Any]:
        empty = {
            "format_version": FORMAT_VERSION,
            "sides": {},
            "labels": {},
            "trained": [],
            "sets": {},
            "looks": [],
            "test_looks": [],
        }
        if not self.path.exists():
            return empty
        try:
            book = orjson.loads(self.path.read_bytes())
        except orjson.JSONDecodeError:
            book = None
        version = book.get("format_version") if isinstance(book, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise RunError(f"The ledger {self.path} was written by a newer bm25-harness. Upgrade to use it.")
        if version is None or any(type(book.get(part)) is not type(blank) for part, blank in empty.items()):
            raise RunError(f"The ledger {self.path} is damaged. Restore it, or delete it to forget the earlier runs.")
        return book


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


@lru_cache(maxsize=2**17)
def _key(text: str) -> str:
    return _digest(plain_text(text).encode())


def _recipe(seed: int, validation: float, test: float, official: bool) -> str:
    return f"seed={seed} validation={validation:g} test={test:g} official={official}"


def _label_hashes(keys: Mapping[str, str], grades: Grades) -> dict[str, str]:
    """Queries with the same text share one hash of all their labels."""
    labels: dict[str, list[bytes]] = defaultdict(list)
    for id_, key in keys.items():
        labels[key].append(orjson.dumps(grades.get(id_, {}), default=dict, option=_CANONICAL_JSON))
    return {key: _digest(b"".join(sorted(parts))) for key, parts in labels.items()}


def _overlapping(book: Mapping[str, Any], kind: str, members: set[str]) -> list[dict[str, str]]:
    """Earlier looks at much the same queries, oldest first."""
    same = {
        name
        for name, keys in book["sets"].items()
        if len(members.intersection(keys)) >= _SAME_SET * min(len(members), len(keys))
    }
    return [look for look in book[kind] if look["set"] in same]


def _count_look(book: dict[str, Any], kind: str, members: set[str], candidate: str | None) -> int:
    earlier = _overlapping(book, kind, members)
    tried = list(dict.fromkeys(look["candidate"] for look in earlier))
    if candidate is None:
        return max(len(tried), 1)
    name = value_hash(keys := sorted(members))[:16]
    for look in earlier:
        if (look["set"], look["candidate"]) == (name, candidate):
            return int(look["number"])
    number = tried.index(candidate) + 1 if candidate in tried else len(tried) + 1
    book["sets"][name] = keys
    now = datetime.now(UTC).isoformat(timespec="seconds")
    book[kind].append({"set": name, "candidate": candidate, "number": number, "time": now})
    return number


def _notes(
    book: Mapping[str, Any], held: Mapping[str, set[str]], changed: Mapping[str, int], unseen: Sequence[str]
) -> list[str]:
    notes = []
    if any(changed.values()):
        notes.append(
            f"Labels changed since the previous run, for {changed[VALIDATION]:,} validation "
            f"and {changed[TRAIN]:,} training queries."
        )
    for split_name in unseen:
        if seen := len(held[split_name].intersection(book["trained"])):
            notes.append(
                f"An earlier run trained on {seen:,} of these {len(held[split_name]):,} {split_name} queries. "
                "If its results shaped this study, or you pick the best of several seeds, the gain is overstated."
            )
    if held[TEST] and (openings := _overlapping(book, "test_looks", held[TEST])):
        notes.append(_opened(openings))
    return notes


def _opened(openings: Iterable[Mapping[str, str]]) -> str:
    return f"The test queries were first opened on {min(look['time'] for look in openings)[:10]}."
