"""One room's devices of one kind, over a week or less."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from homeroom.simulation import air
from homeroom.simulation.handhelds import read_handhelds
from homeroom.simulation.link import MODEMS, NEIGHBOURS_DBM, Link, draw_hops, draw_signal
from homeroom.simulation.room import Room
from homeroom.simulation.timetable import OPENING, PERIOD, PERIODS, during, lessons_at
from homeroom.simulation.wearables import read_wearables

Columns = dict[str, np.ndarray]

DECIMALS = {"temperature_c": 2, "skin_temp_c": 2, "bandwidth_mbps": 3, "down_kbps": 2, "up_kbps": 2}
WHOLE = {"co2_ppm", "light_lux", "door_openings", "heart_rate_bpm", "steps_per_min", "touches_per_min"}
WHOLE |= {"connections", "hops"}


@dataclass(frozen=True)
class Fleet:
    """Arrays are (devices, reports), with each day's reports side by side."""

    room: Room
    task: str
    dates: np.ndarray
    times: np.ndarray
    present: np.ndarray  # false for the reports of absent pupils, which are never written
    link: Link
    state: Columns  # the sensors, the traffic asked for, and the `interference` in dBm

    @cached_property
    def readings(self) -> Columns:
        """The columns as the devices report them, rounded."""
        state = dict(self.state)
        link = self.link.measure(state.pop("down_kbps"), state.pop("up_kbps"), state.pop("interference"))
        return {
            name: values if name == "app" else values.round(0 if name in WHOLE else DECIMALS.get(name, 1))
            for name, values in (state | link).items()
        }

    def changed(self, changes: Columns) -> Fleet:
        return replace(self, state=self.state | changes)

    def rows(self, extra: Columns) -> pl.DataFrame:
        """The reports in order of time, with `extra` columns at the end."""
        seats = np.arange(len(self.times))
        ids = {"device": np.array([f"{self.room.name}-{self.task}-{seat + 1:02}" for seat in seats])}
        if self.task != "iot":
            ids |= {"pupil": self.room.pupils, "gender": self.room.groups}
        seat = self.present.nonzero()[0]
        frame = pl.DataFrame(
            {"time": self.times[self.present].astype("datetime64[ms]")}
            | {name: pl.Series(values.tolist()).gather(seat) for name, values in ids.items()}
            | {name: values[self.present] for name, values in self.readings.items()}
            | {"network": pl.repeat(self.room.network, len(seat), eager=True)}
            | {name: values[self.present] for name, values in extra.items()},
            nan_to_null=True,
        )
        return frame.cast(dict.fromkeys(WHOLE & set(frame.columns), pl.Int32)).sort("time", "device")


def draw_fleet(room: Room, task: str, dates: np.ndarray) -> Fleet:
    """Normal reports on `dates`, which start on a school day. Pupils' devices report once a period, each in turn."""
    rng, fixed = room.rng(task, dates[0]), room.rng(f"places {task}")
    if task == "iot":
        times = np.tile(air.report_times(dates).ravel(), (air.NODES, 1))
        present = seated = np.ones(times.shape, bool)
        lessons, state = lessons_at(room.timetable, times), air.read_nodes(room, dates, rng)
    else:
        dates = dates[np.is_busday(dates)]
        minutes = OPENING + PERIOD * np.arange(PERIODS) + fixed.integers(PERIOD, size=(len(room.pupils), 1, 1))
        times = (dates[:, None] + (60 * minutes).astype("timedelta64[s]")).reshape(len(room.pupils), -1)
        present, lessons = room.attendance(dates).repeat(PERIODS, axis=1), lessons_at(room.timetable, times)
        seated = (rng.random(times.shape) < during(lessons, "inside")) | (task == "tablet")
        state = (read_wearables if task in ("band", "watch") else read_handhelds)(room, task, lessons, rng)
    metres = room.metres + room.rng("seats").uniform(0, 9, len(times))
    elsewhere = draw_signal(np.asarray(rng.uniform(6, 27, times.shape)), rng)
    signal = np.where(seated, draw_signal(metres, fixed)[:, None], elsewhere) + rng.normal(0, 1.5, times.shape)
    load = np.minimum(during(lessons, "load") * rng.lognormal(0, 0.12, times.shape), 0.9)
    hops = draw_hops(room.network, metres, times.shape[1], rng)
    state["interference"] = NEIGHBOURS_DBM + 10 * np.log10(load) + rng.normal(0, 1, times.shape)
    link = Link(MODEMS[task], signal, load, hops, rng.lognormal(0, 0.08, (4, *times.shape)))
    return Fleet(room, task, dates, times, present, link, state)
