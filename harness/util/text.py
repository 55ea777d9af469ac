"""Text made to fit a message or a column."""


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def signed(change: float, places: int = 4) -> str:
    """A change with its sign, unless it rounds to zero."""
    return f"{change:+.{places}f}" if round(change, places) else f"{0:.{places}f}"


def duration(seconds: float) -> str:
    """A rough length of time, in the unit that suits it."""
    if seconds < 150:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
