"""The first page: what needs doing, then the rooms."""

import time
from functools import partial
from typing import NamedTuple

from django.http import HttpResponse, HttpResponseRedirect

from homeroom.campus.names import key
from homeroom.console.jobs import jobs_of
from homeroom.console.models import Outcome
from homeroom.console.school import LOST, may_answer
from homeroom.console.views.district import nightly
from homeroom.console.visit import MENU, Visit, link
from homeroom.reporting.overview import STATUSES, Standing, overview, previous_school_day
from homeroom.scoring.timeline import DAY

ORDERS = ("need", "air", "name")


class Notice(NamedTuple):
    """A line about the console itself, above everything else."""

    tone: str  # `good`, `warn`, `bad`, or empty
    text: str


def today(visit: Visit) -> HttpResponse:
    if "overview" not in visit.viewer.rights:
        own = [name for name, rights in MENU.items() if visit.viewer.rights.intersection(rights)]
        visit.require(own)
        return HttpResponseRedirect(link(own[0]))
    if visit.site.coordinator and "district" in visit.viewer.rights and not visit.school.rooms:
        return HttpResponseRedirect(link("district"))
    # The notices come first, so that no room is shown as fine under a feed that has been lost meanwhile.
    school, query, said = visit.school, visit.request.GET, notices(visit)
    view = overview(school.seen_by(visit.viewer).values(), previous_school_day(school.now, visit.settings))
    search, status, order = query.get("q", "")[:100], query.get("status", ""), query.get("order", "")
    rooms = [one for one in view.rooms if status in ("", one.status) and _fits(visit, one, search)]
    has_air = any(one.room.air for one in view.rooms)
    if order == "air":
        rooms.sort(key=lambda one: one.room.air[::-1] if one.room.air else (-1,), reverse=True)
    if order == "name":
        rooms.sort(key=lambda one: one.room.name)
    return visit.render(
        "today.html",
        view=view,
        may_answer=partial(may_answer, visit.viewer),
        rooms=rooms,
        notices=said,
        is_stale=visit.site.now() - school.now > DAY,
        year=visit.clock(school.now).year,
        chosen={"q": search, "status": status, "order": order},
        statuses=[("", visit.say("console.all")), *((one, visit.say(f"status.{one}")) for one in STATUSES)],
        orders=[(one, visit.say(f"today.by_{one}")) for one in ORDERS if has_air or one != "air"],
        has_air=has_air,
    )


def notices(visit: Visit) -> list[Notice]:
    """How far the page can be trusted."""
    say, outcomes = visit.say, {one.job: one for one in Outcome.objects.filter(job__in=jobs_of(visit.site))}
    found = [_feed(visit), *([] if visit.site.is_demo else [Notice(*nightly(visit))])]
    if visit.school.is_misconfigured:
        found.append(Notice("bad", say("today.misconfigured")))
    if "files" not in outcomes:
        found.append(Notice("warn", say("today.indexing")))
    for name, outcome in outcomes.items():
        if outcome.fault:
            found.append(Notice("bad", say("today.failing", job=say.plain(f"jobs.{name}"), why=outcome.fault)))
    return found


def _feed(visit: Visit) -> Notice:
    say, school, latest = visit.say, visit.school, visit.school.latest
    age = visit.site.now() - (latest or 0)
    last = say("today.last", time=say.moment(visit.clock(latest)), ago=say.span(age)) if latest else say("today.none")
    if not school.is_fed:
        return Notice("warn" if age > DAY else "", say("today.files", last=last))
    heard = [room.listening for room in school.rooms.values() if room.listening]
    deaf = [name for name, room in school.rooms.items() if school.is_deaf(room)]
    if not heard:
        return Notice("bad", say("today.unconnected", last=last))
    if time.time() - max(heard) > LOST:
        return Notice("bad", say("today.lost", ago=say.span(time.time() - max(heard)), last=last))
    if deaf:
        return Notice("bad", say("today.partly", n=len(deaf), last=last))
    is_quiet = (latest or 0) < previous_school_day(school.now, visit.settings)
    return Notice("warn" if is_quiet else "good", say("today.live", last=last))


def _fits(visit: Visit, standing: Standing, search: str) -> bool:
    return any(key(search) in key(text) for text in (standing.room.name, *map(visit.wording.name, standing.problems)))
