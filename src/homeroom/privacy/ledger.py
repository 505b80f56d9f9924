"""The append-only record of what a population has released, one JSON object a line."""

import os
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from homeroom.campus.layout import is_foreign
from homeroom.campus.settings import PrivacySettings
from homeroom.errors import HomeroomError
from homeroom.privacy.accounting import cost_of, epsilon_of
from homeroom.storage import locked, writing

FILE_NAME = "homeroom-ledger.jsonl"
YEAR = timedelta(days=365)


class Entry(BaseModel, frozen=True):
    format: Literal[1] = 1
    time: AwareDatetime
    run: str
    release: str
    cost: Annotated[float, Field(ge=0, allow_inf_nan=False)]  # μ²
    nonce: str | None = None  # at an edge, that of the request, which is never answered again
    room: str | None = None  # at an edge


class Standing(BaseModel, frozen=True):
    """Where a ledger is, and what it held after a run."""

    path: Path
    epsilon: float  # over the last 365 days
    cap: float
    new: bool  # it held nothing before the run

    def __str__(self) -> str:
        said = f"The ledger is {self.path}. Its last 365 days come to ε = {self.epsilon:.2f}, of at most {self.cap:g}."
        return said + self.new * (
            " This ledger is NEW, and starts from zero. If these pupils were trained on before, as from last term's "
            "folder, name that ledger as privacy.ledger in homeroom.toml."
        )


class Ledger:
    """An edge gives its `room`. `others` are ledgers, each with its room, whose entries count and are copied in."""

    def __init__(self, path: Path, room: str | None = None, others: Mapping[Path, str | None] | None = None) -> None:
        self.path, self._room, self._others = path, room, others or {}
        self._read()

    def _read(self) -> None:
        own, self._whole = _entries(self.path)
        others = (
            entry.model_copy(update={"room": entry.room or room})
            for path, room in self._others.items()
            for entry in _entries(path)[0]
        )
        self._uncopied = lacking(others, own)
        self.entries = own + self._uncopied

    @contextmanager
    def held(self, patience: float = 0) -> Iterator[None]:
        """Keep other runs out, since two that both fit under the cap might not fit together."""
        if not self.path.parent.is_dir():
            raise HomeroomError(f"The ledger's folder, {self.path.parent}, does not exist. Check privacy.ledger.")
        busy = f"Another run is using {self.path}. Wait until it has finished."
        with locked(self.path.with_name(f"{self.path.name}.lock"), busy, patience):
            self._read()
            yield

    def charge(self, run: str, release: str, cost: float, nonce: str | None = None) -> None:
        """Record a release on the disk. It may be sent only once this returns."""
        entry = Entry(time=datetime.now(UTC), run=run, release=release, cost=cost, nonce=nonce, room=self._room)
        self._append([entry])

    def absorb(self, entries: Iterable[Entry]) -> None:
        """Write into this ledger's own file whatever it lacks of another record's entries."""
        if (new := lacking(entries, self.entries)) or self._uncopied:
            self._append(new)

    def charge_up_to(self, epsilon: float, delta: float) -> None:
        """Stand in for entries that were lost, so that the last 365 days come to at least `epsilon`."""
        if (cost := cost_of(epsilon, delta) - self.spent_this_year()) > 1e-9:
            self.charge(f"lost-{secrets.token_hex(4)}", "lost", cost)

    def _append(self, entries: list[Entry]) -> None:
        lines = "".join(f"{one.model_dump_json(exclude_none=True)}\n" for one in (*self._uncopied, *entries)).encode()
        with writing(self.path), self.path.open("ab") as file:
            file.truncate(self._whole)
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
        self._whole, self._uncopied = self._whole + len(lines), []
        self.entries += entries

    def has_answered(self, nonce: str) -> bool:
        return any(entry.nonce == nonce and entry.room in (None, self._room) for entry in self.entries)

    def spent_by(self, run: str) -> float:
        """In this ledger's room, else in the room that spent the most."""
        entries = (entry for entry in self.entries if entry.run == run)
        return _cost(entry for entry in entries if self._room is None or entry.room in (None, self._room))

    def spent_this_year(self, besides: str | None = None) -> float:
        since = datetime.now(UTC) - YEAR
        return _cost(entry for entry in self.entries if entry.time > since and entry.run != besides)

    def spent_ever(self) -> float:
        return _cost(self.entries)

    def standing(self, privacy: PrivacySettings, run: str | None = None) -> Standing:
        epsilon = epsilon_of(self.spent_this_year(), privacy.delta)
        new = all(entry.run == run for entry in self.entries)
        return Standing(path=self.path.absolute(), epsilon=epsilon, cap=privacy.yearly_cap, new=new)

    def require_room_for(self, cost: float, privacy: PrivacySettings, run: str | None = None) -> None:
        """`cost` is that of the whole `run`, of which a part may have been charged."""
        spent = self.spent_this_year(besides=run)
        left = cost_of(privacy.yearly_cap, privacy.delta) - spent
        if cost > left + 1e-9:
            raise HomeroomError(
                f"This run would bring the last 365 days to ε = {epsilon_of(spent + cost, privacy.delta):.2f}, above "
                f"the cap of {privacy.yearly_cap:g} (see {self.path}). There is room for a run of "
                f"ε = {int(100 * epsilon_of(left, privacy.delta)) / 100:g}. `homeroom refresh` updates the rooms "
                "without spending any. Only the data's owner should raise privacy.yearly_cap."
            )


