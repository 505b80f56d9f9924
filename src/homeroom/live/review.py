"""What staff do with episodes: list them, and mark them as true or false."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from homeroom.campus.consent import read_lists
from homeroom.campus.loading import find_settings
from homeroom.campus.names import key, usual_role
from homeroom.campus.people import Consent
from homeroom.campus.settings import Settings, TaskSettings
from homeroom.episodes.air import ranking
from homeroom.episodes.episode import Episode, digest
from homeroom.episodes.store import FOLDER, Store
from homeroom.errors import HomeroomError
from homeroom.live.recording import Recording


class Listed(NamedTuple):
    episode: Episode
    devices: list[str]  # as the recorded files name them, with their pupils
    true: bool | None


def episodes(campus: str | Path = ".", *, room: str | None = None, last: int = 20, notes: bool = False) -> list[Listed]:
    """The latest episodes, oldest first. Those of pupils who have since withdrawn their consent are left out."""
    campus = Path(campus)
    stores = {name: store for name, store in _stores(campus).items() if room in (None, name)}
    settings, marks = find_settings(campus), {name: store.marks() for name, store in stores.items()}
    names, listed = _Names(campus, settings), list[Listed]()
    found = [(one, name) for name, store in stores.items() for one in store.episodes() if not one.replaced]
    for one, name in sorted(found, key=lambda pair: (pair[0].first, pair[0].id), reverse=True):
        if len(listed) < last and (notes or one.severity != "note") and (devices := names.of(one, name)) is not None:
            listed.append(Listed(one, devices, marks[name].get(one.id)))
    return listed[::-1]


def air(campus: str | Path = ".") -> pl.DataFrame:
    """The watched rooms' hours of stale air, worst first."""
    return ranking((name, tally) for name, store in _stores(Path(campus)).items() for tally in store.tallies())


def mark(episode: str, true: bool, *, campus: str | Path = ".") -> Episode:
    """Say whether an episode was a real incident. The next `refresh` learns it; a later mark replaces this one."""
    for store in _stores(Path(campus)).values():
        if found := store.find(episode.strip().lower()):
            store.mark(found, true)
            return found
    raise HomeroomError(f"{campus} has no episode {episode!r}. `homeroom episodes` lists them.")


def _stores(campus: Path) -> dict[str, Store]:
    if not (rooms := [folder.parent for folder in campus.glob(f"*/{FOLDER}")]):
        raise HomeroomError(f"No room in {campus} has been watched. Name the campus's folder with --campus.")
    return {room.name: Store(room) for room in rooms}


class _Names:
    """Episodes keep only digests, so the names come from the readings, and go when those are erased."""

    def __init__(self, campus: Path, settings: Settings) -> None:
        self._campus, self._settings = campus, settings
        self._consent = read_lists(campus, settings).consent(Consent(), for_scoring=True)
        self._found: dict[Path, dict[str, str | None]] = {}  # by source; None without consent

    def of(self, episode: Episode, room: str) -> list[str] | None:
        recording, names = Recording(self._campus / room / episode.task, self._settings), dict[str, str | None]()
        days = {f"{day:%Y-%m-%d}" for time in (episode.first, episode.last) if (day := episode.clock(time))}
        for path in [path for day in sorted(days) for path in recording.files(day)] + recording.files()[-1:]:
            if path not in self._found:
                self._found[path] = self._read(recording, path, self._settings.tasks.get(episode.task, TaskSettings()))
            names = self._found[path] | names
        known = [names[source] for source in episode.sources if source in names]
        return None if known and not any(known) else [*filter(None, known)]

    def _read(self, recording: Recording, path: Path, told: TaskSettings) -> dict[str, str | None]:
        declared, rows = {key(name): role for role, name in told.roles.items()}, recording.read(path)
        roles = {declared.get(name, usual_role(name)[0]): name for name in reversed(rows.columns)}
        ids: dict[str, str] = {role: roles[role] for role in ("device", "person") if role in roles}
        allowed = recording.read_allowed(path, self._consent, told.model_copy(update=ids), personal="person" in ids)
        names: dict[str, str | None] = {}
        for own, is_allowed in ((rows, False), (allowed, True)):
            for row in own.select(*ids.values()).unique().iter_rows():
                known = [cell for cell in row if cell]
                names |= dict.fromkeys(map(digest, known), " of ".join(known) if is_allowed else None)
        return names
