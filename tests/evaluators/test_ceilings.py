import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness.evaluators.ceilings import Rescaling, Saturation

k1s = st.just(0.0) | st.floats(0.05, 8)
bs = st.sampled_from([0.0, 1.0]) | st.floats(0.01, 1)
saturations = st.builds(Saturation, k1s, bs)
postings = st.tuples(st.integers(1, 500), st.integers(1, 50_000), st.floats(1, 2000))


@given(saturations, saturations, postings)
def test_no_posting_passes_a_ceiling(today, wanted, posting):
    frequency, length, average = posting
    rescaling = Rescaling(today, wanted)
    before, after = (saturation.at(frequency, length / average) for saturation in (today, wanted))
    slope, intercept = rescaling.line
    ceilings = [
        rescaling.highest_saturation(np.array(before)),
        slope * before + intercept,
        rescaling.factor(1, average) * before,
    ]
    assert min(ceilings) >= after * (1 - 1e-6)


@given(saturations, saturations, st.floats(0, 2), postings, st.integers(0, 50))
def test_the_factor_covers_sloppy_phrases_and_other_scales(today, wanted, floor, posting, distance):
    _, length, average = posting
    today = Saturation(today.k1, today.b, 1 + today.k1)
    wanted = Saturation(wanted.k1, wanted.b, 1 + wanted.k1, floor)
    before, after = (saturation.at(1 / (1 + distance), length / average) for saturation in (today, wanted))
    assert Rescaling(today, wanted).factor(1e-3, average) * before >= after * (1 - 1e-6)
