"""Lists of pupils as people type them: with names beside the ids, and perhaps several to a line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from homeroom.campus.cells import clean, person_id
from homeroom.campus.delimited import read_grid
from homeroom.campus.files import reading
from homeroom.campus.names import IMPERSONAL, NAMED, usual_role
from homeroom.campus.people import DIGEST, is_mangled
from homeroom.campus.settings import UNDECLARED, Settings
from homeroom.errors import HomeroomError

_BETWEEN = re.compile(r"[,;|/、\t\n&+]| (?:and|und|et|和) ")
_PIECE = re.compile(r"[^\s()\[\]<>:\u3400-\u9fff]+")


@dataclass(frozen=True)
class Line:
    number: int  # in the file
    ids: list[str]  # one for each person on it, as tables hold them
    others: list[str]  # further ways in which the files may know them: a name, or the cell as a whole
    mangled: str | None


def read_list(path: Path, settings: Settings) -> list[Line]:
    with reading(path):
        return list_lines(read_grid(path, settings, UNDECLARED, headed=False).cells.rows(), str(path))


def list_lines(rows: Iterable[Iterable[str | None]], source: str) -> list[Line]:
    """The lines below the header, which is the first to name a column of ids."""
    lines, columns, width = list[Line](), list[int](), 0
    for number, row in enumerate(rows, 1):
        cells = [cell or "" for cell in row]
        if columns:
            lines += _line(number, cells, columns, width)
            continue
        columns = id_places(cells)
        width = max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)
    if not columns:
        raise HomeroomError(f"{source} needs a column of ids. Start it with the line: person")
    return lines


def id_places(header: Iterable[str | None]) -> list[int]:
    """The columns of ids that a row names, the surest first."""
    roles = {i: usual_role(cell) for i, cell in enumerate(header) if cell and not re.search(r"\d", cell)}
    ids = [i for i, role in roles.items() if role[0] not in (None, "time") and role != ("id", IMPERSONAL)]
    return sorted(ids, key=lambda i: (roles[i] == ("id", NAMED), roles[i][0] != "person", roles[i][1]))


def _line(number: int, cells: list[str], columns: list[int], width: int) -> list[Line]:
    main, *beside = (clean(cells[i]) for i in columns)
    texts = [text for text in (main, *map(clean, cells[width:])) if text] or [text for text in beside if text][:1]
    mangled = next((word for text in texts for word in _PIECE.findall(text) if is_mangled(word)), None)
    codes, names = list[str](), list[str]()
    for text in texts:
        # A number with its thousands apart is one id.
        whole = DIGEST.fullmatch(text) or (person_id(text) or "").isdigit()
        for part in [text] if whole else _BETWEEN.split(text):
            found = [part] if whole else [piece for piece in _PIECE.findall(part) if re.search(r"[\d@]", piece)]
            codes += found
            names.append(" ".join(re.sub(r"[()\[\]<>:]", " ", _without(part, found)).split()).strip(" -"))
    ids = _ids(codes) or _ids(names)
    others = [other for other in _ids([*texts, *names, *beside]) if other not in ids]
    return [Line(number, ids, others, mangled)] if ids else []


def _without(text: str, pieces: list[str]) -> str:
    return re.sub("|".join(map(re.escape, sorted(pieces, key=len, reverse=True))), " ", text) if pieces else text


def _ids(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(person_id, texts))))
