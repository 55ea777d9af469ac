import json

import pytest

from harness.data.dataset import load_dataset
from harness.data.sources import JudgmentsSource, QueriesSource


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or a JSON value to a file whose name says nothing of its format."""

    def write(content, name="input"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(save):
    def read(judgments, queries=None, **options):
        source = JudgmentsSource.model_validate({"path": save(judgments, "judgments"), **options})
        return load_dataset(source, queries and QueriesSource.model_validate(save(queries, "queries")))

    return read
