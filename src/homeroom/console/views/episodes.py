"""Finding any episode, and exporting those found."""

import io
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from functools import cache
from typing import get_args
from zoneinfo import ZoneInfo

import polars as pl
from django.core.paginator import Paginator
from django.http import HttpResponse

from homeroom.campus.export import defused
from homeroom.campus.settings import EpisodeKind, Severity
from homeroom.console import pupils
from homeroom.console.school import shown
from homeroom.console.views.queries import day_in
from homeroom.console.visit import Visit, link
from homeroom.episodes import areas
from homeroom.episodes.readings import Readings, Wearer
from homeroom.episodes.store import Store
from homeroom.reporting import listing
from homeroom.reporting.overview import Case, State

MOST_EXPORTED = 100_000
_EACH_PAGE = 50
_FILTERS = ("room", "problem", "kind", "state", "severity", "from", "to")


def episodes(visit: Visit) -> HttpResponse:
    every = visit.school.headers(visit.viewer).filter(pl.col("state") != "replaced")
    found, chosen = _filtered(visit, every), {name: visit.request.GET.get(name, "") for name in _FILTERS}
    listed = Paginator(range(len(found)), _EACH_PAGE).get_page(visit.request.GET.get("page"))
    first = max(listed.start_index() - 1, 0)
    return visit.render(
        "episodes.html",
        cases=list(_cases(visit, _latest_first(found.lazy()).slice(first, _EACH_PAGE).collect())),
        listed=listed,
        chosen=chosen,
        address=lambda number: link("episodes", **chosen, page=number),
        export=link("episodes-export", **chosen),
        choices=_choices(visit, every),
        year=visit.clock(visit.school.now).year,
    )


def export(visit: Visit) -> HttpResponse:
    """With the columns of `episodes.csv`, and each episode's state. Only a POST names pupils and what they carry."""
    found = _filtered(visit, visit.school.headers(visit.viewer).filter(pl.col("state") != "replaced"))
    if len(found) > MOST_EXPORTED:
        return visit.render("error.html", status=400, why="many")
    visit.require(not visit.is_post or "devices" in visit.viewer.rights)
    consent, words, rows, looked_at = visit.consent, visit.wording, [], set[str]()

    @cache
    def wearers(room: str, task: str) -> list[Wearer]:
        return Readings(visit.site.campus / room).wearers(task)

    for case in _cases(visit, _latest_first(found.lazy()).collect()):
        one, named = case.episode, pupils.Named([], [], [])
        if visit.is_post or not areas.is_personal(case.task):
            named = pupils.named(case, wearers(one.room, one.task), visit.viewer, consent)
        looked_at.update(named.looked_at)
        peak = one.peak if areas.of_column(case.task, one.column) in case.areas else None
        reason = words.say.plain("page.semicolon").join(case.reasons(words))
        rows.append((*listing.row(one, named.devices, named.pupils, peak, reason, words), case.state))
    visit.log("exported", f"{len(rows):,}", sorted(looked_at) or [""])
    frame = pl.DataFrame(rows, listing.SCHEMA | {"state": pl.String}, orient="row")
    defused(frame).write_csv(content := io.BytesIO(), include_bom=True)
    headers = {"Content-Disposition": 'attachment; filename="episodes.csv"'}
    return HttpResponse(content.getvalue(), content_type="text/csv; charset=utf-8", headers=headers)


def _choices(visit: Visit, headers: pl.DataFrame) -> dict[str, tuple[str, list[tuple[str, str]]]]:
    """By filter: its phrase, and each value with its words."""
    say, name, every = visit.say.plain, visit.wording.name, ("", visit.say.plain("console.all"))
    severities = [(one, say(f"status.{one}")) for one in reversed(get_args(Severity))]
    return {
        "room": ("page.room", [every, *((one, one) for one in visit.school.rooms if visit.viewer.areas(one))]),
        "problem": (
            "list.problem",
            [every, *((one, name(one)) for one in sorted(headers["problem"].unique(), key=name))],
        ),
        "kind": ("detail.kind", [every, *((one, say(f"kind.{one}")) for one in get_args(EpisodeKind))]),
        "severity": ("list.severity", [("", say("list.no_notes")), *severities, ("all", every[1])]),
        "state": ("overview.status", [every, *((one, say(f"state.{one}")) for one in get_args(State))]),
    }


def _filtered(visit: Visit, headers: pl.DataFrame) -> pl.DataFrame:
    """Without notes, unless they are asked for. An episode belongs to each day that it touches."""
    query, zone, severity = visit.request.GET, ZoneInfo(visit.settings.timezone), visit.request.GET.get("severity")
    tests = [pl.col(name) == query[name] for name in ("room", "problem", "kind", "state") if query.get(name)]
    if severity != "all":
        tests.append(pl.col("severity") == severity if severity else pl.col("severity") != "note")
    if first := day_in(query, "from"):
        tests.append((pl.col("last") >= datetime.combine(first, time(), zone).timestamp()) | pl.col("is_open"))
    if last := day_in(query, "to"):
        tests.append(pl.col("first") < datetime.combine(last + timedelta(1), time(), zone).timestamp())
    return headers.filter(*tests) if tests else headers


def _latest_first(headers: pl.LazyFrame) -> pl.LazyFrame:
    return headers.select("id", "room", "last").sort("last", "id", descending=True)


def _cases(visit: Visit, headers: pl.DataFrame) -> Iterator[Case]:
    """In the order of the headers."""
    found = {}
    for (name,), own in headers.group_by("room"):
        room = visit.school.rooms[str(name)]
        for case in shown(map(room.case, Store(room.folder).some(own["id"])), visit.viewer.areas(room.name)):
            found[room.name, case.episode.id] = case
    return (found[place] for place in headers.select("room", "id").iter_rows() if place in found)
