"""The one way in to a private engine: it passes on the HTTP requests that show the secret.

The secret is the first part of the path, which suits any client, or a bearer token, which clients do not log.
This file also runs alone in a container, so it imports only the standard library.
"""

import hmac
import json
import os
import re
import secrets
import socket
import threading
from contextlib import suppress
from io import BufferedReader

ENGINE_PORT = 9200
CONTAINER_PORT = 9100
_SECRET = re.compile(r"secret-[0-9a-f]{32}")
_BLOCK_BYTES = 2**18
_HEAD_BYTES = 2**16
_STRANGER_SECONDS = 30
_ADVICE = "This engine is private. `bm25-harness engine status` shows its whole URL."
_BODY = json.dumps({"error": {"type": "private_engine", "reason": _ADVICE}, "status": 401})
_REFUSAL = (
    f"HTTP/1.1 401 Unauthorized\r\ncontent-type: application/json\r\ncontent-length: {len(_BODY)}\r\n"
    f"connection: close\r\n\r\n{_BODY}"
).encode()


def new_secret() -> str:
    return f"secret-{secrets.token_hex(16)}"


def secret_in(path: str) -> str | None:
    """The secret, if this is the path of a private engine's URL."""
    found = _SECRET.fullmatch(path.strip("/"))
    return found[0] if found else None


def serve(listener: socket.socket, secret: str, engine_port: int = ENGINE_PORT) -> None:
    """Relay connections until the listener is closed."""
    while listener.fileno() != -1:
        # A lack of descriptors or threads turns one caller away, not all later ones.
        with suppress(OSError, RuntimeError):
            client, _ = listener.accept()
            threading.Thread(target=_relay, args=(client, secret.encode(), engine_port), daemon=True).start()


def _relay(client: socket.socket, secret: bytes, engine_port: int) -> None:
    with suppress(OSError, ValueError), client, client.makefile("rb") as requests:
        client.settimeout(_STRANGER_SECONDS)
        if not (head := _admit(requests, secret)):
            client.sendall(_REFUSAL)
            client.shutdown(socket.SHUT_WR)
            while requests.read1(_BLOCK_BYTES):  # Closing on an unread body would reset the connection.
                pass
            return
        client.settimeout(None)
        with socket.create_connection(("127.0.0.1", engine_port)) as engine:
            for end in (client, engine):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answering = threading.Thread(target=_pass_answers, args=(engine, client), daemon=True)
            answering.start()
            try:
                while head:
                    engine.sendall(head)
                    _pass_body(head, requests, engine)
                    head = _admit(requests, secret)
            finally:
                # The engine cancels a search whose caller has left.
                with suppress(OSError):
                    engine.shutdown(socket.SHUT_RDWR)
                answering.join()


def _admit(requests: BufferedReader, secret: bytes) -> bytes | None:
    """The next request's head with the secret taken out, or None unless it shows the secret."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        if not (line := requests.readline(_HEAD_BYTES - len(head))):
            return None
        head += line
    if shown := re.search(rb"\r\nauthorization: Bearer (secret-[^\r]*)", head, re.IGNORECASE):
        rest = head[: shown.start()] + head[shown.end() :]
    elif shown := re.match(rb"[A-Z]+ /([^/? ]+)/?", head):
        rest = head[: shown.start(1)] + head[shown.end() :]
    else:
        return None
    return bytes(rest) if hmac.compare_digest(shown[1], secret) else None


def _header(head: bytes, name: str) -> re.Match[bytes] | None:
    return re.search(rb"\r\n%b:[ \t]*([^\r]*)" % name.encode(), head, re.IGNORECASE)


def _pass_body(head: bytes, requests: BufferedReader, engine: socket.socket) -> None:
    if _header(head, "transfer-encoding"):
        while size := int(_pass_line(requests, engine).partition(b";")[0], 16):
            _pass_bytes(size + len(b"\r\n"), requests, engine)
        while _pass_line(requests, engine).strip():
            pass
    elif length := _header(head, "content-length"):
        _pass_bytes(int(length[1]), requests, engine)


def _pass_line(requests: BufferedReader, engine: socket.socket) -> bytes:
    engine.sendall(line := requests.readline(_HEAD_BYTES))
    return line


def _pass_bytes(count: int, requests: BufferedReader, engine: socket.socket) -> None:
    while count > 0 and (block := requests.read1(min(count, _BLOCK_BYTES))):
        engine.sendall(block)
        count -= len(block)


def _pass_answers(engine: socket.socket, client: socket.socket) -> None:
    buffer = memoryview(bytearray(_BLOCK_BYTES))
    with suppress(OSError):
        while count := engine.recv_into(buffer):
            client.sendall(buffer[:count])
    with suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    serve(socket.create_server((os.environ["RELAY_HOST"], CONTAINER_PORT)), os.environ["RELAY_SECRET"])
