"""What each kind of incident does to a fleet, and how large its effect must be to count.

A fault draws one episode and returns the parts of the fleet's state that it changes, or nothing if it found no place.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from homeroom.simulation import air
from homeroom.simulation.fleet import Columns, Fleet
from homeroom.simulation.link import SUBCARRIERS_DB, WALL_DB, add_powers, path_loss
from homeroom.simulation.room import TASKS
from homeroom.simulation.timetable import during, lessons_at

# The error at which a sensor misleads whoever reads it.
SENSOR_ERRORS = {"co2_ppm": 300, "temperature_c": 2, "humidity_pct": 10, "heart_rate_bpm": 25, "skin_temp_c": 1.5}


def draw_span(fleet: Fleet, shortest: int, longest: int, rng: np.random.Generator) -> np.ndarray:
    """(devices, reports): zero, but rising to 1 over a run of one device's reports within a day."""
    span = np.zeros((len(fleet.times), len(fleet.dates), fleet.times.shape[1] // len(fleet.dates)))
    length = rng.integers(shortest, longest + 1)
    device, day, start = rng.integers((*span.shape[:2], span.shape[2] - length + 1))
    span[device, day, start : start + length] = np.arange(1, length + 1) / length
    return span.reshape(fleet.times.shape)


def draw_lesson_time(fleet: Fleet, rng: np.random.Generator) -> np.datetime64:
    """A moment when the class is in its room, and will be in half an hour too."""
    times = air.report_times(fleet.dates[np.is_busday(fleet.dates)]).ravel()
    inside = during(lessons_at(fleet.room.timetable, times), "inside") == 1
    return rng.choice(times[inside & np.roll(inside, -2)])


def exfiltrate(fleet: Fleet, rng: np.random.Generator) -> Columns:
    """A handheld uploads its files, or a watch its microphone, behind whatever the pupil is doing."""
    on, state = draw_span(fleet, 2, 5, rng) > 0, fleet.state
    rate = rng.uniform(64, 256) if fleet.task == "watch" else rng.uniform(1000, 6000)
    sent = on * rate * rng.lognormal(0, 0.2, on.shape)
    return {
        "up_kbps": state["up_kbps"] + sent,
        "down_kbps": state["down_kbps"] + 0.02 * sent,  # acknowledgements
        "cpu_pct": np.minimum(state["cpu_pct"] + on * rng.uniform(4, 10), 100),
        "connections": state["connections"] + on,
    }


def hijack(fleet: Fleet, rng: np.random.Generator) -> Columns:
    """The device scans the network for a botnet or, if it has the processor for it, mines coins."""
    on, state = draw_span(fleet, *((3, 10) if fleet.task == "iot" else (2, 6)), rng) > 0, fleet.state
    mining = fleet.task in ("phone", "tablet") and rng.random() < 0.5
    cpu, peers = (rng.uniform(40, 70), 1.0 * on) if mining else (rng.uniform(10, 30), rng.poisson(on * 40.0))
    return {
        "cpu_pct": np.minimum(state["cpu_pct"] + on * cpu * rng.lognormal(0, 0.1, on.shape), 100),
        "connections": state["connections"] + peers,
        "up_kbps": state["up_kbps"] + 0.8 * peers,
        "down_kbps": state["down_kbps"] + 0.3 * peers,
    }


def jam(fleet: Fleet, _: np.random.Generator) -> Columns:
    """A pocket jammer next door. It is drawn from the room's stream, so every task meets the same one."""
    rng = fleet.room.rng("jammer", fleet.dates[0])
    start, minutes, power = draw_lesson_time(fleet, rng), rng.integers(15, 26), rng.uniform(7, 14)
    on = (fleet.times >= start) & (fleet.times < start + np.timedelta64(minutes, "m"))
    metres = rng.uniform(4, 12, (len(fleet.times), 1))
    received = np.where(on, power - SUBCARRIERS_DB - WALL_DB - path_loss(metres, True), -np.inf)
    return {
        "interference": np.where(on, add_powers(fleet.state["interference"], received), fleet.state["interference"])
    }


def break_sensor(fleet: Fleet, rng: np.random.Generator) -> Columns:
    """One sensor drifts away from the truth, or repeats its last reading while the truth moves on, until reset."""
    name = str(rng.choice([name for name in SENSOR_ERRORS if name in fleet.state]))
    values, error = fleet.state[name], SENSOR_ERRORS[name]
    shortest, longest = (5, 14) if fleet.task == "iot" else (3, 6)
    if rng.random() < 0.5 and name != "heart_rate_bpm":  # a pulse is counted, so it has no calibration to lose
        sign = 1 if name == "co2_ppm" else rng.choice([-1, 1])
        drifted = values + sign * error * rng.uniform(2.5, 4) * draw_span(fleet, shortest, longest, rng)
        return {name: drifted.clip(0, 100) if name == "humidity_pct" else drifted}
    length = rng.integers(shortest, longest + 1)
    days = values.reshape(len(values), len(fleet.dates), -1).copy()
    windows = sliding_window_view(days, int(length) + 1, axis=2)
    # A sensor that sticks while the truth stands still misleads nobody, so look for a time when it moves.
    places = np.argwhere((abs(windows[..., 2:] - windows[..., :1]) >= error).all(axis=-1))
    if not len(places):
        return {}
    device, day, start = rng.choice(places)
    days[device, day, start : start + length + 1] = days[device, day, start]
    return {name: days.reshape(values.shape)}


def stop_fan(fleet: Fleet, rng: np.random.Generator) -> Columns:
    """The fan stops during a lesson. The air takes a while to go stale, and a while to clear."""
    start, times = draw_lesson_time(fleet, rng), air.report_times(fleet.dates)
    failed = (times >= start) & (times < start + np.timedelta64(rng.integers(45, 91), "m"))
    normal, stale = air.climate(fleet.room, fleet.dates), air.climate(fleet.room, fleet.dates, failed)
    return {name: fleet.state[name] + (stale[name] - normal[name]).ravel().round(2) for name in normal}


def upset_heart(fleet: Fleet, rng: np.random.Generator) -> Columns:
    """The heart races, or less often slows, whatever the pupil is doing."""
    pulse = fleet.state["heart_rate_bpm"]
    on = (draw_span(fleet, 1, 3, rng) > 0) & ~np.isnan(pulse)
    rate = rng.uniform(130, 185) if rng.random() < 0.75 else rng.uniform(38, 46)
    return {"heart_rate_bpm": np.where(on, rate * rng.normal(1, 0.03, on.shape), pulse)}


def moved(**amounts: float) -> Callable[[Columns, Columns], np.ndarray]:
    """The test that any of these readings differs by its amount from what it would have been."""
    return lambda normal, faulty: np.logical_or.reduce(
        [abs(faulty[name] - normal[name]) >= amount for name, amount in amounts.items() if name in normal]
    )


class Fault(NamedTuple):
    tasks: tuple[str, ...]
    draw: Callable[[Fleet, np.random.Generator], Columns]
    is_material: Callable[[Columns, Columns], np.ndarray]  # from the readings without the fault, and with it


FAULTS = {
    "jamming": Fault(TASKS, jam, moved(sinr_db=6)),
    "ventilation": Fault(("iot",), stop_fan, moved(co2_ppm=300)),
    "heart-rate": Fault(("band", "watch"), upset_heart, moved(heart_rate_bpm=25)),
    "sensor-fault": Fault(("iot", "band", "watch"), break_sensor, moved(**SENSOR_ERRORS)),
    "exfiltration": Fault(
        ("watch", "phone", "tablet"), exfiltrate, lambda normal, faulty: faulty["up_kbps"] > 2 * normal["up_kbps"]
    ),
    "hijack": Fault(TASKS, hijack, moved(cpu_pct=20, connections=15)),
}
