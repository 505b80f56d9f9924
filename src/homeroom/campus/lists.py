"""Lists of pupils as people type them: with names beside the ids, and perhaps several to a line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from homeroom.campus.cells import DATE, clean, person_id
from homeroom.campus.delimited import read_grid
from homeroom.campus.files import reading
from homeroom.campus.names import IMPERSONAL, NAMED, is_thing, usual_role
from homeroom.campus.people import DIGEST, is_distinctive, is_mangled
from homeroom.campus.settings import UNDECLARED, Settings
from homeroom.errors import HomeroomError

_BETWEEN = re.compile(r"[,;|/、\t\n&+]| (?:and|und|et|和) ")
_PIECE = re.compile(r"[^\s()\[\]<>:\u3400-\u9fff]+")
_PLACE = re.compile(r"(?i)\b(year|yr|class|form|grade|room|age|klasse) ?\d+\w?\b|\d+ ?(班|年级)|" + DATE.pattern)
_ANSWERS = {
    "yes",
    "no",
    "true",
    "false",
    "是",
    "否",
    "withdrawn",
    "refused",
    "declined",
    "revoked",
    "pending",
    "ja",
    "nein",
}


@dataclass(frozen=True)
class Line:
    number: int  # in the file
    ids: list[str]  # one for each person on it, as tables hold them
    others: list[str]  # further ways in which the files may know them: a name, or the cell as a whole
    sure: list[str]  # those of both kinds that can be nobody else's
    mangled: str | None
    answers: bool  # whether it says yes or no beside the id


def read_list(path: Path, settings: Settings) -> list[Line]:
    with reading(path):
        return list_lines(read_grid(path, settings, UNDECLARED, headed=False).cells.rows(), str(path))


def list_lines(rows: Iterable[Iterable[str | None]], source: str) -> list[Line]:
    """The lines below the header, which is the first to name a column of ids."""
    lines, columns, header = list[Line](), list[int](), list[str]()
    for number, row in enumerate(rows, 1):
        cells = [cell or "" for cell in row]
        if columns:
            lines += _line(number, cells, columns, header)
            continue
        columns, header = id_places(cells), cells
    if not columns:
        raise HomeroomError(f"{source} needs a column of ids. Start it with the line: person")
    return lines


def id_places(header: Iterable[str | None]) -> list[int]:
    """The columns of ids that a row names, the surest first."""
    roles = {i: usual_role(cell) for i, cell in enumerate(header) if cell and not re.search(r"\d", cell)}
    ids = [i for i, role in roles.items() if role[0] not in (None, "time") and role != ("id", IMPERSONAL)]
    return sorted(ids, key=lambda i: (roles[i] == ("id", NAMED), roles[i][0] != "person", roles[i][1]))


def _line(number: int, cells: list[str], columns: list[int], header: list[str]) -> list[Line]:
    width = max(i + 1 for i, name in enumerate(header) if name.strip())
    main, *beside = (clean(cells[i]) for i in columns)
    texts = [text for text in (main, *map(clean, cells[width:])) if text] or [text for text in beside if text][:1]
    mangled = next((word for text in texts for word in _PIECE.findall(text) if is_mangled(word)), None)
    codes, names, strays = list[str](), list[str](), list[str]()
    for text in texts:
        # A number with its thousands apart is one id, but `101 102` is two.
        whole = DIGEST.fullmatch(text) or ((person_id(text) or "").isdigit() and not re.match(r"\d{3}[ ,]", text))
        for part in [text] if whole else _BETWEEN.split(_PLACE.sub("", text)):
            found = [part] if whole else [piece for piece in _PIECE.findall(part) if re.search(r"[\d@]", piece)]
            names.append(name := " ".join(re.sub(r"[()\[\]<>:]", " ", _without(part, found)).split()).strip(" -"))
            # Beside a name, a second short number may be anything.
            stray = [piece for piece in found[1:] if name and not is_distinctive(piece)]
            codes, strays = codes + [piece for piece in found if piece not in stray], strays + stray
    surnamed = len(names) == 2 and not any(" " in name for name in names) and "," in texts[0]  # Wong, Al
    ids = _ids(codes) or _ids(texts if surnamed else names)
    if not codes:  # the ids may stand in a column of a name that is not known
        rest = (
            i for i in range(width) if i not in columns and not (is_thing(header[i]) or _PLACE.search(f"{header[i]} 1"))
        )
        beside += [cells[i] for i in rest if re.fullmatch(r"\S*\d\S*", cells[i].strip()) and not DATE.match(cells[i])]
    others = [other for other in _ids([*texts, *names, *strays, *beside]) if other not in ids]
    # An id such as `S 17` is the whole of its cell, and its number by itself would be someone else's.
    spaced = [text for text in _ids(texts) if re.fullmatch(r"\w{1,3} \d+", text) and not text[0].isdigit()]
    sure = spaced or [
        *ids,
        *(other for other in _ids(beside) if any(map(str.isdigit, other)) and is_distinctive(other)),
    ]
    answers = any(clean(cell).lower() in _ANSWERS for cell in cells)
    return [Line(number, ids, others, sure, mangled, answers)] if ids else []


def _without(text: str, pieces: list[str]) -> str:
    return re.sub("|".join(map(re.escape, sorted(pieces, key=len, reverse=True))), " ", text) if pieces else text


def _ids(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(person_id, texts))))
