"""Pages for what cannot be shown. None says whether a room or an episode exists."""

import sys

from django.http import HttpRequest, HttpResponse

from homeroom.console.jobs import log_failure
from homeroom.console.visit import Visit


def _page(request: HttpRequest, why: str, status: int) -> HttpResponse:
    return Visit(request).render("error.html", status=status, why=why)


def bad(request: HttpRequest, exception: Exception) -> HttpResponse:
    return HttpResponse(
        "Bad request. Check the address, and the server's --url.", status=400, content_type="text/plain"
    )


def denied(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _page(request, "denied", 403)


def expired(request: HttpRequest, reason: str = "") -> HttpResponse:
    return _page(request, "expired", 403)


def missing(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _page(request, "missing", 404)


def failed(request: HttpRequest) -> HttpResponse:
    if error := sys.exception():
        log_failure("A page", error)
    return _page(request, "failed", 500)
