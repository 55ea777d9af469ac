"""The relay, in front of a server that answers each request with what it received."""

import http.client
import json
import logging
import socket
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cluster.connection import Connection
from harness.cluster.engine import relay
from harness.cluster.transports import ElasticsearchTransport, OpenSearchTransport
from harness.util.errors import StudyError

SECRET = relay.new_secret()


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if "transfer-encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        self.server.seen.append(self.requestline + str(self.headers))
        answer = json.dumps([self.path, body.hex()]).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(answer), answer))


@pytest.fixture(scope="module")
def echo():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server, socket.create_server(("127.0.0.1", 0)) as listener:
        server.seen, server.relay_port = [], listener.getsockname()[1]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        threading.Thread(target=relay.serve, args=(listener, SECRET, server.server_port), daemon=True).start()
        yield server
        server.shutdown()


def dial(echo):
    return closing(http.client.HTTPConnection("127.0.0.1", echo.relay_port, timeout=30))


pieces = st.binary(min_size=1, max_size=40) | st.sampled_from([b"\r\n\r\n", b"0\r\n\r\n", b"x" * 300_000])


@given(st.lists(st.tuples(st.lists(pieces, max_size=3), st.booleans(), st.booleans()), min_size=1, max_size=4))
def test_requests_on_one_connection_arrive_whole_and_without_the_secret(echo, requests):
    with dial(echo) as client:
        for body, chunked, in_path in requests:
            target, headers = (f"/{SECRET}/a?b=c", {}) if in_path else ("/a?b=c", {"Authorization": f"Bearer {SECRET}"})
            client.request("POST", target, iter(body) if chunked else b"".join(body), headers)
            assert json.load(client.getresponse()) == ["/a?b=c", b"".join(body).hex()]
            assert SECRET not in echo.seen[-1]


@pytest.mark.parametrize(("rest", "path"), [("", "/"), ("/", "/"), ("?pretty", "/?pretty")])
def test_the_bare_url_is_the_root_page(echo, rest, path):
    with dial(echo) as client:
        client.request("POST", f"/{SECRET}{rest}")
        assert json.load(client.getresponse())[0] == path


@pytest.mark.parametrize(
    ("target", "headers"),
    [
        ("/", {}),
        ("/_search", {}),
        (f"/{SECRET[:-1]}/_search", {}),
        (f"/{relay.new_secret()}/_search", {}),
        ("/_search", {"authorization": "Bearer secret-"}),
        ("/_search", {"authorization": f"Bearer {relay.new_secret()}"}),
    ],
    ids=["root", "no secret", "cut short", "another secret", "empty header", "another secret's header"],
)
def test_a_request_without_the_secret_never_reaches_the_engine(echo, target, headers):
    echo.seen.clear()
    with dial(echo) as client:
        client.request("POST", target, b"x" * 2_000_000, headers)
        answer = client.getresponse()
        assert (answer.status, json.load(answer)["error"]["type"]) == (401, "private_engine")
    with dial(echo) as client:
        client.request("POST", f"/{SECRET}")
        client.getresponse().read()
        with suppress(OSError):
            client.request("POST", target, headers=headers)
            client.getresponse()
    assert len(echo.seen) == 1


@pytest.mark.parametrize("transport", [OpenSearchTransport, ElasticsearchTransport])
def test_the_harness_keeps_the_secret_out_of_addresses_and_logs(echo, transport, caplog, monkeypatch):
    for logger in (None, "elastic_transport.node"):
        caplog.set_level(logging.DEBUG, logger)
    # What is set for the user's own cluster does not get in the way.
    monkeypatch.setenv("BM25_HARNESS_USER", "ann")
    monkeypatch.setenv("BM25_HARNESS_AWS_REGION", "eu-west-1")
    connection = Connection(f"http://127.0.0.1:{echo.relay_port}/{SECRET}/")
    with closing(transport(connection)) as opened:
        assert opened.send("POST", "/_search", b"{}", "application/json", 30)[0] == 200
    assert "/_search" in caplog.text
    assert SECRET not in f"{caplog.text} {connection} {connection.endpoint} {connection.endpoint!r}"


@pytest.mark.parametrize("path", [SECRET[:-1], f"{SECRET}/products"], ids=["cut short", "with an index"])
def test_a_url_that_was_copied_wrongly_is_refused_unshown(path):
    with pytest.raises(StudyError, match="engine status") as raised:
        _ = Connection(f"http://127.0.0.1:9200/{path}").endpoint
    assert SECRET[:-1] not in str(raised.value)
