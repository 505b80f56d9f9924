import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from homeroom.campus.settings import PrivacySettings
from homeroom.errors import HomeroomError
from homeroom.privacy import masks
from homeroom.privacy.plan import make_plan

RINGS = [masks.Keyring(bytes([seed]) * 32) for seed in range(1, 7)]
KEYS = [ring.public for ring in RINGS]
ZEROS = np.zeros(4096, masks.WORD)


def looks_uniform(words):
    return stats.chisquare(np.bincount(words.view(np.uint8), minlength=256)).pvalue > 1e-6


@given(st.lists(st.tuples(*[st.floats(-masks.MOST_UNITS, masks.MOST_UNITS)] * 3), min_size=2, max_size=6))
def test_masks_cancel_to_the_precision_of_fixed_point(rows):
    sums = [{"b": np.array(row[:2]).reshape(2, 1), "a": np.array(row[2:])} for row in rows]
    sent = [ring.masked(masks.to_words(own), KEYS[: len(rows)], b"r") for ring, own in zip(RINGS, sums, strict=False)]
    total = masks.from_words(np.sum(sent, axis=0), sums[0])
    for name in "ab":
        np.testing.assert_allclose(total[name], sum(own[name] for own in sums), 1e-15, 2 * len(rows) * masks.STEP)


def test_only_the_whole_roster_in_one_context_reveals_anything():
    sent = [ring.masked(ZEROS, KEYS, b"first") for ring in RINGS]
    again = RINGS[0].masked(ZEROS, KEYS, b"second")
    assert not np.sum(sent, axis=0).any()
    for partial in (sent[0], np.sum(sent[1:], axis=0), sent[0] - again, np.sum([again, *sent[1:]], axis=0)):
        assert looks_uniform(partial)
    assert not looks_uniform(masks.to_words({"noisy": np.random.default_rng(0).normal(0, 50, 4096)}))


def test_what_could_overflow_is_refused():
    masks.require_no_overflow(make_plan(PrivacySettings(), {"gradient": (60, 1)}, 1000, one_point=True))
    for rooms, times in ((10_000, 60), (1000, 10**17)):
        with pytest.raises(HomeroomError, match="could overflow"):
            masks.require_no_overflow(make_plan(PrivacySettings(), {"gradient": (times, 1)}, rooms, one_point=True))
    for number in (np.nan, np.inf, 1e12):
        with pytest.raises(OverflowError):
            masks.to_words({"a": np.array([number])})
