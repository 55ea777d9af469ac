import time

import pytest

from harness.cluster.batches import multi_search
from harness.cluster.client import connect
from harness.cluster.connection import Connection
from harness.util.errors import StudyError
from tests.support.made_up import user_index
from tests.support.proxy import proxy


def test_a_cap_on_the_rate_counts_each_search_of_a_batch(main_cluster, main_url):
    with (
        user_index(main_cluster) as alias,
        proxy(main_url) as watched,
        connect(Connection(watched.url, max_rate=100)) as capped,
    ):
        started = time.monotonic()
        answers = multi_search(capped, alias, [{"size": 1}] * 60)
        assert time.monotonic() - started >= 0.5
    assert len(answers) == 60
    assert [request.body.count(b"size") for request in watched.sent("_msearch")] == [10] * 6


@pytest.mark.parametrize("rate", ["0", "-3", "fast", "nan", "inf"])
def test_a_rate_that_is_no_positive_number_is_refused(rate, monkeypatch):
    monkeypatch.setenv("BM25_HARNESS_MAX_RATE", rate)
    with pytest.raises(StudyError, match="requests a second"):
        Connection("http://127.0.0.1:1")
