"""An A/B test's log, summed by user."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np

from harness.data.cells import cell_text, find_name, is_blank, name_key, parse_number, some
from harness.data.records import source_records
from harness.data.sources import Source
from harness.deploy.online.analysis import Traffic
from harness.deploy.online.plan import ARMS, Arm, Outcome
from harness.util.errors import InputError

_COLUMNS = {
    "user": ("user", "user_id", "visitor_id", "client_id"),
    "arm": ("arm", "variant", "bucket", "group"),
    "searches": ("searches",),
    "clicked": ("clicked", "click", "clicks"),
    "converted": ("converted", "conversion", "conversions", "purchased"),
}
_OUTCOMES: dict[Outcome, str] = {"click_rate": "clicked", "conversion": "converted"}
_ARM_NAMES: dict[str, Arm] = {
    **dict.fromkeys(("baseline", "control", "a"), "baseline"),
    **dict.fromkeys(("tuned", "treatment", "b"), "tuned"),
}
_WORDS = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}
_LARGEST_COUNT = 10**9

# User -> searches, searches with a click, searches with a conversion.
_Totals = dict[str, list[int]]


@dataclass(frozen=True, slots=True)
class Log:
    """An A/B test's traffic. `users` and `arms` leave out the users who saw both arms."""

    arms: dict[Arm, Traffic]
    users: dict[Arm, list[str]]
    users_in_both_arms: int


def read_log(source: Source, *, baseline_arm: str | None = None) -> Log:
    by_label, present = _sum_rows(source)
    outcomes = {outcome: position for position, (outcome, role) in enumerate(_OUTCOMES.items(), 1) if role in present}
    if not outcomes:
        raise InputError(f"{source.name} has no values in a column 'clicked' or 'converted'.")
    labels = _label_of_each_arm(by_label, baseline_arm, source.name)
    totals = {arm: by_label.get(labels.get(arm, ""), {}) for arm in ARMS}
    mixed = totals["baseline"].keys() & totals["tuned"].keys()
    users = {arm: sorted(totals[arm].keys() - mixed) for arm in ARMS}
    arms = {}
    for arm in ARMS:
        counts = np.array([totals[arm][user] for user in users[arm]], dtype=float).reshape(-1, 3)
        arms[arm] = Traffic(counts[:, 0], {outcome: counts[:, position] for outcome, position in outcomes.items()})
    return Log(arms, users, len(mixed))


def _sum_rows(source: Source) -> tuple[dict[str, _Totals], set[str]]:
    """The totals under each arm's label, and the columns that were ever filled."""
    present: set[str] = set()

    # JSON logs leave keys out, so each layout of a record is matched to the columns by itself.
    @lru_cache(maxsize=1024)
    def columns(keys: tuple[str, ...]) -> list[str]:
        found = {role: find_name(keys, names) for role, names in _COLUMNS.items()}
        present.update(role for role, name in found.items() if name)
        return [name or "\0" for name in found.values()]

    by_label: dict[str, _Totals] = defaultdict(dict)
    unit = "row" if source.path is None else "line"
    for line, record in source_records(source, format=None, known=list(chain(*_COLUMNS.values()))):
        user, label, searches, clicked, converted = map(cell_text, map(record.get, columns(tuple(record))))
        user, label = user.strip(), label.strip().casefold()
        try:
            if not user or not label:
                raise ValueError(f"'{'arm' if user else 'user'}' is missing. The row fills {some(record, 10)}")
            counts = _counts(searches, clicked, converted)
        except ValueError as error:
            raise InputError(f"{source.name}, {unit} {line}: {error}.") from None
        if totals := by_label[label].get(user):
            totals[0] += counts[0]
            totals[1] += counts[1]
            totals[2] += counts[2]
        elif counts[0]:
            by_label[label][user] = list(counts)
    if not by_label:
        raise InputError(f"{source.name} has no searches.")
    return by_label, present


@lru_cache(maxsize=4096)
def _counts(searches: str, clicked: str, converted: str) -> tuple[int, int, int]:
    clicks, conversions = _count(clicked, "clicked"), _count(converted, "converted")
    if is_blank(searches):
        return 1, min(clicks, 1), min(conversions, 1)
    total = _count(searches, "searches")
    if max(clicks, conversions) > total:
        raise ValueError(f"{max(clicks, conversions)} of {total} searches cannot have a click or a conversion")
    return total, clicks, conversions


def _count(text: str, column: str) -> int:
    if is_blank(text):
        return 0
    number = _WORDS.get(text.strip().lower(), parse_number(text))
    if number is None or number != int(number) or not 0 <= number <= _LARGEST_COUNT:
        raise ValueError(f"'{column}' is {some([text])}, but must be a whole count, true or false")
    return int(number)


def _label_of_each_arm(labels: Collection[str], baseline: str | None, name: str) -> dict[Arm, str]:
    if len(labels) > len(ARMS):
        raise InputError(f"{name} has more than two arms: {some(sorted(labels))}. Keep the rows of two.")
    if baseline is not None:
        if (baseline := baseline.strip().casefold()) not in labels:
            raise InputError(f"{name} has no arm '{baseline}', only {some(sorted(labels))}.")
        return {"baseline" if label == baseline else "tuned": label for label in labels}
    found = {_ARM_NAMES[key]: label for label in labels if (key := name_key(label)) in _ARM_NAMES}
    if len(found) < len(labels):
        raise InputError(f"{name} has the arms {some(sorted(labels))}. Say which is the baseline with --baseline-arm.")
    return found
