"""The engine releases that the harness runs itself."""

from harness.util.errors import EngineError

# The first of each engine is its default.
RELEASES = {
    "opensearch": ("3.5.0", "2.19.1"),
    "elasticsearch": ("8.19.4", "9.2.0", "7.17.28"),
}
TITLES = {"opensearch": "OpenSearch", "elasticsearch": "Elasticsearch"}


def is_release_of(release: str, version: str | None) -> bool:
    """Whether `version`, such as 3, 3.5 or 3.5.0, covers `release`. None covers all."""
    return version is None or f"{release}.".startswith(f"{version}.")


def pinned_release(engine: str, version: str | None) -> str:
    for release in RELEASES[engine]:
        if is_release_of(release, version):
            return release
    raise EngineError(
        f"The harness cannot start {TITLES[engine]} {version}. Choose from {', '.join(RELEASES[engine])}, "
        "or start it yourself and use --url."
    )
