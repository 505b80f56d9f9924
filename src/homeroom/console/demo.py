"""`demo --serve`: a scratch copy of the demo's school, with a feed that needs no broker."""

import json
import logging
import math
import os
import shutil
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from homeroom.api.demo import made
from homeroom.api.stages import Observer
from homeroom.campus.settings import FILE_NAME
from homeroom.console import jobs
from homeroom.console.address import Address
from homeroom.console.indexing import Pass
from homeroom.console.roles import ROLES
from homeroom.console.site import Clock, Site
from homeroom.cores import one_blas_thread
from homeroom.episodes import filing
from homeroom.episodes.store import FOLDER
from homeroom.errors import HomeroomError
from homeroom.live.broker import Message
from homeroom.live.metrics import Metrics
from homeroom.live.room import Room
from homeroom.reporting.words import Words
from homeroom.simulation.campus import append
from homeroom.simulation.story import PROBLEMS, TASKS, Story, topic
from homeroom.simulation.timetable import TIMEZONE
from homeroom.storage import Lease

SPEED = 10  # of the school's clock
_STEP = timedelta(minutes=1)
_ZONE = ZoneInfo(TIMEZONE)


class _Classroom:
    """One room's devices, and the room that watches them."""

    def __init__(self, site: Site, story: Story, number: int) -> None:
        self._story, self._room, self._waiting = story, story.room(number), dict[str, pl.DataFrame]()
        self._drawn = datetime.min  # how far the rows reach that wait
        self._listening = site.campus / self._room.name / FOLDER / "listening"
        self._listening.parent.mkdir(exist_ok=True)
        self.watched = Room(site.run, site.campus, self._room.name, Metrics())

    def send(self, start: datetime, end: datetime) -> None:
        """The readings of that time, which arrive at its `end`."""
        if end > self._drawn:
            self._drawn = end + timedelta(days=1)
            self._waiting = {task: self._story.rows(self._room, task, start, self._drawn) for task in TASKS}
        messages = []
        for task, rows in self._waiting.items():
            for row in rows.filter(pl.col("time").is_between(start, end, closed="left")).iter_rows(named=True):
                name = topic(self._room.name, task, row.pop("device"), row.pop("pupil", None))
                payload = json.dumps(row | {"time": _seconds(row["time"])}).encode()
                messages.append(Message(name, payload, waited=end - start > _STEP))
        if messages:
            self.watched.take(messages, _seconds(end))
        self.watched.tick(_seconds(end))
        self._listening.touch()


@contextmanager
def prepared(out: Path, port: int, lang: str, observe: Observer) -> Iterator[Site]:
    """The last two school days go through the feed, so that their episodes go on. Earlier ones are files."""
    if not (found := made(out)):
        raise HomeroomError(f"{out} holds no demo. Run `homeroom demo` first.")
    story, history, run = found
    logging.getLogger("homeroom.live").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory(prefix="homeroom-demo-") as scratch, one_blas_thread():
        site = Site(Path(scratch, "run"), Path(scratch, "campus"), Address(port=port), is_demo=True)
        shutil.copytree(run, site.run)
        shutil.copytree(history, site.campus)
        with (site.campus / FILE_NAME).open("a", encoding="utf-8") as settings:
            settings.write(f'\n[episodes]\nlanguage = "{Words(lang).lang}"\n')
        split, fed = story.midnight(story.days), story.midnight(-min(2, story.test_days))
        for number in range(1, story.rooms + 1):
            room = story.room(number)
            for task in TASKS:
                append(story.rows(room, task, split, fed), site.campus / room.name / f"{task}.csv")
                filing.pass_over(site.campus / room.name, task, _seconds(fed))
            classroom = _Classroom(site, story, number)
            classroom.watched.tick(_seconds(fed))
            classroom.send(fed, story.end)
            classroom.watched.episodes.save(math.inf)
            observe("Catching up with the week", number, story.rooms)
        site = replace(site, now=Clock(time.time(), _seconds(story.end), 0))
        for _ in Pass(site).steps(observe):
            pass
        yield replace(site, now=Clock(time.time(), _seconds(story.end), SPEED))


def feed(site: Site, stop: threading.Event) -> None:
    """The job. It takes up where the school's clock stood when the console began."""
    story = Story.of(site.campus)
    assert story is not None
    logging.getLogger("homeroom.live").setLevel(logging.WARNING)
    with one_blas_thread(), ExitStack() as held:
        folders = (site.campus / story.room(number).name / FOLDER for number in range(1, story.rooms + 1))
        leases = [held.enter_context(Lease(folder)) for folder in folders]
        classrooms, start = [_Classroom(site, story, number) for number in range(1, story.rooms + 1)], story.end
        while not stop.wait(0.05):
            for classroom, lease in zip(classrooms, leases, strict=True):
                classroom.watched.make_way(lease)
            if site.now() < _seconds(start + _STEP):
                continue
            end = start + _STEP * max(int((site.now() - _seconds(start)) / _STEP.seconds), 1)
            for classroom in (one for one in classrooms if not stop.is_set()):
                classroom.send(start, end)
            jobs.record("feed")
            start = end


def welcome(site: Site, invite: Callable[[str, list[str], list[str]], str]) -> Iterator[str]:
    """A link for every role at once, which the browser opens, and one for each."""
    story = Story.of(site.campus)
    assert story is not None
    stuffy = [story.room(1 + int(PROBLEMS[0].place * story.rooms)).name]
    yield f"The school's clock runs {SPEED} times as fast. Ctrl+C ends the demo. Each of these links signs in once:"
    for name, roles in ({"everything": [*ROLES]} | {role: [role] for role in ROLES}).items():
        yield f"  {name:<11}{invite(name, roles, stuffy)}"
    if any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))) or sys.platform != "linux":  # not a terminal's browser
        threading.Thread(target=webbrowser.open, args=[invite("visitor", [*ROLES], stuffy)], daemon=True).start()


def _seconds(clock: datetime) -> float:
    return clock.replace(tzinfo=_ZONE).timestamp()
