"""The style sheet, the one script, and the choice of language."""

from functools import cache
from pathlib import Path

from django.http import HttpResponse
from django.views import i18n

from homeroom.console.visit import Visit
from homeroom.reporting import pages

_REVALIDATED = {"Cache-Control": "max-age=300"}


@cache
def _style() -> str:
    return "\n".join(pages.render(name) for name in ("base.css", "overview.css", "console.css"))


def style(visit: Visit) -> HttpResponse:
    return HttpResponse(_style(), content_type="text/css; charset=utf-8", headers=_REVALIDATED)


def script(visit: Visit) -> HttpResponse:
    text = (Path(__file__).parent.parent / "templates" / "console.js").read_bytes()
    return HttpResponse(text, content_type="text/javascript; charset=utf-8", headers=_REVALIDATED)


def language(visit: Visit) -> HttpResponse:
    return i18n.set_language(visit.request)
