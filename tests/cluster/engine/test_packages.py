import http.server
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster.engine import packages
from harness.util.errors import EngineError


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BM25_HARNESS_CACHE", str(tmp_path))
    return tmp_path


@pytest.mark.slow
def test_two_installs_at_once_replace_an_interrupted_one(cache, monkeypatch):
    leftover = cache / "engines" / "small" / "conda-meta" / "half-written.json"
    leftover.parent.mkdir(parents=True)
    leftover.write_text("{")
    with ThreadPoolExecutor() as pool:
        (prefix,) = set(pool.map(lambda _: packages.install("small", ["bzip2"], without=["include"]), range(2)))
    assert subprocess.run([prefix / "bin" / "bzip2"], input=b"text", capture_output=True).stdout.startswith(b"BZh")
    assert not leftover.exists()
    assert not (prefix / "include").exists()

    monkeypatch.setenv("BM25_HARNESS_CONDA_CHANNEL", (cache / "offline").as_uri())
    assert packages.install("small", ["bzip2"]) == prefix


@pytest.mark.slow
def test_a_failed_download_says_what_to_do_and_hides_the_password(cache, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        monkeypatch.setenv("BM25_HARNESS_CONDA_CHANNEL", f"http://me:made-up@127.0.0.1:{mirror.server_port}/mirror")
        with pytest.raises(EngineError, match=r"Could not install small(?s:.*)--url") as raised:
            packages.install("small", ["bzip2"])
        mirror.shutdown()
    assert "made-up" not in str(raised.value)
    assert "Traceback" not in str(raised.value)
