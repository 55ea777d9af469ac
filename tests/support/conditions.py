"""Putting a test's own cluster into the states that production clusters are in."""

import contextlib
import uuid

ALLOCATION = "cluster.routing.allocation"


def configure(cluster, settings):
    cluster.request("PUT", "/_cluster/settings", body={"transient": settings})


@contextlib.contextmanager
def slow_snapshot(cluster, folder):
    """Yields a function that starts a snapshot of all indices, and one that ends it."""
    path = f"/_snapshot/{uuid.uuid4().hex}"
    settings = {"location": f"{folder}{path}", "max_snapshot_bytes_per_sec": "2kb", "chunk_size": "1kb"}
    cluster.request("PUT", path, body={"type": "fs", "settings": settings})

    def start():
        cluster.request("PUT", f"{path}/all")

    def end():
        if cluster.find(f"{path}/all"):
            cluster.request("DELETE", f"{path}/all")

    try:
        yield start, end
    finally:
        end()
        cluster.request("DELETE", path)
