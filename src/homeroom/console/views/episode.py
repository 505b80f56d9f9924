"""One episode: what happened, who was told, and what staff did about it."""

import polars as pl
from django.http import Http404, HttpResponse

from homeroom.console import pupils
from homeroom.console.indexing import catch_up
from homeroom.console.school import Room, may_answer, shown
from homeroom.console.views import plots
from homeroom.console.visit import Visit, link
from homeroom.episodes import areas
from homeroom.episodes.episode import GAP
from homeroom.episodes.problems import Problems
from homeroom.episodes.readings import Readings
from homeroom.episodes.store import Action, Store
from homeroom.reporting import charts
from homeroom.reporting.charts import Chart
from homeroom.reporting.overview import Case

LONGEST_NOTE = 2000
_DEEDS = ("acknowledged", "confirmed", "dismissed", "noted")


def episode(visit: Visit, name: str) -> HttpResponse:
    room, case = _find(visit, name)
    if visit.is_post:
        return _act(visit, room, case)
    return _page(visit, room, case)


def plot(visit: Visit, name: str) -> HttpResponse:
    room, case = _find(visit, name)
    if not (chart := _chart(visit, case)):
        raise Http404
    return plots.respond(visit, room, chart)


def _find(visit: Visit, name: str) -> tuple[Room, Case]:
    """One that is not the viewer's to see looks like one that does not exist."""
    school = visit.school
    for attempt in range(2):  # a notification can arrive before the console has seen its episode, or even its task
        for found, task in school.everything().filter(id=name).select("room", "task").iter_rows():
            if task not in school.rooms[found].tasks:
                catch_up(visit.site, found, task)
                school.refresh()
            room = school.rooms[found]
            for case in shown(map(room.case, Store(room.folder).some([name])), visit.viewer.areas(found)):
                return room, case
        if not attempt:
            school.refresh()
    raise Http404


def _page(visit: Visit, room: Room, case: Case, error: str | None = None) -> HttpResponse:
    one, viewer = case.episode, visit.viewer
    if one.last > (room.extents[one.task].last or 0 if one.task in room.extents else 0):
        catch_up(visit.site, room.name, one.task)
    wearers = Readings(room.folder).wearers(one.task)
    named = pupils.named(case, wearers, viewer, visit.consent)
    if named.looked_at:
        visit.log("pupil" if named.pupils else "device", f"{room.name}, {one.id}", named.looked_at)
    chart, actions = _chart(visit, case), room.actions.get(one.id, [])
    # A note on what a pupil carries may name them, so it is for those who may see that pupil's readings.
    is_private = not plots.may_plot(viewer, room.name, case.task, one.column) and areas.is_personal(case.task)
    return visit.render(
        "episode.html",
        status=400 if error else 200,
        error=error,
        note=visit.request.POST.get("note", ""),
        case=case,
        devices=named.devices,
        pupils=[pupils.with_name(visit.site, pupil) for pupil in named.pupils],
        is_logged=bool(named.looked_at),
        has_peak=one.peak is not None and areas.of_column(case.task, one.column) in case.areas,
        chart=chart and plots.described(visit, chart, wearers, link("episode-plot", one.id, v=one.last)),
        told=[action for action in actions if action.what == "told"],
        history=[
            action._replace(text="") if is_private and action.who != viewer.name else action
            for action in actions
            if action.what != "told"
        ],
        alike=_alike(visit, room, case),
        may_mark=may_answer(visit.viewer, case),
        longest=LONGEST_NOTE,
        page="episodes",
    )


def _chart(visit: Visit, case: Case) -> Chart | None:
    room, task, column = case.episode.room, case.task, case.episode.column
    numbers = tuple(one for one in task.numbers if plots.may_plot(visit.viewer, room, task, one.name))
    if column and column not in (number.name for number in numbers):
        return None
    return charts.around(case.episode, task.model_copy(update={"numbers": numbers}))


def _alike(visit: Visit, room: Room, case: Case) -> list[Case]:
    """The same problem of the room at the same time, as other kinds of device met it. A jammer is one thing."""
    one = case.episode
    if not Problems(visit.settings.episodes)[one.problem].shared:
        return []
    found = room.headers.filter(
        pl.col("task") != one.task,
        pl.col("state") != "replaced",
        pl.col("first") < one.last + GAP,
        pl.col("last") > one.first - GAP,
        problem=one.problem,
    )
    return shown(map(room.case, Store(room.folder).some(found["id"].head(20))), visit.viewer.areas(room.name))


def _act(visit: Visit, room: Room, case: Case) -> HttpResponse:
    visit.require(may_answer(visit.viewer, case))
    form, store = visit.request.POST, Store(room.folder)
    deed, note = form.get("do", ""), form.get("note", "").replace("\r\n", "\n").replace("\0", "").strip()
    if deed not in _DEEDS or (deed == "noted" and not note):
        return _page(visit, room, case, "act.empty")
    if len(note) > LONGEST_NOTE:
        return _page(visit, room, case, "act.long")
    others = map(room.case, store.some(form.getlist("also") if deed != "noted" else []))
    actions = []
    for one in (case, *(other for other in others if may_answer(visit.viewer, other))):
        if deed in ("confirmed", "dismissed"):
            store.mark(one.episode, deed == "confirmed")
        text, state = note if one is case else "", (one.episode.last, one.episode.severity)
        actions.append(Action(one.episode.id, visit.site.now(), visit.viewer.name, deed, text, *state))
    store.act(actions)
    visit.school.refresh(room.name)
    back = link("today") if form.get("back") == "today" else link("episode", case.episode.id)
    return visit.done(back, f"act.done_{deed}", name=visit.wording.name(case.episode.problem), room=room.name)
