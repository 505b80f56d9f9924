"""A process for each further core. Fitting a room is many small steps, so threads would wait for the interpreter."""

import gc
import importlib
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from homeroom.cores import THREADS, on_one_core

_JOBS_A_CORE = 10  # with fewer, starting a process takes longer than it saves
_MOST = 16  # processes, each of which holds its own copy of the libraries
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


class Workers:
    """This process and those that it has hired, which only compute: whatever is written is written here."""

    def __init__(self, pool: Executor | None = None, hired: int = 0) -> None:
        self._free: queue.SimpleQueue[Executor | None] = queue.SimpleQueue()
        # Each has a second job waiting, so that it need not wait for this process between two.
        places = [None, *[pool] * 2 * hired] if pool else [None] * THREADS
        for place in places:
            self._free.put(place)
        self._hired = bool(pool)
        self.threads = len(places)  # that keep them all busy

    def run[B](self, work: Callable[..., B], *job: Any) -> B:
        """In whichever process is free. If that has been killed, as for want of memory, in this one."""
        place = self._free.get()
        try:
            with suppress(BrokenExecutor):
                if place:
                    return place.submit(_on_one_core, work, *job).result()
            return _on_one_core(work, *job) if self._hired else work(*job)
        finally:
            self._free.put(place)


def _on_one_core[B](work: Callable[..., B], *job: Any) -> B:
    with on_one_core():
        return work(*job)


@contextmanager
def hired(jobs: float, module: str) -> Iterator[Workers]:
    """Enough for so many small rooms. They import `module` at once, while this process goes on."""
    pool, count = None, 0
    if jobs >= 2 * _JOBS_A_CORE:
        import multiprocessing

        import loky  # it neither forks, which polars cannot bear, nor runs the caller's script again

        count = min(loky.cpu_count(), int(jobs / _JOBS_A_CORE), _MOST) - 1
        if count and not multiprocessing.current_process().daemon:  # which may have no children
            with suppress(OSError, NotImplementedError):  # the system has no semaphores, or allows no more processes
                pool = _started(loky.ProcessPoolExecutor, count, module)
    try:
        yield Workers(pool, count)
    finally:
        if pool:
            pool.shutdown(wait=False)


def _started(kind: Any, count: int, module: str) -> Any:
    # On Windows a process cannot tell that its parent has gone, so it also leaves when it has long been idle.
    pool = kind(count, timeout=600, initializer=_begin, initargs=(os.getpid(), module), env=_ONE_THREAD)

    def start() -> None:
        if os.name == "posix":  # they inherit this, so Ctrl-C reaches only the command, even while they start
            from multiprocessing import resource_tracker

            resource_tracker.ensure_running()  # which would undo it later
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        pool.submit(int)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(start).result()
    return pool


def _begin(parent: int, module: str) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    gc.disable()
    importlib.import_module(module)
    gc.freeze()
    gc.enable()
