"""Changes to the files that staff own. Each is checked before it is written, and the rest of the file stays."""

import csv
import io
import threading
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from homeroom.campus.cells import person_id
from homeroom.campus.delimited import read_grid
from homeroom.campus.files import reading
from homeroom.campus.lists import id_places, list_lines
from homeroom.campus.settings import FILE_NAME, UNDECLARED, Settings, parse_settings
from homeroom.campus.text import read_text
from homeroom.console.site import Site
from homeroom.errors import HomeroomError
from homeroom.storage import write_file, writing

_EDITING = threading.Lock()


def change_setting(site: Site, name: str, change: Callable[[tuple[Any, ...]], list[Any]]) -> None:
    """Replace the list `holidays`, `levels` or `routes` by what `change` makes of it. Comments elsewhere are kept."""
    path = site.campus / FILE_NAME
    with _EDITING:
        settings = site.setup().settings
        before = read_text(path)[0].decode() if path.exists() else ""
        wanted = change(settings.holidays if name == "holidays" else getattr(settings.episodes, name))
        # Tables under headings read best, but not every layout of a file can take them.
        for is_inline in (False, True):
            with suppress(ValueError, HomeroomError, TOMLKitError):
                text = _changed(before, name, wanted, settings, is_inline=is_inline)
                found = parse_settings(tomllib.loads(text), FILE_NAME)
                if list(found.holidays if name == "holidays" else getattr(found.episodes, name)) == wanted:
                    break
        else:
            raise HomeroomError(f"{FILE_NAME} is laid out in a way that cannot be changed here. Have IT edit it.")
        _replace(path, text.encode())


def _changed(text: str, name: str, wanted: list[Any], settings: Settings, *, is_inline: bool) -> str:
    document, listed = tomlkit.parse(text), tomlkit.array()
    listed.extend(wanted if name == "holidays" else map(_plain, wanted))
    if name == "holidays":
        document[name] = listed.multiline(len(wanted) > 6)
    else:
        # The file's section replaces the run's whole, so a new one must bring the run's along.
        document.setdefault("episodes", _plain(settings.episodes))[name] = listed if is_inline else listed.unwrap()
    return tomlkit.dumps(document)


def add_to_list(path: Path, pupil: str, settings: Settings) -> None:
    """To a list of consent, which is made if there is none."""
    with _EDITING:
        rows = _rows(path, settings) if path.exists() else [["person"]]
        if any(person_id(pupil) in line.ids for line in list_lines(rows, str(path))):
            return
        column = next(places[0] for row in rows if (places := id_places(row)))
        rows.append([pupil if at == column else "" for at in range(len(rows[0]))])
        added = [line for line in list_lines(rows, str(path)) if line.number == len(rows) and len(line.ids) == 1]
        if not added or added[0].mangled:
            raise HomeroomError("That is not one pupil's id. Give it as the files spell it.")
        _write_list(path, rows, settings)


def remove_from_list(path: Path, number: int, ids: str, settings: Settings) -> None:
    """The line of this `number`, if it still has these `ids`."""
    with _EDITING:
        rows = _rows(path, settings)
        if any((line.number, ", ".join(line.ids)) == (number, ids) for line in list_lines(rows, str(path))):
            _write_list(path, rows[: number - 1] + rows[number:], settings)


def _plain(section: Any) -> dict[str, Any]:
    return section.model_dump(mode="json", exclude_defaults=True)


def _rows(path: Path, settings: Settings) -> list[list[str]]:
    with reading(path):
        return [
            [cell or "" for cell in row] for row in read_grid(path, settings, UNDECLARED, headed=False).cells.rows()
        ]


def _write_list(path: Path, rows: list[list[str]], settings: Settings) -> None:
    csv.writer(text := io.StringIO()).writerows(rows)
    try:
        _replace(path, text.getvalue().encode(settings.encoding or "utf-8-sig"))
    except UnicodeError:
        raise HomeroomError(f"That id cannot be written in {settings.encoding}, the campus's encoding.") from None


def _replace(path: Path, content: bytes) -> None:
    with writing(path):
        mode = path.stat().st_mode if path.exists() else 0o600
        write_file(path.resolve(), content)
        path.chmod(mode)
