"""`serve`: the console and its background work, until told to stop."""

import ssl
import threading
from collections.abc import Callable
from dataclasses import replace

from cheroot import wsgi
from cheroot.server import HTTPConnection
from cheroot.ssl.builtin import BuiltinSSLAdapter
from django.core.handlers.wsgi import WSGIHandler
from django.urls import get_resolver

from homeroom.console import framework, jobs
from homeroom.console.address import Address
from homeroom.console.site import Site
from homeroom.errors import HomeroomError
from homeroom.live import links
from homeroom.storage import locked, writing


def serve(site: Site, say: Callable[[str], None] = print, stop: threading.Event | None = None) -> None:
    """Once in a process. With port 0 the system chooses one. `say` is told the address, and any one-time links."""
    stop = stop or threading.Event()
    if not site.campus.is_dir():
        raise HomeroomError(f"{site.campus} is not a folder. Name the campus's folder with --campus.")
    site.setup()
    if site.mqtt:
        from homeroom.console import feed

        feed.check(site)
    with writing(site.folder):
        site.folder.mkdir(mode=0o700, exist_ok=True)
    with locked(site.folder / "lock", f"Another `homeroom serve` is serving {site.campus}. Stop it first."):
        server = _listening(site.address)
        try:
            _serve(server, replace(site, address=replace(site.address, port=server.bind_addr[1])), say, stop)
        finally:
            server.stop()


def _serve(server: wsgi.Server, site: Site, say: Callable[[str], None], stop: threading.Event) -> None:
    framework.configure(site)
    framework.migrate()
    from homeroom.console import invitations
    from homeroom.console.school import school_of

    links.publish(site.campus, site.address.origin)
    server.wsgi_app, _ = WSGIHandler(), get_resolver().url_patterns
    with jobs.working(site):
        school_of(site).refresh()
        threading.Thread(target=server.serve, daemon=True).start()
        say(f"The console is at {site.address.origin}")
        for line in invitations.at_start(site):
            say(line)
        while not stop.wait(2):
            school_of(site).refresh()  # so that a page seldom has to
            site.sharing()


class _Connection(HTTPConnection):
    def close(self) -> None:
        """Cheroot would try once more to write to a client that has hung up, and Python would print its failure."""
        self.wfile.raw.close()
        super().close()


def _listening(address: Address) -> wsgi.Server:
    server = wsgi.Server(
        (address.host, address.port), None, numthreads=8, server_name="homeroom", request_queue_size=64
    )
    server.ConnectionClass = _Connection
    server.max_request_header_size, server.max_request_body_size = 2**15, 2**17
    # It tells of each client that hangs up or distrusts the certificate.
    server.error_log = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        if address.cert:
            server.ssl_adapter = BuiltinSSLAdapter(str(address.cert), str(address.key or address.cert))
    except (OSError, ssl.SSLError) as error:
        why = "they are not a certificate and its key" if isinstance(error, ssl.SSLError) else error.strerror
        raise HomeroomError(f"Cannot use --cert and --key: {why}. Give PEM files, with no passphrase.") from None
    try:
        server.prepare()
    except OSError:
        raise HomeroomError(
            f"Cannot listen at {address.host}, port {address.port}. Choose a free --port, and a --host of this machine."
        ) from None
    return server