def ledger_of(campus: Path, named: str | Path | None, room: str | None = None) -> Ledger:
    """The one ledger of a campus: the `named` one, else the one in its folder. Any other that lies there counts too."""
    path = Path(named or campus / FILE_NAME)
    rooms = [campus / room] if room else sorted(folder for folder in campus.glob("*/") if not is_foreign(folder))
    found = {campus / FILE_NAME: None} | {folder / FILE_NAME: folder.name for folder in rooms}
    return Ledger(
        path, room, {one: by for one, by in found.items() if one.is_file() and one.resolve() != path.resolve()}
    )


def lacking(entries: Iterable[Entry], known: Iterable[Entry]) -> list[Entry]:
    """Those that are not `known`, once each. A copy in another ledger may have gained its room."""
    seen = {entry.model_copy(update={"room": None}) for entry in known}
    found = {entry.model_copy(update={"room": None}): entry for entry in entries}
    return [entry for unplaced, entry in found.items() if unplaced not in seen]


def _entries(path: Path) -> tuple[list[Entry], int]:
    try:
        return parse_ledger(path.read_bytes() if path.exists() else b"", path)
    except OSError as error:
        raise HomeroomError(f"Cannot read the ledger {path}: {error.strerror}. Check its name.") from None


def parse_ledger(content: bytes, path: object) -> tuple[list[Entry], int]:
    """The entries, and the bytes that they take. A line without its end was cut off, so it was never sent."""
    *lines, _ = content.split(b"\n")
    entries = []
    for number, line in enumerate(lines, 1):
        try:
            entries.append(Entry.model_validate_json(line))
        except ValidationError as error:
            raise HomeroomError(
                f"{path}, line {number}, is damaged, so the privacy already spent is unknown. "
                "Restore the ledger from a backup."
            ) from error
    return entries, sum(len(line) + 1 for line in lines)


def salvaged(path: Path) -> tuple[list[Entry], bool]:
    """The entries that can be read of a ledger that may be damaged, and whether they are all."""
    *lines, _ = (path.read_bytes() if path.exists() else b"").split(b"\n")
    entries = []
    for line in lines:
        with suppress(ValidationError):
            entries.append(Entry.model_validate_json(line))
    return entries, len(entries) == len(lines)


def costliest(entries: Iterable[Entry]) -> list[Entry]:
    """Of each run, the entries of the room that spent the most. A person counts in one room, so that is their cost."""
    entries, costs = list(entries), Counter[tuple[str, str | None]]()
    for entry in entries:
        costs[entry.run, entry.room] += entry.cost  # type: ignore[assignment]
    rooms = {run: room for (run, room), _ in reversed(costs.most_common()) if room}
    return [entry for entry in entries if entry.room in (None, rooms.get(entry.run))]


def _cost(entries: Iterable[Entry]) -> float:
    return sum(entry.cost for entry in costliest(entries))
