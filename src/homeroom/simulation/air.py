"""The `iot` task: a room's air, light and sound, as three sensor nodes report them around the clock."""

import numpy as np

from homeroom.simulation.room import Room
from homeroom.simulation.timetable import CLOSED, OPENING, PERIOD, during, lessons_at

NODES = 3
STEP = 15  # minutes
STEPS = 24 * 60 // STEP
HOURS = np.arange(STEPS) * STEP / 60
OUTDOOR_PPM = 425.0
BREATH = 0.0144  # m³ of CO2 an hour from each person
LEAKS = 0.4  # air changes an hour with the fan off
NIGHT_C = 17.0


def report_times(dates: np.ndarray) -> np.ndarray:
    """(dates, steps): the start of each interval. A reading is the mean over its interval."""
    return dates[:, None] + (np.arange(STEPS) * STEP * 60).astype("timedelta64[s]")


def relax(start: float, target: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Solve x' = rate · (target − x) along each day, with `rate` an hour and both constant within a step."""
    growth = np.exp(np.cumsum(rate * STEP / 60, axis=1))
    ends = (start + np.cumsum(target * np.diff(growth, prepend=1), axis=1)) / growth
    return ends - np.diff(ends, prepend=start) / 2


def weather(seed: int, dates: np.ndarray) -> np.ndarray:
    """(2, dates, steps): clearness of the sky and dampness, from 0 to 1, continuous and the same for all rooms."""
    days = np.append(dates, dates[-1] + np.timedelta64(1, "D")).astype(int)
    midnights = np.array([np.random.default_rng([seed, 0, day]).beta(2, 2, 2) for day in days]).T[..., None]
    return midnights[:, :-1] + np.diff(midnights, axis=1) * HOURS / 24


def climate(room: Room, dates: np.ndarray, fan_failed: np.ndarray | bool = False) -> dict[str, np.ndarray]:
    """The true CO2, temperature and humidity, each (dates, steps)."""
    fabric, size = room.rng("fabric"), len(room.pupils) + 1
    volume, setpoint = size * fabric.uniform(6.5, 9), fabric.uniform(19.5, 21.5)  # m³, °C
    fan = size * fabric.uniform(6, 10) * 3.6 / volume  # from litres a second for each person to air changes an hour
    people = during(lessons_at(room.timetable, report_times(dates)), "inside")
    people *= room.attendance(dates).sum(axis=0)[:, None] + 1
    rng = room.rng("climate", dates[0])
    people *= rng.lognormal(0, 0.1, people.shape)  # some breathe harder
    running = np.is_busday(dates)[:, None] & (HOURS >= 6.5) & (HOURS < 17)
    draughts = rng.lognormal(0, 0.1, (len(dates), 1)) * rng.lognormal(0, 0.1, people.shape)
    changes = (LEAKS + fan * (running & ~np.asarray(fan_failed))) * draughts
    co2 = relax(OUTDOOR_PPM, OUTDOOR_PPM + 1e6 * BREATH * people / (volume * changes), changes)
    clear, damp = weather(room.seed, dates)
    warmth = 90 * people / volume / (3 + 0.34 * changes) + 1.5 * clear * sunlight()  # 90 W each; walls and air take it
    temperature = relax(NIGHT_C, np.where(running, setpoint, NIGHT_C) + warmth, np.full(people.shape, 0.7))
    vapour = 6 + 2 * damp + 2 * (co2 - OUTDOOR_PPM) / 1000  # g/m³: breath brings water along with CO2
    humidity = np.minimum(100 * vapour / (17.3 * np.exp(0.058 * (temperature - 20))), 100)
    return {"co2_ppm": co2, "temperature_c": temperature, "humidity_pct": humidity}


def sunlight() -> np.ndarray:
    return np.sin(np.pi * (HOURS - 6) / 12).clip(0)


def read_nodes(room: Room, dates: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each reading, (nodes, dates · steps)."""
    lessons = lessons_at(room.timetable, report_times(dates))
    inside, shape = during(lessons, "inside"), (NODES, len(dates), STEPS)
    bias = room.rng("nodes").normal(size=(5, NODES, 1, 1))
    air = climate(room, dates)
    daylight = 500 * (0.3 + weather(room.seed, dates)[0]) * sunlight() * np.exp(0.3 * bias[3])
    bell = (HOURS * 60 - OPENING) % PERIOD == 0
    door = np.where(lessons == CLOSED, 0, 0.4 + 4 * bell + 6 * (inside == 0.3))
    readings = {
        "co2_ppm": air["co2_ppm"] * rng.normal(1, 0.015, shape) + 15 * bias[0] + rng.normal(0, 6, shape),
        "temperature_c": air["temperature_c"] + 0.3 * bias[1] + rng.normal(0, 0.1, shape),
        "humidity_pct": air["humidity_pct"] + 1.2 * bias[2] + rng.normal(0, 0.5, shape),
        "light_lux": (2 + daylight + 380 * (inside > 0)) * rng.lognormal(0, 0.08, shape),
        "sound_db": during(lessons, "sound") + bias[4] + rng.normal(size=shape) * (0.8 + 2 * (lessons != CLOSED)),
        "door_openings": np.broadcast_to(rng.poisson(door), shape).astype(float),
        "cpu_pct": 6 * rng.lognormal(0, 0.2, shape),
        "connections": 1.0 + rng.poisson(0.5, shape),
        "down_kbps": 0.4 * rng.lognormal(0, 0.2, shape),
        "up_kbps": 1.2 * rng.lognormal(0, 0.2, shape),
    }
    return {name: values.reshape(NODES, -1) for name, values in readings.items()}
