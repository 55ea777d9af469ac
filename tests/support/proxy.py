"""A loopback proxy in front of a real engine, which records requests and injects faults.

A rule takes a `Request` and returns a `Reply`, or None to pass it on. `request.forward()` gives the engine's reply.
"""

import base64
import http.client
import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_READING = re.compile(r"/_(search|msearch|count|mget|m?termvectors|analyze|explain|validate|field_caps|render)\b")
_MONITORING = re.compile(r"/_(stats|nodes|cluster|cat|tasks|index_template|template|component_template)\b")


@dataclass
class Reply:
    status: int
    body: object  # Bytes, or a value to send as JSON.

    def json(self):
        return json.loads(self.body) if isinstance(self.body, bytes) else self.body


DROP = Reply(0, b"")  # Close the connection without an answer.


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    upstream: str

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def writes(self):
        return self.method not in ("GET", "HEAD") and not _READING.search(self.path)

    def matches(self, pattern):
        return re.search(pattern, f"{self.method} {self.target}") is not None

    def forward(self):
        credentials, _, address = urlsplit(self.upstream).netloc.rpartition("@")
        connection = http.client.HTTPConnection(address, timeout=120)
        try:
            headers = {name: value for name, value in self.headers.items() if name in ("content-type", "accept")}
            if credentials:
                headers["authorization"] = f"Basic {base64.b64encode(credentials.encode()).decode()}"
            connection.request(self.method, self.target, self.body or None, headers)
            response = connection.getresponse()
            return Reply(response.status, response.read())
        finally:
            connection.close()


@dataclass
class Proxy:
    url: str
    rules: list
    requests: list = field(default_factory=list)

    def sent(self, pattern):
        return [request for request in self.requests if request.matches(pattern)]


def error(status, kind, reason):
    cause = {"type": kind, "reason": reason}
    return Reply(status, {"error": {"root_cause": [cause], **cause}, "status": status})


def demand_authorization(expected):
    def rule(request):
        if (given := request.headers.get("authorization")) != expected:
            return error(401, "security_exception", f"unable to authenticate with [{given}]")
        return None

    return rule


def read_only(*, monitor=False):
    """Credentials with `read` and `view_index_metadata`, and with `monitor` if asked."""

    def rule(request):
        if request.writes or (not monitor and _MONITORING.search(request.path)):
            return error(403, "security_exception", f"action [{request.path}] is unauthorized for user [reader]")
        return None

    return rule


def refuse(pattern, status=403, *, times=None, kind="security_exception"):
    """Answer requests whose method and target match with an error, always or the first few `times`."""
    seen = []

    def rule(request):
        if request.matches(pattern) and (times is None or len(seen) < times):
            seen.append(request)
            return error(status, kind, f"{request.path} is not allowed")
        return None

    return rule


def refuse_close():
    """OpenSearch's answer under `cluster.indices.close.enable: false`."""
    reason = (
        "closing indices is disabled - set [cluster.indices.close.enable: true] to enable it. "
        "NOTE: closed indices still consume a significant amount of diskspace"
    )
    return lambda request: error(500, "illegal_state_exception", reason) if request.matches(r"/_close\b") else None


def busy(pattern="", *, times=None):
    """Elasticsearch's answer when a queue is full. OpenSearch's type lacks the `es_`."""
    return refuse(pattern, 429, times=times, kind="es_rejected_execution_exception")


def rewrite(pattern, change, *, times=None):
    """Let `change` edit the engine's parsed answer in place."""
    seen = []

    def rule(request):
        if not request.matches(pattern) or (times is not None and len(seen) >= times):
            return None
        seen.append(request)
        reply = request.forward()
        answer = reply.json()
        change(answer)
        return Reply(reply.status, answer)

    return rule


def fail_search(replacement, *, times=None):
    """Overwrite keys of the last response in an `_msearch` answer, which stays HTTP 200."""
    return rewrite("/_msearch", lambda answer: answer["responses"][-1].update(replacement), times=times)


@contextmanager
def proxy(upstream, *rules, prefix="", tls=None):
    """`tls` is a server-side SSLContext. Rules may be added to `.rules` while it runs."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Request(self.command, self.path.removeprefix(prefix) or "/", headers, body, upstream)
            running.requests.append(request)
            if self.path.startswith(prefix):
                reply = next(filter(None, (rule(request) for rule in running.rules)), None) or request.forward()
            else:
                reply = Reply(404, b"<html><body>Not found</body></html>")
            if reply is DROP:
                self.close_connection = True
                return
            content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = answer

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        def finish_request(self, request, address):
            # Clients hang up and fail handshakes on purpose.
            with suppress(OSError), tls.wrap_socket(request, server_side=True) if tls else request as stream:
                super().finish_request(stream, address)

    with Server(("127.0.0.1", 0), Handler) as server:
        running = Proxy(f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}{prefix}", list(rules))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield running
        finally:
            server.shutdown()
