"""Another system's rankings, from a TREC run file or a table or JSON that holds the same."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

from harness.data import names
from harness.data.cells import cell_text, find_name, is_blank, parse_number, some
from harness.data.records import is_json, json_values
from harness.data.streams import binary_kind, read_lines, text_head
from harness.data.tables import Table, read_table, table_of_records
from harness.deploy.export.trec import NO_HITS, trec_id
from harness.util.errors import InputError

# Documents, best first, with their scores where the system gave any.
Scored = list[tuple[str, float | None]]

_TREC_LINE = re.compile(r"\s*[^\s#]\S*\s+(?:[Qq]?0|\d)\s+\S+\s+\d+\s+[-+−]?[\d.,]+(?:[eE][-+]?\d+)?(?:\s.*)?")
_TREC_START = re.compile(r"\s*\S+\s+[Qq]?0\s(?!.*\s(?i:rank)\s)")
_COLUMNS = (
    (*names.QUERY_ID, "topic", *names.QUERY_TEXT),
    names.DOC_ID,
    ("rank", "position", "doc_position"),
    ("score", "_score", "similarity", "sim"),
)
_LAYOUT = "`query Q0 document rank score name`"


# A line's number, and its query, document, rank and score.
_Row = tuple[int, str, str, str, str]
# By document, its negated score and its rank, which sort best first. What the file leaves out is infinite.
_Listed = dict[str, tuple[float, float]]


@dataclass
class RunFile:
    hits: dict[str, Scored] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_run_file(path: Path, queries: Collection[str], documents: Collection[str] = ()) -> RunFile:
    """The rankings of these queries, by score, then by rank, then as listed.

    Ids that hold white space, of these queries and `documents`, may be written as `export` writes them.
    """
    query_of = {trec_id(id_): id_ for id_ in queries} | {id_: id_ for id_ in queries}
    document_of = {trec_id(id_): id_ for id_ in documents} | {id_: id_ for id_ in documents}
    found: dict[str, _Listed] = {}
    given: dict[str, tuple[bool, bool]] = {}
    others: dict[str, None] = {}
    for line, written, document, rank, score in _rows(path):
        if (query := query_of.get(written)) is None:
            others[written] = None
            continue
        if (listed := found.get(query)) is None:
            listed = found[query] = {}
        if not document:
            raise InputError(f"{path}, line {line} names no document.")
        order = _number(score, "score", path, line), _number(rank, "rank", path, line)
        if document != NO_HITS and listed.setdefault(document_of.get(document, document), order) != order:
            raise InputError(f"{path}, line {line} ranks '{document}' a second time for the query '{query}'.")
        if given.setdefault(query, has := (order[0] < math.inf, order[1] < math.inf)) != has:
            raise InputError(
                f"{path}, line {line} and the first line of the query '{query}' differ in having a rank or a score."
            )
    if not found:
        theirs = f"It has {some(islice(others, 5))}" if others else f"It holds no line like {_LAYOUT}"
        raise InputError(f"{path} ranks none of the run's queries. {theirs}; the run has {some(islice(queries, 5))}.")
    return _ordered(path, found)


def _number(text: str, name: str, path: Path, line: int) -> float:
    number: float | None
    try:
        number = float(text)
    except ValueError:
        if is_blank(text):
            return math.inf
        # No score is written with a thousands separator, so a comma is a decimal one.
        number = parse_number(text.replace(",", ".") if name == "score" else text)
    if number is None or not math.isfinite(number):
        raise InputError(f"{path}, line {line}: the {name} '{text[:40]}' is not a number.")
    return -number if name == "score" else number


def _ordered(path: Path, found: dict[str, _Listed]) -> RunFile:
    result, agreeing, against = RunFile(), 0, 0
    for query in list(found):
        rows = sorted(found.pop(query).items(), key=itemgetter(1))
        result.hits[query] = [(document, None if order[0] == math.inf else -order[0]) for document, order in rows]
        ranks = [order[1] for _, order in rows]
        if ranks != sorted(ranks):
            against += 1
        elif ranks and ranks[0] != ranks[-1]:
            agreeing += 1
    if against > agreeing:
        raise InputError(
            f"{path}: the ranks and the scores give different orders for most queries. "
            "A higher score must be better, so negate distances, or drop the column that is wrong."
        )
    if against:
        result.notes.append(
            f"For {against:,} queries the ranks disagree with the scores, which count, as in trec_eval."
        )
    return result


def _rows(path: Path) -> Iterator[_Row]:
    if not binary_kind(path):
        if is_json(path, None):
            return _json_rows(path)
        lines = [line for line in text_head(path, None).splitlines()[:60] if line.strip()]
        if any(_TREC_LINE.fullmatch(line) and '"' not in line and not _has_spaced_cells(line) for line in lines):
            return _trec_rows(path, lines)
        if lines and all(re.fullmatch(r"\s*[^\s,;|]+ +[^\s,;|]+ +\d+\s*", line) for line in lines[:-1] or lines):
            rows = ((number, line.split()) for number, line in enumerate(read_lines(path), 1) if line.strip())
            return _table_rows(Table(str(path), "TSV", [""] * 3, iter(())), rows)
    table = read_table(path, known=list(chain(*_COLUMNS)))
    return _table_rows(table, None if find_name(table.columns, _COLUMNS[1]) else table.with_header_as_row())


def _has_spaced_cells(line: str) -> bool:
    return " " in line and line.count("\t") >= 4 and any(" " in cell.strip() for cell in line.split("\t")[:3])


def _trec_rows(path: Path, start: list[str]) -> Iterator[_Row]:
    """Lines above the first ranking are a title or a header."""
    begun = False
    for number, line in enumerate(read_lines(path), 1):
        cells = [cell.strip() for cell in line.split("\t")] if _has_spaced_cells(line) else line.split()
        begun = begun or bool(_TREC_LINE.fullmatch(line.rstrip()) or _TREC_START.match(line))
        if not begun or not cells or cells[0][:1] in ("#", "`", "\x1a"):
            continue
        if len(cells) < 5 or not cells[3].isdigit():
            if line.split() == start[0].split():  # The header again, where two files were joined.
                continue
            raise InputError(f"{path}, line {number}: expected {_LAYOUT}, but found {line.strip()[:80]!r}.")
        yield number, cells[0].lstrip("\ufeff"), cells[2], cells[3], cells[4]


def _table_rows(table: Table, headless: Iterator[tuple[int, list[str]]] | None = None) -> Iterator[_Row]:
    column_numbers: list[int | None]
    if headless is None:
        column_numbers = [
            table.require(*_COLUMNS[0]),
            table.require(*_COLUMNS[1]),
            *(table.find(*names) for names in _COLUMNS[2:]),
        ]
        if column_numbers[2:] == [None, None]:
            raise InputError(
                f"{table.name} has neither a `rank` nor a `score` column, among {some(table.columns, 12)}."
            )
    elif len(table.columns) in (5, 6) and re.fullmatch(r"[Qq]?\d", table.columns[1]):
        column_numbers = [0, 2, 3, 4]
    elif len(table.columns) == 3 and (not table.columns[2] or table.columns[2] == "1"):
        column_numbers = [0, 1, 2, None]  # As MS MARCO has them.
    elif len(table.columns) == 4 and table.columns[2] == "1" and "." in table.columns[3]:
        column_numbers = [0, 1, 2, 3]  # As ColBERT has them.
    else:
        raise InputError(
            f"{table.name} is not a run. Write lines of {_LAYOUT}, or a table with the columns query_id, doc_id "
            "and rank or score. A search to run on the cluster needs a placeholder, such as {{query}}."
        )
    for line, cells in headless or table.rows:
        if len(cells) != len(table.columns):
            raise InputError(f"{table.location(line)} has {len(cells)} cells, and not {len(table.columns)}.")
        query, document, rank, score = ("" if column is None else cells[column].strip() for column in column_numbers)
        yield line, query, document, rank, score


def _json_rows(path: Path) -> Iterator[_Row]:
    """BEIR's and ranx's `{query: {document: score}}`, or a record for each hit."""
    values = json_values(path)
    start = list(islice(values, 2))
    if len(start) == 1 and isinstance(only := start[0][1], dict) and not find_name(only, _COLUMNS[1]):
        for query, hits in only.items():
            if isinstance(hits, dict) and not any(isinstance(score, dict | list) for score in hits.values()):
                yield from ((1, query, document, "", cell_text(score)) for document, score in hits.items())
            elif isinstance(hits, list) and not any(isinstance(hit, dict | list) for hit in hits):
                yield from ((1, query, cell_text(hit), str(rank), "") for rank, hit in enumerate(hits, 1))
            else:
                raise InputError(
                    f"{path} is not a run, which maps each query to its documents' scores. "
                    "A search to run on the cluster needs a placeholder, such as {{query}}."
                )
        return
    records = ((line, value if isinstance(value, dict) else {}) for line, value in chain(start, values))
    yield from _table_rows(table_of_records(str(path), "JSON", records))
