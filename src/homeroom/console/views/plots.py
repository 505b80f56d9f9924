"""A chart as an image of its own, so that its page need not wait for it."""

from collections.abc import Sequence
from typing import NamedTuple

from django.http import HttpResponse

from homeroom.campus.schema import Task
from homeroom.console.roles import Viewer
from homeroom.console.school import Room
from homeroom.console.visit import Visit
from homeroom.episodes import areas
from homeroom.episodes.readings import Readings, Wearer
from homeroom.reporting import charts
from homeroom.reporting.charts import Chart

_POLICY = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}


class Described(NamedTuple):
    """What a page needs to show a chart."""

    chart: Chart
    address: str
    lines: list[str]  # a name for each
    limits: list[float]


def may_plot(viewer: Viewer, room: str, task: Task, column: str) -> bool:
    """Even the highest of a class's readings is one pupil's."""
    return areas.of_column(task, column) in viewer.areas(room, "devices" if areas.is_personal(task) else "overview")


def described(visit: Visit, chart: Chart, wearers: Sequence[Wearer], address: str) -> Described:
    names = {} if areas.is_personal(chart.task) else {one.source: one.device for one in wearers}
    numbered = [
        visit.say.plain("chart.device", n=at) * (len(chart.sources) > 1) for at in range(1, len(chart.sources) + 1)
    ]
    lines = [names.get(source) or number for source, number in zip(chart.sources, numbered, strict=True)]
    return Described(chart, address, lines, chart.limits(visit.settings))


def respond(visit: Visit, room: Room, chart: Chart) -> HttpResponse:
    rows = Readings(room.folder).between(chart.task.name, [chart.column], chart.start - charts.USUAL, chart.end)
    drawn = charts.draw(chart, rows, visit.settings, visit.say, narrow="narrow" in visit.request.GET)
    return HttpResponse(drawn, content_type="image/svg+xml", headers=_POLICY)
