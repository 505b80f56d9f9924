"""What staff do with episodes: list them, and mark them as true or false."""

import json
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from homeroom.api.marks import FOLDER, digest, read_marks
from homeroom.campus.loading import find_settings
from homeroom.campus.names import key, usual_role
from homeroom.campus.settings import Settings, TaskSettings
from homeroom.errors import HomeroomError
from homeroom.live.episodes import Episode, Episodes
from homeroom.live.recording import Recording
from homeroom.storage import write_file


class Listed(NamedTuple):
    episode: Episode
    devices: list[str]  # as the recorded files name them, with their pupils
    true: bool | None


def episodes(campus: str | Path = ".", *, room: str | None = None, last: int = 20) -> list[Listed]:
    """The latest episodes, oldest first."""
    campus = Path(campus)
    settings, found = find_settings(campus), [one for one in _all(campus) if room in (None, one.room)][-last:]
    marks = {name: read_marks(campus / name) for name in {one.room for one in found}}
    return [
        Listed(
            one, _devices(campus, settings, one), marks[one.room][one.id].true if one.id in marks[one.room] else None
        )
        for one in found
    ]


def mark(episode: str, true: bool, *, campus: str | Path = ".") -> Episode:
    """Say whether an episode was a real incident. The next `refresh` learns it; a later mark replaces this one."""
    found = next((one for one in _all(Path(campus)) if one.id == episode.strip().lower()), None)
    if found is None:
        raise HomeroomError(f"{campus} has no episode {episode!r}. `homeroom episodes` lists them.")
    content = json.dumps({"task": found.task, "true": true}).encode()
    write_file(Path(campus, found.room, FOLDER, f"{found.id}.mark"), content)
    return found


def _all(campus: Path) -> list[Episode]:
    if not (rooms := [folder.parent for folder in campus.glob(f"*/{FOLDER}")]):
        raise HomeroomError(f"No room in {campus} has been watched. Name the campus's folder with --campus.")
    return sorted((one for room in rooms for one in Episodes(room, ZoneInfo("UTC")).all()), key=lambda one: one.start)


def _devices(campus: Path, settings: Settings, episode: Episode) -> list[str]:
    """Episodes keep only digests, so the names come from the readings, and go when those are erased."""
    recording, told = Recording(campus / episode.room / episode.task, settings), settings.tasks.get(episode.task)
    declared = {key(name): role for role, name in (told or TaskSettings()).roles.items()}
    names: dict[str, str] = {}
    for path in recording.files(f"{episode.start:%Y-%m-%d}") + recording.files()[-1:]:
        rows = recording.read(path)
        ids = [n for role in ("device", "person") for n in rows.columns if declared.get(n, usual_role(n)[0]) == role]
        for row in rows.select(pl.col(ids)).unique().iter_rows():
            if known := [cell for cell in row if cell]:
                names |= dict.fromkeys(map(digest, known), " of ".join(known))
    return [names[source] for source in episode.sources if source in names]
