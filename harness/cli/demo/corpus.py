"""The demo's documents, read from the source of the running Python's standard library. Nothing is imported."""

import ast
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from harness.util.errors import InputError

_PLAIN_MODULES = """
    abc argparse ast base64 bisect bz2 calendar cmd code codecs collections configparser contextlib copy csv
    dataclasses difflib dis doctest email.message email.utils enum filecmp fileinput fnmatch fractions ftplib functools
    getopt getpass glob gzip hashlib heapq hmac html html.parser http.client http.cookiejar http.cookies http.server
    imaplib importlib inspect ipaddress json locale logging logging.config logging.handlers lzma mailbox mimetypes
    multiprocessing.pool numbers operator os pdb pickle pkgutil platform plistlib poplib pprint queue random re sched
    secrets selectors shelve shlex shutil smtplib socket socketserver ssl statistics string subprocess tarfile tempfile
    textwrap threading timeit tokenize traceback tracemalloc types typing unittest.mock urllib.parse urllib.request
    urllib.robotparser uuid warnings wave weakref webbrowser xml.etree.ElementTree zipfile
"""
# Each module, and the files in which Python 3.11 and later keep its source.
_SOURCES = {module: [module] for module in _PLAIN_MODULES.split()} | {
    "asyncio": [f"asyncio.{part}" for part in ("locks", "queues", "runners", "streams", "tasks", "threads")],
    "concurrent.futures": [f"concurrent.futures.{part}" for part in ("_base", "process", "thread")],
    "datetime": ["datetime", "_pydatetime"],
    "decimal": ["_pydecimal"],
    "io": ["io", "_pyio"],
    "os.path": ["posixpath", "genericpath"],
    "pathlib": ["pathlib", "pathlib._local", "pathlib._abc"],
    "unittest": ["unittest", "unittest.case", "unittest.loader", "unittest.suite"],
    "warnings": ["warnings", "_py_warnings"],
}


class Document(TypedDict):
    _id: str
    name: str
    summary: str
    text: str


def _document(identifier: str, name: str, docstring: str) -> Document:
    """The first paragraph is the summary. The text is the whole docstring, as a page would show it."""
    text = docstring.strip().encode(errors="replace").decode()
    return {"_id": identifier, "name": name, "summary": " ".join(text.partition("\n\n")[0].split()), "text": text}


def _definitions(body: list[ast.stmt], scope: str) -> Iterator[Document]:
    for node in body:
        if isinstance(node, ast.If | ast.Try):
            yield from _definitions(node.body + node.orelse, scope)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            name = f"{scope}.{node.name}"
            if docstring := ast.get_docstring(node):
                yield _document(name, name, docstring)
            if isinstance(node, ast.ClassDef):
                yield from _definitions(node.body, name)


def _parse(source: str) -> ast.Module | None:
    stem = Path(sysconfig.get_path("stdlib"), *source.split("."))
    for path in (stem.with_suffix(".py"), stem / "__init__.py"):
        if path.is_file():
            return ast.parse(path.read_bytes())
    return None


def _reference() -> Iterator[Document]:
    for module, sources in _SOURCES.items():
        for tree in filter(None, map(_parse, sources)):
            if docstring := ast.get_docstring(tree):
                yield _document(module, module, docstring)
            yield from _definitions(tree.body, module)


def _guides() -> Iterator[Document]:
    tree = _parse("pydoc_data.topics")
    if tree is None:
        raise InputError("The demo reads Python's own documentation, which this build of Python leaves out.")
    topics = next(ast.literal_eval(node.value) for node in tree.body if isinstance(node, ast.Assign))
    for topic, text in topics.items():
        title, _, rest = text.strip().partition("\n")
        yield _document(f"guide/{topic}", title, rest.lstrip("*=-"))


def documents() -> list[Document]:
    """Short reference entries and long guides. Of two definitions with one name, the first is kept."""
    by_id: dict[str, Document] = {}
    for document in (*_reference(), *_guides()):
        by_id.setdefault(document["_id"], document)
    return list(by_id.values())
