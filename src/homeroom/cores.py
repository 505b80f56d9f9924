"""Spreading work over the machine's cores. NumPy, XLA and scikit-learn let go of the interpreter while they compute."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import numpy as np
from threadpoolctl import ThreadpoolController

THREADS = min(os.process_cpu_count() or 1, 4)
_ALONE = ContextVar("alone", default=False)

# glibc hands large blocks back to the system at once, and faulting them in again would double the time of our work on
# arrays. Once a block of this size has been freed, it keeps smaller ones for reuse (M_MMAP_THRESHOLD in mallopt(3)).
np.empty(30 << 20, np.uint8)

# Looking for libraries holds the loader's lock and wants the interpreter's, while importing an extension does the
# reverse. So it is done once, before other threads start, or the two could wait for each other for ever.
_POOLS = ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    return _POOLS.limit(limits=1, user_api="blas")


@contextmanager
def on_one_core() -> Iterator[None]:
    """For work in this thread, while the other cores have work of their own."""
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


def side_by_side[A, B](work: Callable[[A], B], items: Sequence[A], threads: int = THREADS) -> Iterator[B]:
    """The results, in the order of the items. After an error, items that have not begun are dropped."""
    if len(items) < 2 or _ALONE.get():
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def in_chunks[B](work: Callable[[slice], B], rows: int, size: int) -> list[B]:
    """`work` on each stretch of so many rows. Small ones keep their arrays in the processor's cache."""
    return list(side_by_side(work, [slice(first, first + size) for first in range(0, max(rows, 1), size)]))
