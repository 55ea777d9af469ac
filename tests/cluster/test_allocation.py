import pytest

from harness.cluster.allocation import reserved_bytes


@pytest.mark.parametrize(
    ("watermark", "headroom", "reserved"),
    [("85%", "", 1500), ("0.9", "-1", 1000), ("87.5%", "1KB", 1024), ("2kb", "1kb", 2048), ("500b", "", 500)],
)
def test_a_watermark_in_each_spelling(watermark, headroom, reserved):
    assert reserved_bytes(watermark, headroom, 10_000) == pytest.approx(reserved)
