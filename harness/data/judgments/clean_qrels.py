"""A shortcut for BEIR and TREC qrels in which there is nothing to skip, merge or report."""

import re
from itertools import groupby

from harness.data.sources import JudgmentsSource
from harness.data.streams import MEGABYTE, open_bytes

_LARGEST = 128 * MEGABYTE
_BEIR_HEADER = re.compile(rb"query-id\tcorpus-id\tscore\r?\n")
# Printable ASCII without the quotes, comment mark and separators that need the full readers.
_ID = rb"[A-Za-z0-9][!$-&(-+\--:<-{}~]*+"
_GRADE = rb"-?\d{1,9}+(?:\.\d++)?+"
_BEIR_ROWS = re.compile(rb"(?:%b\t%b\t%b\r?\n)++" % (_ID, _ID, _GRADE))
_TREC_ROWS = re.compile(rb"(?:%b Q?0 %b %b\r?\n)++" % (_ID, _ID, _GRADE))


def read_clean_qrels(source: JudgmentsSource) -> tuple[str, dict[str, dict[str, float]]] | None:
    """The format's name and the grades, or None if the file needs to be read row by row."""
    if source.path is None or source.format or source.columns or source.grades or source.irrelevant or source.encoding:
        return None
    with open_bytes(source.path) as file:
        first = file.readline(1000)
        if beir := bool(_BEIR_HEADER.fullmatch(first)):
            first = b""
        elif not _TREC_ROWS.fullmatch(first):
            return None
        content = first + file.read(_LARGEST)
    if len(content) >= _LARGEST:
        return None
    content = content.rstrip() + b"\n"
    if not (_BEIR_ROWS if beir else _TREC_ROWS).fullmatch(content):
        return None
    cells = content.decode().split()
    width = 3 if beir else 4
    doc_ids, written = cells[width - 2 :: width], cells[width - 1 :: width]
    values = list(map({text: float(text) for text in set(written)}.__getitem__, written))
    grades: dict[str, dict[str, float]] = {}
    start = 0
    for query_id, run in groupby(cells[::width]):
        end = start + len(list(run))
        grades.setdefault(query_id, {}).update(zip(doc_ids[start:end], values[start:end], strict=True))
        start = end
    if sum(map(len, grades.values())) < len(doc_ids):
        return None
    return "BEIR qrels" if beir else "TREC qrels", grades
