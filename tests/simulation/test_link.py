import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.simulation.link import MODEMS, QUALITY, Link, chance_of_sight, draw_hops, path_loss, peak_rate


def test_peak_rates_match_the_worked_examples_of_ts_38_306():
    assert peak_rate(100, 4, 8) == pytest.approx(2337, abs=0.5)
    assert peak_rate(20, 1, 6) == pytest.approx(81.9, abs=0.05)
    assert peak_rate(20, 1, 6, uplink=True) == pytest.approx(81.9 / 0.86 * 0.92, abs=0.1)


def test_path_loss_matches_tr_38_901_worked_by_hand():
    metres = np.array([1.0, 10.0])
    assert path_loss(metres, True) == pytest.approx([43.28, 60.58], abs=0.01)
    assert path_loss(metres, False) == pytest.approx([43.28, 69.15], abs=0.01)  # never less than in sight
    assert chance_of_sight(np.array([3, 5, 40.4])) == pytest.approx([1, 1, 0.6065], abs=1e-4)


def test_networks_differ_in_their_hops():
    rng, metres = np.random.default_rng(0), np.arange(14.0)
    assert (draw_hops("star", metres, 9, rng) == 1).all()
    assert (draw_hops("tree", metres, 9, rng).T == [1] + [2] * 3 + [3] * 9 + [4]).all()
    assert np.ptp(draw_hops("mesh", metres, 99, rng)[7]) == 2


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(list(MODEMS)), st.floats(-125, -60), st.floats(0.02, 0.9), st.integers(1, 5), st.floats(0, 1e7))
def test_interference_only_harms_a_link_and_nothing_beats_its_limits(task, signal, load, hops, asked):
    modem, ones = MODEMS[task], np.ones(30)
    link = Link(modem, signal * ones, load * ones, hops * ones, np.ones((4, 30)))
    seen = link.measure(asked * ones, asked * ones, np.linspace(-125, -80, 30))
    assert (np.diff(seen["bandwidth_mbps"]) <= 0).all()
    assert (np.diff([seen["delay_ms"], seen["jitter_ms"], seen["retry_pct"]]) >= -1e-9).all()
    assert (seen["down_kbps"] <= np.minimum(asked, 1000 * seen["bandwidth_mbps"])).all()
    assert seen["bandwidth_mbps"].max() <= min(modem.down_limit, 2337)
    assert seen["delay_ms"].max() <= QUALITY[modem.qi][0]
