"""A task's readings on disk, as daily CSV files in its folder. They are the only memory of what has arrived."""

import csv
import os
import re
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

import polars as pl

from homeroom.campus.consent import withhold
from homeroom.campus.files import read_sheet
from homeroom.campus.people import Consent
from homeroom.campus.settings import Settings, TaskSettings
from homeroom.errors import HomeroomError
from homeroom.storage import sync_folder, write_file, writing

RECEIPT = "row"  # a digest of the message, by which a replay is known; the reader takes this name for an id
FIELD, VALUE = "field", "value"  # in the long files, which hold values that are sent on change
_PART_BYTES = 2**23  # far below the reader's limits, and quick to search
_RECENT_BYTES, _RECENT_FILES = 2**24, 62
_FILE = re.compile(r"(live|changes)-(\d{4}-\d\d-\d\d)(?:-(\d+))?\.csv")


def day_of(path: Path) -> str | None:
    """Of a file that was recorded from a feed."""
    return found[2] if (found := _FILE.fullmatch(path.name)) else None


def append(path: Path, content: bytes) -> None:
    """Add whole lines to `path`. They are on disk when this returns."""
    if not path.exists():
        with writing(path):
            for folder in (path.parent.parent, path.parent):
                folder.mkdir(mode=0o700, exist_ok=True)
        replace(path, content)
        return
    with writing(path), path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while content:
                content = content[file.write(content) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def replace(path: Path, content: bytes) -> None:
    """`write_file`, with the file's new name on disk too."""
    write_file(path, content)
    sync_folder(path.parent)


def drop_torn_line(path: Path) -> None:
    """A crash can leave half a line. Its message was never acknowledged, so it comes again."""
    content = path.read_bytes()
    if not content.endswith(b"\n"):
        with writing(path):
            os.truncate(path, content.rfind(b"\n") + 1)


class Recording:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self._settings, self._encoding = folder, settings, settings.encoding or "utf-8"
        if "\n".encode(self._encoding) != b"\n":
            raise HomeroomError(f"Readings cannot be appended in {self._encoding}. Remove `encoding`: it is detected.")

    def files(self, day: str = "", kind: str = "*") -> list[Path]:
        """Oldest first."""
        found = ((_FILE.fullmatch(path.name), path) for path in self.folder.glob(f"{kind}-{day}*.csv"))
        return [path for *_, path in sorted((name[2], int(name[3] or 1), path) for name, path in found if name)]

    def recent(self) -> list[Path]:
        """The last files, as many as can be read in a moment."""
        newest = self.files()[::-1][:_RECENT_FILES]
        before = accumulate((path.stat().st_size for path in newest), initial=0)
        return [path for path, size in zip(newest, before, strict=False) if size < _RECENT_BYTES][::-1]

    def read(self, path: Path) -> pl.DataFrame:
        """A file's cells as text."""
        return pl.DataFrame(read_sheet(path, self._settings).columns)

    def read_allowed(self, path: Path, consent: Consent, roles: TaskSettings, *, personal: bool) -> pl.DataFrame:
        """Only the rows that may be used."""
        sheet = read_sheet(path, self._settings)
        return pl.DataFrame(withhold(sheet, consent, roles, personal=personal, keep_places=False)[0].columns)

    def receipts(self, among: set[str], paths: Iterable[Path], last: int | None = None) -> set[str]:
        """Those of these receipts that the files hold, or that their `last` rows hold."""
        found: set[str] = set()
        for path in paths:
            if found == among:
                break
            receipts = self.read(path)[RECEIPT]
            receipts = receipts.tail(last) if last else receipts
            found.update(receipts.filter(receipts.is_in(list(among))))
        return found

    def add(self, rows: pl.DataFrame, time: str) -> None:
        """Append rows of text, each to the file of its own day."""
        kind = "changes" if FIELD in rows.columns and VALUE in rows.columns else "live"
        days = [moment[:10] for moment in rows.get_column(time).to_list()]
        for day in dict.fromkeys(days):
            chosen, path = [one == day for one in days], self._last_part(kind, day)
            own = rows if all(chosen) else rows.filter(chosen)
            if not path.exists():
                append(path, self._bytes(own, header=True))
                continue
            with path.open(encoding=self._encoding) as file:
                names = next(csv.reader([file.readline().removeprefix("\ufeff")]))
            if own.columns == names:
                append(path, self._bytes(own, header=False))
            elif set(own.columns) <= set(names):
                filled = pl.concat([pl.DataFrame(schema=dict.fromkeys(names, pl.String)), own], how="diagonal")
                append(path, self._bytes(filled, header=False))
            else:
                replace(path, self._bytes(pl.concat([self.read(path), own], how="diagonal"), header=True))

    def _last_part(self, kind: str, day: str) -> Path:
        parts = self.files(day, kind)
        if not parts:
            return self.folder / f"{kind}-{day}.csv"
        if parts[-1].stat().st_size < _PART_BYTES:
            return parts[-1]
        number = parts[-1].stem.removeprefix(f"{kind}-{day}").lstrip("-") or "1"
        return self.folder / f"{kind}-{day}-{int(number) + 1}.csv"

    def _bytes(self, rows: pl.DataFrame, *, header: bool) -> bytes:
        return rows.write_csv(include_header=header).encode(self._encoding, errors="replace")
