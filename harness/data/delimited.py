"""Lines of CSV or TSV, split into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from harness.data.cells import unprotect
from harness.data.streams import MAX_LINE

# The number of the line where a row begins, and its cells.
Row = tuple[int, list[str]]

_SPACE_AFTER_LAST_QUOTE = re.compile(r'(?<=[^"]") +(?=[\r\n]*\Z)')
_QUOTES_EVERY_CELL = re.compile(r'"[^"\t]*"\t"')
_MARKDOWN_FENCE = re.compile(r"```\w*\s*")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def _swallows_rows(cells: list[str], first: str, taken: list[tuple[int, str]], width: int) -> bool:
    """Whether a pair of quotes in a TSV is chance: it encloses tabs, and most of its lines are whole rows without it.

    Many TSV files quote nothing, so that one text may begin with a quote and a later one end in an inch mark.
    """
    if "\t" not in "".join(cells) or _QUOTES_EVERY_CELL.match(first):
        return False
    lines = [first, *(line for _, line in taken if line.strip())]
    tabs = width - 1 if width > 1 else first.count("\t")
    return 2 * sum(line.count("\t") == tabs > 0 and line[0] != "\t" for line in lines) > len(lines)


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Rows that hold something. Quotes that do not enclose a whole cell, as in `"oak" desk`, are text."""
    numbered = enumerate(lines, 1)
    # Lines that an unclosed quote took, to be read again; the next is last.
    returned: list[tuple[int, str]] = []
    width = 0
    filler = f'{separator}" \t\r\n\xa0\x1a'

    def take(taken: list[tuple[int, str]]) -> Iterator[str]:
        while item := returned.pop() if returned else next(numbered, None):
            taken.append(item)
            yield item[1]

    while item := returned.pop() if returned else next(numbered, None):
        number, line = item
        if not line.strip(filler) or (line[0] == "`" and _MARKDOWN_FENCE.fullmatch(line)):
            continue
        cells = None
        taken: list[tuple[int, str]] = []
        if '"' in line and (line.lstrip()[0] == '"' or f'{separator}"' in line or f'{separator} "' in line):
            if not width and (following := next(numbered, None)):  # The first row has none above to compare with.
                returned.append(following)
                width = following[1].count("\t") + 1
            first = line if line.count('"') % 2 else _SPACE_AFTER_LAST_QUOTE.sub("", line)
            spaced = f'{separator} "' in line
            try:
                reader = csv.reader(
                    chain([first], take(taken)), delimiter=separator, strict=True, skipinitialspace=spaced
                )
                cells = next(reader)
            except csv.Error:
                pass
            if cells is None or (separator == "\t" and _swallows_rows(cells, line, taken, width)):
                returned += reversed(taken)
                cells = None
        if cells is None:
            cells = line.rstrip("\r\n").split(separator)
        if len(cells) > width:
            width = len(cells)
        yield number, [unprotect(cell) for cell in cells] if taken or "'" in line else cells
