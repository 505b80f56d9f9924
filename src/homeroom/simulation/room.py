"""What stays the same about a room: its pupils, its timetable, its place in the cell, and its habits."""

from dataclasses import dataclass

import numpy as np

from homeroom.simulation.link import NETWORKS
from homeroom.simulation.timetable import FIRST_DAY, LESSONS, draw_timetable

TASKS = ("iot", "band", "watch", "phone", "tablet")
GROUPS = ("F", "M")
ABSENCE = 0.03


@dataclass(frozen=True)
class Room:
    name: str
    seed: int
    number: int
    pupils: np.ndarray  # ids
    groups: np.ndarray
    timetable: np.ndarray
    network: str
    metres: float  # from the base station to the nearest wall
    skewed: bool

    def rng(self, purpose: str, day: np.datetime64 = FIRST_DAY) -> np.random.Generator:
        """The same stream whenever it is asked for, whatever else has been drawn and however many rooms there are."""
        return np.random.default_rng([self.seed, self.number, int(day.astype(int)), *purpose.encode()])

    def attendance(self, dates: np.ndarray) -> np.ndarray:
        """(pupils, dates), true for those at school."""
        return np.stack([self.rng("attendance", day).random(len(self.pupils)) >= ABSENCE for day in dates], axis=1)

    def draw_regimes(self, task: str, field: str, lessons: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A regime for each of `lessons`, by the weights in that field of Lesson and the room's own leanings.

        As in Dennis, Li and Smith (2021), a room holds only some of a task's clusters, in shares of its own.
        """
        weights = np.array([getattr(lesson, field) for lesson in LESSONS.values()], float)
        habits, count = self.rng(f"regimes {field}"), weights.shape[1]
        leaning = habits.gamma(3, size=(count,))
        leaning[1 + habits.choice(count - 1, count // 4, replace=False)] = 0  # the first is rest, which all rooms have
        if self.skewed and task == "band":
            leaning = np.where(np.arange(count) == 0, 1, 0.015)
        bounds = (weights * leaning).cumsum(axis=1)
        return (rng.random((*lessons.shape, 1)) > (bounds / bounds[:, -1:])[lessons]).sum(axis=-1)


def draw_room(number: int, rooms: int, pupils: int, seed: int) -> Room:
    """Room `number` of `rooms`, counted from 1, with about `pupils` pupils. The third has the skewed bands."""
    rng = np.random.default_rng([seed, number])
    timetable, metres = draw_timetable(rng), rng.uniform(6, 18)
    size = round(pupils * rng.uniform(0.84, 1.2))
    digits = f"{number:0{max(2, len(str(rooms)))}}"
    return Room(
        name=f"room-{digits}",
        seed=seed,
        number=number,
        pupils=np.array([f"p{digits}-{seat:02}" for seat in range(1, size + 1)]),
        groups=rng.choice(GROUPS, size, p=rng.dirichlet([12, 12])),
        timetable=timetable,
        network=NETWORKS[(number - 1) % len(NETWORKS)],
        metres=metres,
        skewed=number == min(3, rooms),
    )
