"""For the privacy officer: the guarantee, the ledger, the lists of consent, and the log."""

import re
from zoneinfo import ZoneInfo

from django.core.paginator import Paginator
from django.http import HttpResponse

from homeroom.campus.cells import person_id
from homeroom.campus.consent import list_paths
from homeroom.campus.layout import AGREED, LISTS, REFUSED
from homeroom.campus.lists import Line, read_list
from homeroom.campus.people import DIGEST, digest
from homeroom.console import editing
from homeroom.console.models import Entry
from homeroom.console.visit import Visit, link
from homeroom.errors import HomeroomError
from homeroom.privacy.ledger import ledger_of
from homeroom.reporting import assessment, report
from homeroom.reporting.status import status_sent

LONGEST_ID = 200
_LOOKS = ("pupil", "device", "exported", "previewed", "copied", "erased", "consent", "listed")


def privacy(visit: Visit) -> HttpResponse:
    run, settings = visit.school.setup.run, visit.site.own_settings()
    try:
        ledger, error = ledger_of(visit.site.campus, settings.privacy.ledger), None
    except HomeroomError as damaged:
        ledger, error = None, str(damaged)
    return visit.render(
        "privacy.html",
        **(report.frame(run, visit.say) if run else {"manifest": None, "zone": ZoneInfo(settings.timezone)}),
        **(assessment.spending(ledger, settings.privacy) if ledger else {}),
        gains=report.gains(run.manifest, visit.site.sharing(), visit.say) if run else {},
        terms=settings.privacy,
        services=assessment.services(),
        status_sent=status_sent(visit.site.run, bool(visit.site.kits), visit.say),
        error=error,
    )


def consent(visit: Visit) -> HttpResponse:
    campus, form, error = visit.site.campus, visit.request.POST, None
    paths = {str(path.relative_to(campus)): path for path in list_paths(campus) if path.name in LISTS}
    # An empty list of those who agreed would leave every pupil out, so that one is never made here.
    paths = {REFUSED: campus / REFUSED} | paths
    if visit.is_post:
        visit.require(form.get("list") in paths)
        path, pupil = paths[form["list"]], form.get("pupil", "").strip()
        try:
            if (line := form.get("line", "")).isdecimal() and len(line) < 9:
                editing.remove_from_list(path, int(line), pupil, visit.settings)
            elif is_id(pupil):
                editing.add_to_list(path, pupil, visit.settings)
            else:
                raise HomeroomError(visit.say.plain("rights.no_id"))
            visit.log("consent", f"{'−' if line else '+'} {form['list']}", [pupil])
            return visit.done(link("privacy-consent"), "settings.saved")
        except HomeroomError as refused:
            error = str(refused)
    lists: dict[str, list[Line]] = {}
    for name, path in paths.items():
        try:
            lists[name] = read_list(path, visit.settings) if path.exists() else []
        except HomeroomError as damaged:
            error = str(damaged)
    listed = {one for lines in lists.values() for line in lines for one in line.ids}
    if named := {one for one in listed if not DIGEST.fullmatch(one)}:
        visit.log("listed", "", sorted(named))
    return visit.render(
        "consent.html",
        status=400 if visit.is_post else 200,
        lists=lists,
        error=error,
        agreed=AGREED,
        digests=listed - named,
    )


def log(visit: Visit) -> HttpResponse:
    """A pupil is sought by a POST, so that no id stands in an address."""
    entries, pupil = Entry.objects.order_by("-id"), visit.request.POST.get("pupil", "").strip()[:LONGEST_ID]
    what = visit.request.GET.get("what", "")
    if pupil:
        entries = entries.filter(pupil=digest(person_id(pupil) or pupil))
    elif what != "all":
        entries = entries.filter(what__in=_LOOKS).exclude(what="listed")
    listed = Paginator(entries, 1000 if pupil else 100).get_page(visit.request.GET.get("page"))
    return visit.render(
        "log.html",
        listed=listed,
        pupil=pupil,
        what=what,
        address=lambda page: link("privacy-log", what=what, page=page),
    )


def is_id(text: str) -> bool:
    """One that can stand in a list that a spreadsheet opens."""
    return bool(len(text) <= LONGEST_ID and person_id(text) and re.fullmatch(r"\w[^\x00-\x1f]*", text))
