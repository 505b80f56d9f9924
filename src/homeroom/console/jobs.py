"""The background work. It has a process of its own, so that it never slows a page.

A job is a function of the site and an event, which runs in a thread until the event is set. If it raises, the first
page says so, and it is started again. To add one, name it in `jobs_of`, and give it a phrase in `[jobs]`.
"""

import logging
import multiprocessing
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pkgutil import resolve_name

from django.db import DatabaseError
from django.utils import timezone

from homeroom.console import framework
from homeroom.console.site import Site
from homeroom.errors import HomeroomError

Job = Callable[[Site, threading.Event], None]
_PAUSE = 10.0  # seconds before a job, or the whole process, is started again
_log = logging.getLogger("homeroom.console")


def jobs_of(site: Site) -> dict[str, str]:
    """Each job's function, by its name. They are imported only in their own process."""
    jobs = {"files": "homeroom.console.indexing:follow"}
    if site.has_feed:
        jobs["feed"] = "homeroom.console.demo:feed" if site.is_demo else "homeroom.console.feed:follow"
    service = {"upkeep": not site.is_demo, "parties": site.kits, "sentry": site.coordinator}
    return jobs | {name: f"homeroom.console.service:{name}" for name, is_needed in service.items() if is_needed}


def record(job: str, fault: str = "") -> None:
    """Note that a job has worked, or why it has not. Staff read the `fault`, so it must quote no reading."""
    from homeroom.console.models import Outcome

    with suppress(DatabaseError):  # as on a full disk, which must not stop the alerts
        Outcome.objects.update_or_create(
            job=job, defaults={"fault": fault} | ({} if fault else {"worked": timezone.now()})
        )


def log_to_terminal() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("homeroom").setLevel(logging.INFO)
    logging.getLogger("django").setLevel(logging.CRITICAL)  # it logs addresses, which hold one-time links


def log_failure(what: str, error: BaseException) -> None:
    """Where it failed, without the error's text, which may quote a reading."""
    _log.error(
        "%s failed with %s at\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )


@contextmanager
def working(site: Site) -> Iterator[None]:
    """Keep the jobs' process alive while the block runs."""
    stop = threading.Event()
    keeper = threading.Thread(target=_keep, args=(site, stop))
    keeper.start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()


def _keep(site: Site, stop: threading.Event) -> None:
    context = multiprocessing.get_context("spawn")
    while not stop.is_set():
        theirs, ours = context.Pipe(duplex=False)
        process = context.Process(target=_work, args=(site, theirs))
        process.start()
        while process.is_alive() and not stop.wait(0.2):
            pass
        ours.close()
        process.join(timeout=30)
        process.kill()
        for job in jobs_of(site) if not stop.is_set() else ():
            record(job, "Its process stopped, and is being started again.")
        stop.wait(_PAUSE)


def _work(site: Site, parent: Connection) -> None:
    """Until the pipe closes, as it also does when the server is killed."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    log_to_terminal()
    framework.configure(site)
    stop = threading.Event()
    threads = [
        threading.Thread(target=_run, args=(name, resolve_name(function), site, stop), daemon=True)
        for name, function in jobs_of(site).items()
    ]
    for thread in threads:
        thread.start()
    with suppress(EOFError):
        parent.recv()
    stop.set()
    for thread in threads:
        thread.join(timeout=20)


def _run(name: str, job: Job, site: Site, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            job(site, stop)
        except HomeroomError as error:
            _log.error("%s: %s", name, error)
            record(name, "The server's log says why.")
        except Exception as error:
            log_failure(name, error)
            record(name, "The server's log says why.")
        stop.wait(_PAUSE)
