"""The append-only record of what a campus has released, one JSON object a line."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from homeroom.campus.settings import PrivacySettings
from homeroom.errors import HomeroomError
from homeroom.privacy.accounting import cost_of, epsilon_of
from homeroom.storage import writing

FILE_NAME = "homeroom-ledger.jsonl"
YEAR = timedelta(days=365)


class Entry(BaseModel, frozen=True):
    format: Literal[1] = 1
    time: AwareDatetime
    run: str
    release: str
    cost: Annotated[float, Field(ge=0, allow_inf_nan=False)]  # μ²
    nonce: str | None = None  # at an edge, that of the request, which is never answered again


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: list[Entry] = []
        self._whole = 0  # bytes of complete lines
        self._read()

    def _read(self) -> None:
        # A line without its end was cut off while being charged, so its release never happened.
        *lines, _ = (self.path.read_bytes() if self.path.exists() else b"").split(b"\n")
        self._whole = sum(len(line) + 1 for line in lines)
        self.entries = []
        for number, line in enumerate(lines, 1):
            try:
                self.entries.append(Entry.model_validate_json(line))
            except ValidationError as error:
                raise HomeroomError(
                    f"{self.path}, line {number}, is damaged, so the privacy already spent is unknown. "
                    "Restore the ledger from a backup."
                ) from error

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out, since two that both fit under the cap might not fit together."""
        lock = FileLock(self.path.with_name(f"{self.path.name}.lock"), blocking=False)
        with writing(self.path):
            try:
                lock.acquire()
            except Timeout as error:
                raise HomeroomError(f"Another run is using {self.path}. Wait until it has finished.") from error
        try:
            self._read()
            yield
        finally:
            lock.release()

    def charge(self, run: str, release: str, cost: float, nonce: str | None = None) -> None:
        """Record a release on the disk. It may be sent only once this returns."""
        entry = Entry(time=datetime.now(UTC), run=run, release=release, cost=cost, nonce=nonce)
        line = entry.model_dump_json(exclude_none=True).encode() + b"\n"
        with writing(self.path), self.path.open("ab") as file:
            file.truncate(self._whole)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._whole += len(line)
        self.entries.append(entry)

    def spent_by(self, run: str) -> float:
        return sum(entry.cost for entry in self.entries if entry.run == run)

    def spent_this_year(self) -> float:
        since = datetime.now(UTC) - YEAR
        return sum(entry.cost for entry in self.entries if entry.time > since)

    def require_room_for(self, cost: float, privacy: PrivacySettings) -> None:
        spent = self.spent_this_year()
        left = cost_of(privacy.yearly_cap, privacy.delta) - spent
        if cost > left + 1e-9:
            raise HomeroomError(
                f"This run would bring the last 365 days to ε = {epsilon_of(spent + cost, privacy.delta):.2f}, above "
                f"the cap of {privacy.yearly_cap:g} (see {self.path}). There is room for a run of "
                f"ε = {int(100 * epsilon_of(left, privacy.delta)) / 100:g}. `homeroom refresh` updates the rooms "
                "without spending any. Only the data's owner should raise privacy.yearly_cap."
            )
