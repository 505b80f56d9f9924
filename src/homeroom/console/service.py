"""The jobs that make `serve` a machine's one service: `upkeep`, `parties` and `sentry`."""

import logging
import os
import sys
import threading
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from homeroom.campus.loading import find_settings
from homeroom.campus.settings import Settings
from homeroom.console import jobs
from homeroom.console.site import Site
from homeroom.deploy.kit import open_kit
from homeroom.errors import HomeroomError
from homeroom.operations.children import command, run_apart
from homeroom.operations.sentry import Sentry
from homeroom.operations.served import Served
from homeroom.operations.upkeep import schedule, standing, work

_LOOK = 5.0  # seconds between looks at the clock, or at the district
_RETRY = 3600.0  # seconds before nightly work that failed is tried again
_RESTART = 10.0  # seconds before an edge or a coordinator is
_log = logging.getLogger("homeroom.console")


def upkeep(site: Site, stop: threading.Event) -> None:
    """The work has a process of its own, so it slows no alert, and its memory is given back."""
    Served(mqtt=site.mqtt, cert=site.address.cert and site.address.cert.absolute(), kits=site.kits).write(site.campus)
    schedule(site.campus, datetime.now(UTC))
    jobs.record("upkeep")
    next_try = 0.0
    while not stop.is_set():
        if time.monotonic() >= next_try and standing(site.campus, datetime.now(UTC), site.run).is_due:
            _log.info("The nightly work begins.")
            if (status := run_apart(stop, _work, site.run, site.campus)) is not None:
                _log.info("The nightly work %s.", "failed; `homeroom upkeep` shows why" if status else "is done")
                next_try = time.monotonic() + _RETRY * bool(status)
        stop.wait(_LOOK)


def _work(run: Path, campus: Path) -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    try:
        work(run, campus)
    except Exception:  # its text may quote a row, and this goes to the system's log
        sys.exit(1)


def parties(site: Site, stop: threading.Event) -> None:
    """As the edge, the coordinator, or both."""
    down: dict[str, float] = {}  # by role: when it last stopped

    def keep(kit: Path, role: str) -> None:
        options = ["--data", str(site.campus), "--out", str(site.run)] if role == "edge" else []
        # A page on loopback cannot be reached from the district's.
        options += ["--console", site.address.origin] if role == "edge" and site.address.is_secure else []
        while run_apart(stop, command, role, str(kit), "--wait", *options) is not None:
            down[role] = time.monotonic()
            stop.wait(_RESTART)

    threads = [threading.Thread(target=keep, args=(kit, open_kit(kit).role), daemon=True) for kit in site.kits]
    for thread in threads:
        thread.start()
    said = None
    while not stop.wait(1):
        failing = [role for role, when in down.copy().items() if time.monotonic() - when < 6 * _RESTART]
        if failing != said:
            jobs.record("parties", "".join(f"The {role} has stopped; its log says why. " for role in failing).strip())
        said = failing
    for thread in threads:
        thread.join()


def sentry(site: Site, stop: threading.Event) -> None:
    assert site.coordinator
    with closing(Sentry(open_kit(site.coordinator), site.campus)) as watching:
        watching.look(_settings(site), datetime.now(UTC))
        jobs.record("sentry")
        while not stop.wait(_LOOK):
            for event, episode in watching.look(_settings(site), datetime.now(UTC)):
                _log.info("%s: episode %s (%s) %ss.", episode.room, episode.id, episode.problem, event)


def _settings(site: Site) -> Settings:
    """This machine's own. If they are broken, the first page says so, and the nightly work fails."""
    with suppress(HomeroomError):
        return find_settings(site.campus)
    return Settings()
