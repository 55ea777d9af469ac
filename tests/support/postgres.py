"""A real PostgreSQL on loopback."""

import secrets
import signal
from contextlib import contextmanager

import psycopg

from harness.cluster.engine import packages
from harness.cluster.engine.docker import free_port
from harness.cluster.engine.folders import server_account
from harness.cluster.engine.server import Server

# One script, so that both steps run under the server's account.
_START = """
"$0/initdb" --pgdata=data --username=tester --pwfile=password --auth=scram-sha-256 -E UTF8 --locale=C --no-sync &&
exec "$0/postgres" -D data -p "$1" -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off
"""


def _accepts(url):
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.OperationalError:
        return False
    return True


@contextmanager
def postgres():
    """A superuser's connection URL, password included."""
    port, password = free_port(), secrets.token_hex(8)
    url = f"postgresql://tester:{password}@127.0.0.1:{port}/postgres"
    with Server("PostgreSQL") as server:
        (server.work / "password").write_text(password)
        # PostgreSQL cannot be moved once installed, so root installs it where the server's account can read it.
        into = server.folder if server_account() else None
        programs = packages.install("postgresql-17", ["postgresql=17"], into=into) / "bin"
        server.launch(["/bin/sh", "-c", _START, programs, str(port)], stop_signal=signal.SIGQUIT)
        server.wait_for(lambda: _accepts(url))
        yield url
