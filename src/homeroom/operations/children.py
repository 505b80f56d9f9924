"""Work that a service does in a process of its own, which ends with the service however that ends."""

import multiprocessing
import os
import runpy
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

_PATIENCE = 15.0  # seconds for it to end in order


def run_apart(stop: threading.Event, work: Callable[..., object], *arguments: object) -> int | None:
    """Its exit status, or None if `stop` ended it."""
    context = multiprocessing.get_context("spawn")
    theirs, ours = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(theirs, work, arguments))
    with theirs, ours:
        process.start()
        while process.is_alive() and not stop.wait(0.2):
            pass
    process.join(_PATIENCE)
    process.kill()
    process.join()
    return None if stop.is_set() else process.exitcode


def command(*arguments: str) -> None:
    """As `homeroom` with these arguments."""
    sys.argv = ["homeroom", *arguments]
    runpy.run_module("homeroom", run_name="__main__")


def _run(parent: Connection, work: Callable[..., object], arguments: tuple[object, ...]) -> None:
    def follow() -> None:
        with suppress(EOFError, OSError):
            parent.recv()
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=follow, daemon=True).start()
    work(*arguments)
