"""The school's calendar, its periods, and what a class does in each kind of lesson."""

import datetime
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

FIRST_DAY = np.datetime64("2026-03-02")  # a Monday
TIMEZONE = "Asia/Shanghai"
OPENING = 8 * 60  # minutes after midnight
PERIOD = 45  # minutes
PERIODS = 10


class Lesson(NamedTuple):
    inside: float  # share of the class that is in the room
    load: float  # share of the cell's capacity in use
    sound: float  # dB(A) in the room
    moves: tuple[float, ...]  # weights of the regimes in wearables.MOVES
    phone: tuple[float, ...]  # weights of the regimes in handhelds.APPS
    tablet: tuple[float, ...]


LESSONS = {
    "lecture": Lesson(1, 0.30, 58, (60, 35, 3, 2, 0), (85, 5, 0, 0, 0, 7, 1, 2), (20, 45, 15, 17, 0, 1, 0, 2)),
    "study": Lesson(1, 0.25, 44, (40, 55, 2, 3, 0), (70, 12, 2, 3, 0, 9, 2, 2), (15, 50, 25, 5, 0, 2, 0, 3)),
    "computing": Lesson(1, 0.60, 54, (45, 45, 5, 5, 0), (80, 6, 4, 0, 0, 6, 2, 2), (3, 20, 30, 20, 5, 2, 12, 8)),
    "languages": Lesson(1, 0.50, 63, (55, 25, 15, 5, 0), (75, 10, 5, 0, 3, 5, 0, 2), (5, 15, 20, 25, 30, 3, 0, 2)),
    "lab": Lesson(1, 0.35, 65, (15, 15, 50, 20, 0), (80, 5, 0, 3, 0, 5, 0, 7), (30, 30, 15, 15, 0, 0, 0, 10)),
    "sport": Lesson(0, 0.20, 36, (4, 0, 11, 30, 55), (94, 0, 0, 0, 0, 3, 0, 3), (96, 0, 0, 0, 0, 0, 0, 4)),
    "break": Lesson(0.3, 0.65, 60, (25, 3, 25, 35, 12), (20, 5, 0, 20, 5, 30, 17, 3), (70, 7, 0, 8, 0, 3, 9, 3)),
    "lunch": Lesson(0, 0.55, 36, (45, 2, 20, 28, 5), (25, 5, 0, 22, 6, 25, 14, 3), (88, 3, 0, 3, 0, 1, 2, 3)),
}
CLOSED = len(LESSONS)  # in place of a lesson's index, outside school hours
CLOSED_LESSON = Lesson(0, 0.05, 32, (), (), ())


def draw_timetable(rng: np.random.Generator) -> np.ndarray:
    """(7 weekdays, periods) of indices into LESSONS. Each class leans toward its own subjects."""
    index = list(LESSONS).index
    week = rng.choice(5, size=(7, PERIODS), p=rng.dirichlet([3, 1, 1, 1, 1]))
    week[rng.choice(5, 2, replace=False), rng.choice([2, 5, 8, 9], 2)] = index("sport")
    week[:, 3], week[:, 6], week[5:] = index("break"), index("lunch"), CLOSED
    return week


def lessons_at(timetable: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The lesson under way at each of `times`, or CLOSED."""
    day, minute = np.divmod((times - FIRST_DAY) // np.timedelta64(1, "m"), 24 * 60)
    period = (minute - OPENING) // PERIOD
    return np.where((period >= 0) & (period < PERIODS), timetable[day % 7, period.clip(0, PERIODS - 1)], CLOSED)


def during(lessons: np.ndarray, field: str) -> np.ndarray:
    """One numeric field of Lesson, looked up for each of `lessons`."""
    return np.array([getattr(lesson, field) for lesson in (*LESSONS.values(), CLOSED_LESSON)], float)[lessons]


def school_day(number: int) -> datetime.date:
    """The date of a school day, counted from 0."""
    return datetime.date.fromisoformat(str(np.busday_offset(FIRST_DAY, number)))


def weeks(first: datetime.date, end: datetime.date) -> Iterator[np.ndarray]:
    """The dates from `first` up to but excluding `end`, seven at a time."""
    for start in range(0, (end - first).days, 7):
        yield np.datetime64(first) + np.arange(start, min(start + 7, (end - first).days)).astype("m8[D]")
