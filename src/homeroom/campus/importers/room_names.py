"""Telling the room from the reading in the names of a building system's points, such as `RM101 ZN02 CO2`."""

import re

from homeroom.campus.names import key
from homeroom.campus.quantities import looks_like, without_serials

_TOKEN = re.compile(r"\([^)]*\)|\[[^\]]*\]|(?i:pm ?\d+(?:[._]\d)?|zn-t\b|carbon.dioxide)|[^\s_/:.,|\\()\[\]-]+|-")
_ROOM = re.compile(
    r"(?i)(?<![^\W_])(?:(?:class)?room|rm|raum|salle|aula|lab)[ _.#-]*[a-z]?[ -]?\d+(?:\.\d+)?[a-z]?(?![^\W_])"
)
_CHINESE = re.compile(r"(.*(?:教室|室(?![温内外])|班|\d))[ _-]*([\u3400-\u9fff]\D*|CO2.*)")
_READING = re.compile(
    r"(?i)pm ?[\d._]+|t?voc|noise|sound|light|lux|illuminance|occupancy|occupied|pressure|relative|air"
)
_OUTSIDE = re.compile(r"(?i)(outdoors?|outside|oa|weather|室外)(?![a-z])")
_EDGES = " _-./:,|\\"


def split_names(names: list[str], reading: str) -> dict[str, tuple[str, str]]:
    """The room and the reading of each name that has a room. A name that is only a room holds the `reading`."""
    found = {name: parts for name in names if not _OUTSIDE.match(name) and (parts := _split(without_serials(name)))}
    # `Library Supply Temp` and `Library Damper` are the Library's too.
    rooms = sorted({room for room, _ in found.values()}, key=len)
    for name in (name for name in names if not _ROOM.search(name)):
        starts = (room for room in rooms if re.match(rf"(?i){re.escape(room)}[\W_]", name))
        if room := next(starts, None):
            found[name] = room, without_serials(name)[len(room) :].strip(_EDGES)
    if not found:
        return {name: (name, reading) for name in names if not (looks_like(name) or _OUTSIDE.match(name))}
    split = {name: (room, own or reading) for name, (room, own) in found.items()}
    # A zone's or a box's number differs from room to room, and would keep one reading from being one column.
    plain = {name: (room, _without_codes(own)) for name, (room, own) in split.items()}
    pairs = [(key(room), key(own)) for room, own in plain.values()]
    return {
        name: plain[name] if pairs.count(pair) == 1 else split[name] for name, pair in zip(plain, pairs, strict=True)
    }


def _split(name: str) -> tuple[str, str] | None:
    if room := _ROOM.search(name):
        return room[0], f"{name[: room.start()].strip(_EDGES)} {name[room.end() :].strip(_EDGES)}".strip()
    if re.search(r"[\u3400-\u9fff]", name) and (parts := _CHINESE.fullmatch(name)) and parts[1].upper() != "CO2":
        return parts[1], parts[2]
    name = re.sub(r"^(binary_)?sensor\.", "", name)  # Home Assistant's
    tokens = list(_TOKEN.finditer(name))
    measures = [token for token in tokens if looks_like(token[0]) or _READING.fullmatch(token[0])]
    if not measures:
        return None
    if before := name[: measures[0].start()].strip(_EDGES):
        return before, name[measures[0].start() :]
    rest = [token for token in tokens if token.start() >= measures[-1].end() and token[0][0] not in "([-"]
    if not rest:
        return None
    after = name[rest[0].start() : rest[-1].end()]
    return after, " ".join(name.replace(after, "").strip(_EDGES).split())


def _without_codes(reading: str) -> str:
    codes = r"(?i)(?<![^\W_])(?!e?co2|pm ?\d|no2|so2|o3)[a-z]+-?\d+(?![^\W_])"
    return re.sub(codes, "", reading).strip(_EDGES) or reading
