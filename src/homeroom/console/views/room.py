"""One room: its readings, its air through the week, its devices, and how it compares."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from statistics import median
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl
from django.http import Http404, HttpResponse

from homeroom.campus.schema import Task
from homeroom.console.school import WEEK, Room, shown
from homeroom.console.views import plots
from homeroom.console.views.queries import day_in
from homeroom.console.views.today import notices
from homeroom.console.visit import Visit, link
from homeroom.episodes import areas
from homeroom.episodes.episode import HEALTH
from homeroom.episodes.readings import SOURCE, WHEN, Readings, Wearer
from homeroom.episodes.store import Store
from homeroom.reporting import charts, overview, week
from homeroom.reporting.charts import Chart
from homeroom.reporting.overview import Case
from homeroom.scoring.timeline import DAY

SPANS = {"day": 1, "week": 7, "term": 91}  # days
_LISTED, _SHADED = 8, 400  # episodes
_MOST_DEVICES = 30


@dataclass(frozen=True)
class Choice:
    """What to plot."""

    columns: dict[str, list[str]]  # by task: those that the viewer may
    task: str
    column: str
    span: str
    last: date
    today: date
    start: float
    end: float

    def address(self, room: str, page: str = "room", **changes: object) -> str:
        day = self.last if self.last != self.today else None
        return link(page, room, **({"task": self.task, "column": self.column, "span": self.span, "day": day} | changes))

    def moved(self, steps: int) -> date:
        return min(self.last + timedelta(steps * SPANS[self.span]), self.today)


class Device(NamedTuple):
    """A fixed device, or all that pupils carry of one kind."""

    task: str
    name: str | None
    last: float | None
    faults: list[Case]
    heard: int = 0
    known: int = 0


class Comparison(NamedTuple):
    what: str
    own: float
    median: float
    worst: float
    worse: int  # rooms
    rooms: int


def room(visit: Visit, name: str) -> HttpResponse:
    school, own = visit.school, _find(visit, name)
    seen, due = school.seen_by(visit.viewer), overview.previous_school_day(school.now, visit.settings)
    if name not in seen:
        raise Http404
    view, choice, readings = overview.overview([seen[name]], due), _choice(visit, own), Readings(own.folder)
    wearers = {task: readings.wearers(task) for task in seen[name].heard}
    chart, during = _chart(visit, own, choice, wearers.get(choice.task, [])), _during(visit, own, choice)
    address = choice.address(name, "room-plot", v=own.extents[choice.task].last) if chart else ""
    return visit.render(
        "room.html",
        standing=view.rooms[0],
        jobs=view.jobs,
        notices=notices(visit),
        last=own.extents[choice.task].last if chart else None,
        is_stale=visit.site.now() - school.now > DAY,
        year=visit.clock(school.now).year,
        choice=choice,
        spans=SPANS,
        latest=_latest(own, choice) if chart else {},
        chart=chart and plots.described(visit, chart, wearers[choice.task], address),
        cases=_cases(visit, own, during.head(_LISTED)),
        count=len(during),
        week=_week(visit, own, choice) if "rooms" in visit.viewer.areas(name) else None,
        devices=[one for task in wearers for one in _devices(own, task, wearers[task], seen[name], due)],
        comparisons=_comparisons(visit, own),
        page="today",
    )


def plot(visit: Visit, name: str) -> HttpResponse:
    own = _find(visit, name)
    choice = _choice(visit, own)
    asked = visit.request.GET.get("task"), visit.request.GET.get("column")
    chart = _chart(visit, own, choice, Readings(own.folder).wearers(choice.task))
    if not chart or asked != (choice.task, choice.column):
        raise Http404
    return plots.respond(visit, own, chart)


def _find(visit: Visit, name: str) -> Room:
    if name not in visit.school.rooms or not visit.viewer.areas(name):
        raise Http404
    return visit.school.rooms[name]


def _choice(visit: Visit, room: Room) -> Choice:
    query, zone, columns = visit.request.GET, ZoneInfo(visit.settings.timezone), {}
    for task in sorted((one.task for one in room.extents.values() if one.last), key=areas.is_personal):
        numbers = sorted(
            task.numbers, key=lambda one: (one.quantity is None, areas.of_column(task, one.name) == "devices")
        )
        if own := [one.name for one in numbers if plots.may_plot(visit.viewer, room.name, task, one.name)]:
            columns[task.name] = own
    name = query["task"] if query.get("task") in columns else next(iter(columns), "")
    column = query["column"] if query.get("column") in columns.get(name, ()) else columns.get(name, [""])[0]
    span, today = query["span"] if query.get("span") in SPANS else "week", visit.clock(visit.school.now).date()
    last = min(day_in(query, "day") or today, today)
    start, end = (datetime.combine(last + timedelta(1 - days), time(), zone).timestamp() for days in (SPANS[span], 0))
    return Choice(columns, name, column, span, last, today, start, end)


def _during(visit: Visit, room: Room, choice: Choice) -> pl.DataFrame:
    """The headers of the episodes in the chosen time, the latest first."""
    return room.headers.filter(
        pl.any_horizontal(*visit.viewer.areas(room.name)),
        pl.col("severity") != "note",
        pl.col("state") != "replaced",
        pl.col("first") < choice.end,
        (pl.col("last") >= choice.start) | pl.col("is_open") | (pl.col("last") == 0),
    ).sort("last", descending=True)


def _cases(visit: Visit, room: Room, headers: pl.DataFrame) -> list[Case]:
    found = sorted(Store(room.folder).some(headers["id"]), key=lambda one: one.last, reverse=True)
    return shown(map(room.case, found), visit.viewer.areas(room.name))


def _chart(visit: Visit, room: Room, choice: Choice, wearers: list[Wearer]) -> Chart | None:
    if not choice.column:
        return None
    task = room.extents[choice.task].task
    there = (
        one.source
        for one in sorted(wearers, key=lambda one: one.device or "")
        if (one.last or 0) >= choice.start and (one.first or 0) <= choice.end
    )
    sources = [] if areas.is_personal(task) else charts.apart(there, choice.start, choice.end)
    cases = _cases(visit, room, _during(visit, room, choice).filter(task=task.name).head(_SHADED))
    shaded = [case.episode for case in cases if case.episode.column in ("", choice.column)]
    # A term of which only the end has readings would leave them no room.
    start = max(choice.start, min((room.extents[choice.task].first or 0) - DAY, choice.end - 14 * DAY))
    return Chart(task, choice.column, start, choice.end, sources, shaded)


def _latest(room: Room, choice: Choice) -> dict[str, float | None]:
    """Each column's latest reading, as the mean of the fixed devices that still report."""
    extent, names = room.extents[choice.task], choice.columns[choice.task]
    if areas.is_personal(extent.task) or extent.last is None:
        return {}
    rows = Readings(room.folder).between(choice.task, names, extent.last - 3600, extent.last + 60).drop(WHEN)
    return rows.group_by(SOURCE).agg(pl.all().drop_nulls().last()).drop(SOURCE).mean().row(0, named=True)


