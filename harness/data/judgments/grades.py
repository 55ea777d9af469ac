"""What a grade written as a word or a number is worth."""

from collections.abc import Collection, Mapping

from harness.data.cells import name_key, parse_number

# The scales agree wherever they share a word: WANDS, Amazon's ESCI, Quepid's labels and plain English.
_WORDS = {
    **dict.fromkeys(("irrelevant", "notrelevant", "nonrelevant", "no", "false", "bad", "poor", "i"), 0.0),
    **dict.fromkeys(("partial", "relevant", "yes", "true", "fair", "substitute", "s"), 1.0),
    **dict.fromkeys(("partiallyrelevant", "somewhatrelevant", "complement", "c"), 0.5),
    **dict.fromkeys(("exact", "e", "highlyrelevant", "good"), 2.0),
    "excellent": 3.0,
    "perfect": 4.0,
}


def parse_grade(written: str, words: Mapping[str, float]) -> float | None:
    """The grade, by the user's own `words` first. None when it is neither a number nor a known word."""
    number = parse_number(written)
    for word, grade in words.items():
        if word == written.strip() or (number is not None and parse_number(word) == number):
            return grade
    if number is not None:
        return number
    key = name_key(written)
    user_grades = {name_key(word): grade for word, grade in words.items() if parse_number(word) is None}
    return user_grades.get(key, _WORDS.get(key)) if key else None


def may_start_at_irrelevant(grades: Collection[float]) -> bool:
    """Whether the lowest of these distinct grades could as well mean irrelevant as slightly relevant."""
    return len(grades) >= 3 and min(grades) > 0
