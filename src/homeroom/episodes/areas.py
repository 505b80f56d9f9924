"""Whose business a reading or an episode is: the building's, the nurse's, or IT's."""

import re
from functools import lru_cache
from typing import Literal, get_args

from homeroom.campus.consent import is_about_people
from homeroom.campus.names import words
from homeroom.campus.quantities import is_of_a_body
from homeroom.campus.schema import Task
from homeroom.episodes.engine import is_worn, reads_bodies
from homeroom.episodes.episode import HEALTH

Area = Literal["rooms", "health", "devices"]
AREAS: frozenset[Area] = frozenset(get_args(Area))
_TECHNICAL = re.compile(
    r"\b(sinr|snr|rs[rs][qpi]|signal|linkquality|lqi|cpu|connections|up|down|upload|download|uplink|downlink|tx|rx"
    r"|retry|retries|jitter|delay|latency|hops|bandwidth|network|battery|voltage|[km]bps)\b|业务量"
)


@lru_cache(maxsize=8192)
def _named(column: str) -> Area | None:
    return "health" if is_of_a_body(column) else "devices" if _TECHNICAL.search(" ".join(words(column))) else None


def is_personal(task: Task) -> bool:
    """Whether one device's readings tell of one pupil."""
    return is_worn(task) or is_about_people(task)


def of_column(task: Task, column: str) -> Area:
    """A column that its name does not place goes with its task, and so is health if the task reads a body."""
    named = _named(column)
    if named and not (named == "health" and task.impersonal):
        return named
    return "health" if reads_bodies(task) else "devices" if is_personal(task) else "rooms"


def of_task(task: Task) -> frozenset[Area]:
    """Whether its devices work is IT's business too."""
    return frozenset({of_column(task, ""), "devices", *(of_column(task, name) for name in task.feature_names)})


def of_episode(task: Task, kind: str, column: str) -> frozenset[Area]:
    """A broken device concerns IT, and whoever relies on its readings."""
    own = of_column(task, column)
    return frozenset({own, "devices"} if kind in (*HEALTH, "gap") else {own})


def within(reason: str, task: Task, areas: frozenset[Area]) -> list[str]:
    """The parts of a reason that quote no reading from outside these areas."""
    names = sorted(task.feature_names, key=len, reverse=True)

    def is_shown(part: str) -> bool:
        column = next((name for name in names if part.startswith(f"{name} ")), None)
        if column is None and not re.search(r'\d|"', re.sub(r"for \d+ hours?", "", part)):
            return True
        return of_column(task, column or "") in areas

    return [part for part in reason.split("; ") if part and is_shown(part)]