def _week(visit: Visit, room: Room, choice: Choice) -> week.Week | None:
    """Over the term that ends with the chosen time."""
    fixed = (one.task for one in room.extents.values() if not areas.is_personal(one.task))
    sensors = [(one, number) for one in fixed for number in one.numbers if number.quantity == "co2"]
    for task, number in sensors[:1]:
        start = choice.end - SPANS["term"] * DAY
        broken = room.headers.filter(
            pl.col("kind").is_in(["stuck", "implausible"]), pl.col("last") > start, task=task.name
        )
        rows = Readings(room.folder).between(task.name, [number.name], start, choice.end)
        return week.stale_air(rows, number.name, Store(room.folder).some(broken["id"]), visit.settings)
    return None


def _devices(room: Room, name: str, wearers: list[Wearer], seen: overview.Room, due: float) -> list[Device]:
    task: Task = room.task(name)
    faults = [
        one for one in seen.cases if one.episode.task == name and one.episode.is_open and one.episode.kind in HEALTH
    ]
    latest = {one.source: one for one in wearers}
    newest = max((one.last or 0 for one in wearers), default=0)
    latest = {source: one for source, one in latest.items() if (one.last or 0) > newest - 31 * DAY}
    if areas.is_personal(task) or not 0 < len(latest) <= _MOST_DEVICES:
        heard = sum((one.last or due) >= due for one in latest.values()) * (not seen.is_deaf)
        return [Device(name, None, newest or None, faults, heard, len(latest))]
    return [
        Device(
            name,
            one.device or "",
            one.last,
            [case for case in faults if one.source in case.episode.sources],
            int((one.last or due) >= due and not seen.is_deaf),
            1,
        )
        for one in sorted(latest.values(), key=lambda one: one.device or "")
    ]


def _comparisons(visit: Visit, room: Room) -> list[Comparison]:
    """Against all rooms, which are not named, so a teacher sees it too."""
    rooms, allowed, since = visit.school.rooms, visit.viewer.areas(room.name), visit.school.now - WEEK
    measures: dict[str, dict[str, float]] = {}
    if room.air and "rooms" in allowed:
        for field in ("above_1500", "above_1000"):
            measures[field] = {name: getattr(one.air, field) for name, one in rooms.items() if one.air}
    reporting = [one for one in rooms.values() if any((extent.last or 0) > since for extent in one.extents.values())]
    measures["episodes"] = {
        one.name: sum(case.episode.last > since for case in shown(one.recent, allowed)) for one in reporting
    }
    return [
        Comparison(
            what, own, median(every.values()), max(every.values()), sum(one > own for one in every.values()), len(every)
        )
        for what, every in measures.items()
        if len(every) > 1 and (own := every.get(room.name)) is not None
    ]
