"""What `watch` keeps of a room's alerts: reasons, which quote readings, and digests of ids and rows.

An episode belongs to the room, so it stays, but without anything that came from the erased rows.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from homeroom.api.marks import FOLDER, digest
from homeroom.errors import HomeroomError


@contextmanager
def unwatched(campus: Path) -> Iterator[None]:
    """Keep `watch` out. A reading that it appended to a file while that was being rewritten would be lost."""
    with ExitStack() as locks:
        for folder in campus.glob(f"*/{FOLDER}"):
            try:
                locks.enter_context(FileLock(folder / "lock", blocking=False))
            except Timeout:
                raise HomeroomError(
                    f"`homeroom watch` is recording into {folder.parent}. Stop it, then try again."
                ) from None
        yield


@dataclass(frozen=True)
class Traces:
    used: frozenset[str]  # digests of the person's id and of every device in their rows
    own: frozenset[str]  # those that are in nobody else's rows
    before: datetime | None

    @classmethod
    def of(cls, used: set[str], others: set[str], before: datetime | None) -> "Traces":
        return cls(frozenset(map(digest, used)), frozenset(map(digest, used - others)), before)

    def cleared(self, folder: Path) -> dict[Path, bytes]:
        """The new content of each file that changes, in an order that is safe to interrupt."""
        try:
            contents = dict(self._contents(folder))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise HomeroomError(f"{folder} holds a damaged file. `homeroom episodes` names it.") from None
        return {path: content for path, content in contents.items() if content != path.read_bytes()}

    def _contents(self, folder: Path) -> Iterator[tuple[Path, bytes]]:
        episodes = {path: json.loads(path.read_bytes()) for path in sorted(folder.glob("*.episode"))}
        state = json.loads(path.read_bytes()) if (path := folder / "open.json").exists() else {}
        every = [*episodes.values(), *(one["episode"] for one in state.values())]
        touched = {episode["id"] for episode in every if self._touches(episode)}
        if (journal := folder / "episodes.jsonl").exists():
            yield journal, b"".join(_unexplained(line, touched) for line in journal.read_bytes().splitlines(True))
        for rows in sorted(folder.glob("*.rows")):
            yield rows, "".join(f"{row}\n" for row in rows.read_text().split() if self._stays(row)).encode()
        for clocks in sorted(folder.glob("*.clocks")):
            if not self.own.isdisjoint(saved := json.loads(clocks.read_bytes())):
                yield clocks, json.dumps({name: one for name, one in saved.items() if name not in self.own}).encode()
        if any(one["episode"]["id"] in touched for one in state.values()):
            kept = {
                place: one
                | {"episode": self._anonymous(one["episode"], touched), "silent": self._others(one["silent"])}
                for place, one in state.items()
                if place.rpartition("/")[2] not in self.own
            }
            yield path, json.dumps(kept).encode()
        for file, episode in episodes.items():
            if episode["id"] in touched:
                yield file, json.dumps(self._anonymous(episode, touched)).encode()

    def _touches(self, episode: dict[str, Any]) -> bool:
        old = self.before is not None and datetime.fromisoformat(episode["start"]) < self.before
        return old or not self.used.isdisjoint(episode["sources"])

    def _stays(self, row: str) -> bool:
        time, _, source = row.partition("/")
        return source not in self.own and not (self.before and 0 < int(time) < self.before.timestamp() * 1e6)

    def _anonymous(self, episode: dict[str, Any], touched: set[str]) -> dict[str, Any]:
        if episode["id"] not in touched:
            return episode
        old = self.before is not None and datetime.fromisoformat(episode["start"]) < self.before
        return episode | {"reason": "", "sources": [] if old else self._others(episode["sources"])}

    def _others(self, sources: list[str]) -> list[str]:
        return [source for source in sources if source not in self.own]


def _unexplained(line: bytes, episodes: set[str]) -> bytes:
    """A journal's line keeps its length, since each destination remembers its place as a count of bytes."""
    if not line.endswith(b"\n") or (event := json.loads(line))["id"] not in episodes:
        return line
    return json.dumps(event | {"reason": ""}, ensure_ascii=False).encode().ljust(len(line) - 1) + b"\n"
