"""Keeping more rooms' rows than memory should hold."""

import math
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any

from homeroom.errors import HomeroomError

HELD = 128 << 20  # bytes, after which a shelf keeps no further value in memory


class Shelf:
    """Holds the first values in memory, and further ones in a temporary file that has no name and ends with it."""

    def __init__(self, *, bounded: bool = True) -> None:
        self._free, self._lock = HELD if bounded else math.inf, threading.Lock()
        self._file: IO[bytes] | None = None

    def put[V](self, value: V, size: int) -> Callable[[], V]:
        """Returns what fetches the value, which takes `size` bytes."""
        if self._free > 0:
            self._free -= size
            return partial(_itself, value)
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                place = self._file.seek(0, os.SEEK_END)
                pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
        except OSError as error:
            raise HomeroomError(
                f"The campus is too large for memory, and {tempfile.gettempdir()} cannot hold the rest: "
                f"{error.strerror}. Set TMPDIR to a folder on a disk with more room."
            ) from error
        return partial(self._fetch, self._file, place)

    def _fetch(self, file: IO[bytes], place: int) -> Any:
        with self._lock:
            file.seek(place)
            return pickle.load(file)


def _itself[V](value: V) -> V:
    return value


class Fetched[K, V](Mapping[K, V]):
    """A mapping that keeps no value, but fetches it whenever it is asked for."""

    def __init__(self, fetchers: Mapping[K, Callable[[], V]]) -> None:
        self._fetchers = fetchers

    def __getitem__(self, key: K) -> V:
        return self._fetchers[key]()

    def __contains__(self, key: object) -> bool:
        return key in self._fetchers

    def __iter__(self) -> Iterator[K]:
        return iter(self._fetchers)

    def __len__(self) -> int:
        return len(self._fetchers)
