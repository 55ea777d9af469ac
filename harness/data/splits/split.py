"""Train, validation and test splits, and folds, made of whole topics."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np

from harness.data.types import Query
from harness.util.errors import InputError, StudyError

TRAIN, VALIDATION, TEST, LEFT_OUT = "train", "validation", "test", "left_out"
_OFFICIAL_NAMES = {"train": TRAIN, "dev": VALIDATION, "validation": VALIDATION, "test": TEST}
_NOTHING: Mapping[str, str] = MappingProxyType({})
# A split may miss its size by this share before topics are moved. Until then, a topic's split depends on its
# own hash alone, so that added queries cannot move it.
_SLACK = 1 / 6
# Topics that grow or merge may swell validation to this multiple of its size, plus a few queries.
_SWELL = 1.5
_SWELL_QUERIES = 3


@dataclass(frozen=True, slots=True)
class Split:
    """The sorted query ids of each split. `left_out` holds those that would leak from one split into another."""

    train: list[str]
    validation: list[str]
    test: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    official: bool = False


@dataclass(slots=True)
class _Topic:
    ids: list[str]
    group: str
    draw: float
    split: str = TRAIN
    fixed: bool = False  # By an earlier run.


def make_split(
    queries: Sequence[Query],
    topics: Mapping[str, str],
    *,
    seed: int,
    validation: float = 0.3,
    test: float = 0.0,
    official: Mapping[str, str] = _NOTHING,
    previous: Mapping[str, str] = _NOTHING,
) -> Split:
    """Split by whole topics. `official` and `previous` map query ids to the splits that they already have."""
    if not (validation > 0 and test >= 0 and validation + test < 1):
        raise StudyError(
            f"The validation share ({validation:g}) must be above 0, and with the test share ({test:g}) below 1."
        )
    units = _gather({query.id: query.group for query in queries}, topics, seed)
    notes: list[str] = []
    given = _official_splits({query.id: official[query.id] for query in queries if query.id in official}, notes)
    shares = {VALIDATION: validation, TEST: test}
    if given:
        split_of = _follow_official(units, given, notes)
        # Official files that lack a split which was asked for give it up from their training queries.
        units = [unit for unit in units if all(split_of[id_] == TRAIN for id_ in unit.ids)]
        shares = {split: share for split, share in shares.items() if split not in given.values()}
    else:
        split_of = {}
    shares = {split: share for split, share in shares.items() if share}
    if shares:
        if len(units) <= len(shares):
            raise InputError(
                f"A split needs a topic for each of its {len(shares) + 1} sides, and the judged queries give it "
                f"{len(units)}. Judge more queries, on different topics."
            )
        split_of |= _draw_splits(units, shares, previous, notes)

    ids: dict[str, list[str]] = {split: [] for split in (TRAIN, VALIDATION, TEST, LEFT_OUT)}
    for id_ in sorted(split_of):
        ids[split_of[id_]].append(id_)
    for split in (TRAIN, VALIDATION, *shares):
        if not ids[split]:
            cause = (
                "its official queries all share a topic with another side. Check the `topic` column and the files"
                if given
                else "earlier runs held these queries out. Judge more queries, or choose another seed"
            )
            raise InputError(f"The {split} side would be empty: {cause}.")
    held = len(ids[VALIDATION]) / len(split_of)
    if VALIDATION in shares and abs(held - validation) > max(0.1, 1 / len(split_of)):
        notes.append(
            f"Validation holds {held:.0%} of the queries, not {validation:.0%}, "
            "because topics stay whole and queries keep the side that they had."
        )
    return Split(ids[TRAIN], ids[VALIDATION], ids[TEST], ids[LEFT_OUT], notes, official=bool(given))


def make_folds(
    ids: Sequence[str], topics: Mapping[str, str], groups: Mapping[str, str | None] | None, *, folds: int, seed: int
) -> np.ndarray:
    """A fold number for each id. `groups` maps ids to their group. Fewer topics than folds give fewer folds."""
    if folds < 2:
        raise StudyError(f"Cross-validation needs at least 2 folds, not {folds}.")
    units = _gather({id_: groups.get(id_) if groups else None for id_ in ids}, topics, seed)
    # Topics that could upset the balance go first. The rest keep their random order, so that seeds differ.
    large = max(len(ids) / folds / 4, 1)
    units.sort(key=lambda unit: -len(unit.ids) if len(unit.ids) > large else 0)
    sizes = [0] * folds
    group_sizes: dict[str, list[int]] = defaultdict(lambda: [0] * folds)
    fold_of: dict[str, int] = {}
    for unit in units:
        in_group = group_sizes[unit.group]
        fold = min(zip(in_group, sizes, range(folds), strict=True))[2]
        in_group[fold] += len(unit.ids)
        sizes[fold] += len(unit.ids)
        fold_of.update(dict.fromkeys(unit.ids, fold))
    return np.array([fold_of[id_] for id_ in ids], dtype=np.int64)


def _gather(group_of: Mapping[str, str | None], topics: Mapping[str, str], seed: int) -> list[_Topic]:
    """The topics, in the order of their seeded hashes."""
    members = defaultdict(list)
    for id_ in group_of:
        members[topics[id_]].append(id_)
    units = []
    for key, ids in members.items():
        groups = [group_of[id_] or "" for id_ in ids]
        group = groups[0] if len(set(groups)) == 1 else Counter(sorted(groups)).most_common(1)[0][0]
        digest = hashlib.blake2b(f"{seed}:{key}".encode(), digest_size=8).digest()
        units.append(_Topic(ids, group, int.from_bytes(digest) / 2**64))
    return sorted(units, key=lambda unit: unit.draw)


def _official_splits(official: Mapping[str, str], notes: list[str]) -> dict[str, str]:
    if unknown := set(official.values()) - set(_OFFICIAL_NAMES):
        raise InputError(f"Unknown official split '{min(unknown)}'. Use train, dev or test.")
    present = {_OFFICIAL_NAMES[name] for name in official.values()}
    if len(present) < 2:
        return {}
    role = {split: split for split in present}
    if present == {TRAIN, TEST}:
        role[TEST] = VALIDATION
        notes.append("There is no official dev set, so the official test queries serve as validation.")
    elif present == {VALIDATION, TEST}:
        role = {VALIDATION: TRAIN, TEST: VALIDATION}
        notes.append("There is no official train set, so dev serves as train, and test as validation.")
    return {id_: role[_OFFICIAL_NAMES[name]] for id_, name in official.items()}


def _follow_official(units: Iterable[_Topic], given: Mapping[str, str], notes: list[str]) -> dict[str, str]:
    split_of = {}
    for unit in units:
        held_out = any(given.get(id_, TRAIN) != TRAIN for id_ in unit.ids)
        for id_ in unit.ids:
            split = given.get(id_, TRAIN)
            split_of[id_] = LEFT_OUT if held_out and split == TRAIN else split
    if count := sum(split == LEFT_OUT for split in split_of.values()):
        notes.append(f"Training queries left out because they share a topic with an official held-out one: {count:,}.")
    return split_of


def _draw_splits(
    units: list[_Topic], shares: Mapping[str, float], previous: Mapping[str, str], notes: list[str]
) -> dict[str, str]:
    strata = defaultdict(list)
    for unit in units:
        strata[unit.group].append(unit)
        earlier = {previous.get(id_) for id_ in unit.ids}
        # A new query can join two topics. Held-out splits then win, so that nothing held out is trained on.
        if kept := next((split for split in (*shares, TRAIN) if split in earlier), None):
            unit.split, unit.fixed = kept, True
        elif unit.draw < shares.get(VALIDATION, 0):
            unit.split = VALIDATION
        elif unit.draw >= 1 - shares.get(TEST, 0):
            unit.split = TEST
    if VALIDATION in shares:
        _release_swollen(units, shares[VALIDATION], previous)
    for split, share in shares.items():
        for stratum in (*strata.values(), units) if len(strata) > 1 else (units,):
            _resize(stratum if split == VALIDATION else stratum[::-1], split, share)
    for split in (*shares, TRAIN):
        _fill_if_empty(units, split)

    split_of = {id_: unit.split for unit in units for id_ in unit.ids}
    displaced = [id_ for id_, split in split_of.items() if previous.get(id_) in shares and previous[id_] != split]
    if displaced:
        split_of.update(dict.fromkeys(displaced, LEFT_OUT))
        notes.append(f"Queries held out earlier, and left out as their topic is on another side: {len(displaced):,}.")
    return split_of


def _release_swollen(units: list[_Topic], share: float, previous: Mapping[str, str]) -> None:
    """Give train the topics that validation holds for only a few of their queries, if it has grown too large."""
    target = share * sum(len(unit.ids) for unit in units)
    kept = [unit for unit in units if unit.fixed and unit.split == VALIDATION]
    size = sum(len(unit.ids) for unit in kept)
    if size <= _SWELL * target + _SWELL_QUERIES:
        return
    claims = [(sum(previous.get(id_) == VALIDATION for id_ in unit.ids) / len(unit.ids), unit) for unit in kept]
    for claim, unit in sorted(claims, key=lambda pair: pair[0]):
        if claim < 1 and size - len(unit.ids) >= target:
            unit.split = TRAIN
            size -= len(unit.ids)


def _resize(units: list[_Topic], split: str, share: float) -> None:
    """Trade topics with train until `split` is near its share. `units` come with the likeliest for `split` first."""
    target = share * sum(len(unit.ids) for unit in units)
    excess = sum(len(unit.ids) for unit in units if unit.split == split) - target
    # Rounding either way is allowed, so that many tiny groups do not all round to the same split.
    slack = max(target * _SLACK, 0.999 if target < 1 else 0.5)
    for source, goal, sign, order in ((split, TRAIN, -1, units[::-1]), (TRAIN, split, 1, units)):
        for unit in order:
            if sign * excess >= -slack:
                break
            moved = excess + sign * len(unit.ids)
            if unit.split == source and not unit.fixed and abs(moved) < abs(excess):
                unit.split, excess = goal, moved


def _fill_if_empty(units: list[_Topic], split: str) -> None:
    counts = Counter(unit.split for unit in units)
    if not counts[split]:
        spare = [unit for unit in units if counts[unit.split] > 1 and (unit.split == TRAIN or not unit.fixed)]
        if spare:
            min(spare, key=lambda unit: (unit.fixed, len(unit.ids))).split = split
