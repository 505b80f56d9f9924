"""One request, with who made it, and how a view becomes a page."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Literal
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed, HttpResponseRedirect
from django.middleware.csrf import get_token
from django.urls import URLPattern, path, reverse
from markupsafe import Markup

from homeroom.campus.cells import person_id
from homeroom.campus.people import Consent, People, digest
from homeroom.campus.settings import Settings
from homeroom.console.models import Entry
from homeroom.console.roles import Right, Viewer
from homeroom.console.school import School, school_of
from homeroom.console.site import Site
from homeroom.errors import HomeroomError
from homeroom.reporting import pages
from homeroom.reporting.listing import Wording
from homeroom.reporting.words import Words

Access = tuple[Right, ...] | Literal["public", "signed in"]  # any one of the rights is enough
MENU: dict[str, tuple[Right, ...]] = {}  # by the name of each page that the navigation offers; `route` fills it


@dataclass
class Visit:
    request: HttpRequest

    @property
    def site(self) -> Site:
        return settings.SITE

    @property
    def school(self) -> School:
        return school_of(self.site)

    @property
    def settings(self) -> Settings:
        return self.school.setup.settings

    @property
    def is_post(self) -> bool:
        return self.request.method == "POST"

    @cached_property
    def viewer(self) -> Viewer:
        user = getattr(self.request, "user", None)
        return user.viewer if user and user.is_authenticated else Viewer()

    @cached_property
    def say(self) -> Words:
        return Words(getattr(self.request, "LANGUAGE_CODE", "en")[:2])

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.settings, self.say)

    @property
    def consent(self) -> Consent:
        """While a list cannot be read, nobody counts as having agreed."""
        try:
            return self.site.consent()
        except HomeroomError:
            return Consent(agreed=People())

    def clock(self, time: float) -> datetime:
        return datetime.fromtimestamp(time, ZoneInfo(self.settings.timezone))

    def require(self, is_allowed: object) -> None:
        if not is_allowed:
            raise PermissionDenied

    def log(self, what: str, detail: str = "", pupils: Iterable[str] = ("",)) -> None:
        """Before anything is shown, so that a look that cannot be logged does not happen."""
        named = (pupil and digest(person_id(pupil) or pupil) for pupil in pupils)
        Entry.objects.bulk_create(Entry(who=self.viewer.name, what=what, pupil=one, detail=detail) for one in named)

    def render(self, template: str, *, status: int = 200, **context: object) -> HttpResponse:
        """The template extends `console.html`."""
        request, match = self.request, self.request.resolver_match
        common = {
            "lang": self.say.lang,
            "say": self.say,
            "wording": self.wording,
            "viewer": self.viewer,
            "site": self.site,
            "clock": self.clock,
            "year": self.clock(self.site.now()).year,
            "link": link,
            "menu": [name for name, rights in MENU.items() if self.viewer.rights.intersection(rights)],
            "page": match.url_name if match else "",
            "here": request.get_full_path(),
            "csrf": Markup('<input type="hidden" name="csrfmiddlewaretoken" value="{}">').format(get_token(request)),
            "messages": [] if "X-Update" in request.headers else list(messages.get_messages(request)),
        }
        return HttpResponse(pages.render(template, **(common | context)).encode(errors="replace"), status=status)

    def done(self, address: str, phrase: str, **values: object) -> HttpResponse:
        """After a change: go to a page, which says what was done."""
        messages.success(self.request, self.say.plain(phrase, **values))
        return HttpResponseRedirect(address)


def link(name: str, /, *arguments: object, **query: object) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return reverse(name, args=arguments) + f"?{urlencode(given)}" * bool(given)


def route(pattern: str, view: Callable[..., HttpResponse], name: str, access: Access, menu: bool = False) -> URLPattern:
    """A page. `view` takes a `Visit` and the pattern's values. One in the `menu` needs a phrase in `[menu]`."""

    def respond(request: HttpRequest, **values: Any) -> HttpResponse:
        if request.method not in ("GET", "HEAD", "POST"):
            return HttpResponseNotAllowed(["GET", "HEAD", "POST"])
        visit = Visit(request)
        visit.require(isinstance(access, str) or visit.viewer.rights.intersection(access))
        return view(visit, **values)

    if menu and not isinstance(access, str):
        MENU[name] = access
    return path(pattern, login_not_required(respond) if access == "public" else respond, name=name)
