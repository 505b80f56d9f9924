"""What holds for every request, before Django looks at it, and for every response."""

from collections.abc import Callable
from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseForbidden

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Robots-Tag": "noindex",
}


def guard(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    proxy = settings.SITE.address.proxy

    def guarded(request: HttpRequest) -> HttpResponse:
        if proxy:
            peer = ip_address(request.META["REMOTE_ADDR"])
            if (getattr(peer, "ipv4_mapped", None) or peer) != ip_address(proxy):
                return HttpResponseForbidden("Only the proxy may connect.", content_type="text/plain")
            # The proxy adds the last entry. The client may have made up any before it.
            request.META["REMOTE_ADDR"] = request.headers.get("X-Forwarded-For", proxy).rpartition(",")[2].strip()[:45]
        response = respond(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return guarded
