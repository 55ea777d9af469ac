"""No step is silent for long, whatever it does."""

import time

import pytest

from harness.util import progress


@pytest.fixture(params=["log", "terminal"])
def written(request, monkeypatch, capsys):
    """Waits until standard error holds a text, and returns all that it holds."""
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(request.param == "terminal")))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "LONGEST_SILENCE_SECONDS", 0.02)
    monkeypatch.setattr(progress, "_shown", True)
    progress._bars.cache_clear()

    def until(text, seconds=10):
        seen, end = "", time.monotonic() + seconds
        while text not in seen and time.monotonic() < end:
            time.sleep(0.01)
            seen += capsys.readouterr().err
        return seen

    yield until
    progress._bars.cache_clear()


def test_a_step_that_never_advances_still_reports(written):
    with progress.step("Copying", 10), progress.quiet(), progress.step("Hidden"):
        first, second = written("Copying"), written("Copying")
    assert "Copying" in second
    assert "Hidden" not in first + second


def test_work_between_steps_reports(written):
    with progress.heartbeat():
        with progress.step("Loading"):
            pass
        assert "Working: " in written("Working: ")


def test_a_prompt_and_finished_work_are_left_in_peace(written):
    with progress.paused(), progress.heartbeat():
        assert not written("Working", 0.1)
    assert not written("Working", 0.1)


def test_a_log_line_gives_the_time_left():
    running = progress._Step("Searching", 100, 25, time.monotonic() - 10)
    assert str(running) == "Searching: 25 of 100, 10 s so far, about 30 s left"
