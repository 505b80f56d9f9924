import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from homeroom.simulation.air import relax
from homeroom.simulation.fleet import draw_fleet
from homeroom.simulation.incidents import add_incidents
from homeroom.simulation.room import TASKS, draw_room
from homeroom.simulation.timetable import FIRST_DAY

# As the manual states them.
AMOUNTS = {
    "jamming": {"sinr_db": 6},
    "ventilation": {"co2_ppm": 300},
    "heart-rate": {"heart_rate_bpm": 25},
    "hijack": {"cpu_pct": 20, "connections": 15},
    "sensor-fault": {"co2_ppm": 300, "temperature_c": 2, "humidity_pct": 10, "heart_rate_bpm": 25, "skin_temp_c": 1.5},
}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 2**32 - 1), st.integers(1, 3), st.sampled_from(TASKS))
def test_a_row_is_labelled_exactly_when_a_fault_moves_it_by_the_stated_amount(seed, number, task):
    normal = draw_fleet(draw_room(number, 3, 25, seed), task, FIRST_DAY + np.arange(5).astype("m8[D]"))
    faulty, incidents = add_incidents(normal)
    before, after = normal.readings, faulty.readings
    material = {"exfiltration": (after["up_kbps"] > 2 * before["up_kbps"])}
    for kind, amounts in AMOUNTS.items():
        material[kind] = np.any([abs(after[n] - before[n]) >= a for n, a in amounts.items() if n in before] or [0], 0)
    for kind, moved in material.items():
        assert not ((incidents == kind) & np.logical_not(moved)).any()
        assert not ((incidents == "") & normal.present & moved).any()
    assert 0.04 <= (incidents != "")[normal.present].mean() <= 0.05


def test_one_jammer_reaches_every_task_at_once():
    room, times = draw_room(1, 3, 25, 0), []
    for task in TASKS:
        fleet, incidents = add_incidents(draw_fleet(room, task, FIRST_DAY + np.arange(5).astype("m8[D]")))
        assert (incidents == "jamming").any()
        times += list(fleet.times[incidents == "jamming"])
    assert max(times) - min(times) <= np.timedelta64(25, "m")


def test_air_follows_its_differential_equation():
    target, rate = np.array([425.0, 1000, 4000, 4000, 900, 425]), np.array([0.4, 4, 0.4, 0.4, 4, 4])
    ends = [425.0]
    for goal, speed in zip(target, rate, strict=True):
        ends.append(solve_ivp(lambda _, x, g=goal, s=speed: s * (g - x), (0, 0.25), ends[-1:], rtol=1e-8).y[0, -1])
    assert relax(425, target[None], rate[None])[0] == pytest.approx(np.convolve(ends, [0.5, 0.5], "valid"), rel=1e-5)
