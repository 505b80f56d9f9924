"""The district's page, at the coordinator, and the nightly work's line on the first page."""

from datetime import UTC, datetime

from django.conf import settings as framework
from django.http import Http404, HttpResponse
from markupsafe import Markup

from homeroom.console.jobs import jobs_of
from homeroom.console.models import Outcome
from homeroom.console.visit import Visit
from homeroom.deploy.kit import open_kit
from homeroom.live.destinations import is_anyone_told
from homeroom.operations import upkeep
from homeroom.operations.district import concerns, detail, survey, with_concerns
from homeroom.reporting.listing import Wording


def is_offered() -> bool:
    return bool(framework.SITE.coordinator)


def district(visit: Visit) -> HttpResponse:
    if not visit.site.coordinator:
        raise Http404
    now, settings = datetime.now(UTC), visit.settings
    found = survey(open_kit(visit.site.coordinator), settings, now)
    servers = [found.coordinator, *found.edges]
    affected = {name: [one for one in servers if name in one.concerns] for name in concerns()}
    return visit.render(
        "district.html",
        district=found,
        servers=servers,
        jobs=[(name, concerns()[name].severity, own) for name, own in affected.items() if own],
        wording=Wording(with_concerns(settings), visit.say),
        detail=lambda name, server: detail(name, server, settings, visit.say),
        ago=lambda time: visit.say.span((now - time).total_seconds()),
        day=lambda time: visit.say.day(visit.clock(time.timestamp())),
        is_misconfigured=visit.school.is_misconfigured,
        failing=Outcome.objects.filter(job__in=jobs_of(visit.site).keys() & {"parties", "sentry"}).exclude(fault=""),
        is_anyone_told=is_anyone_told(),
    )


def nightly(visit: Visit) -> tuple[str, str]:
    """The tone and the text of a notice: when the refresh and the retention last worked."""
    now, say = datetime.now(UTC), visit.say
    standing = upkeep.standing(visit.site.campus, now, visit.site.run)

    def moment(time: datetime | None) -> str | None:
        return say.moment(visit.clock(time.timestamp()), visit.clock(now.timestamp()).year) if time else None

    refreshed, pruned = moment(standing.worked("refresh")), moment(standing.worked("retention"))
    faults = [f"{step}_failed" for step in standing.record.failed] if standing.record else []
    faults = faults or ["overdue"] * standing.is_overdue
    retention = "kept" if not standing.retention_days else "pruned" if pruned else "unpruned"
    lines = [
        *(say(f"nightly.{fault}") for fault in faults),
        say("nightly.refreshed" if refreshed else "nightly.unrefreshed", time=refreshed),
        say(f"nightly.{retention}", days=standing.retention_days, time=pruned),
        say("nightly.tell" if faults else "nightly.next", time=moment(standing.next)),
    ]
    return "bad" if faults else "", Markup(" ").join(lines)
