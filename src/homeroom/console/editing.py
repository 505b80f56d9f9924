"""Changes to the files that staff own. Each is checked before it is written, and the rest of the file stays."""

import csv
import io
import threading
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomlkit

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
        document = tomlkit.parse(read_text(path)[0].decode() if path.exists() else "")
        if name == "holidays":
            document[name] = tomlkit.item(change(settings.holidays))
            document[name].multiline(len(document[name]) > 6)
        else:
            # The file's section replaces the run's whole, so a new one must bring the run's along.
            section = document.setdefault("episodes", _plain(settings.episodes))
            listed = tomlkit.array() if isinstance(section, tomlkit.items.InlineTable) else []
            listed.extend(_plain(one) for one in change(getattr(settings.episodes, name)))
            section[name] = listed
        text = tomlkit.dumps(document)
        try:
            parse_settings(tomllib.loads(text), FILE_NAME)
        except tomllib.TOMLDecodeError:
            raise HomeroomError(f"{FILE_NAME} is laid out in a way that cannot be changed here. Edit it.") from None
        _replace(path, text.encode())


def add_to_list(path: Path, pupil: str, settings: Settings) -> None:
    """To a list of consent, which is made if there is none."""
    with _EDITING:
        rows = _rows(path, settings) if path.exists() else [["person"]]
        if any(person_id(pupil) in line.ids for line in list_lines(rows, str(path))):
            return
        column = next(places[0] for row in rows if (places := id_places(row)))
        rows.append([pupil if at == column else "" for at in range(len(rows[0]))])
        added = [line for line in list_lines(rows, str(path)) if line.number == len(rows)]
        if len(added) != 1 or added[0].mangled or person_id(pupil) not in (*added[0].ids, *added[0].others):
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
