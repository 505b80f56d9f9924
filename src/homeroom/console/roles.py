"""What each role may see and do."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from homeroom.episodes.areas import Area

Right = Literal[
    "overview",  # the first page, rooms and episodes, within the role's areas
    "mark",  # acknowledge, confirm, dismiss and add notes
    "names",  # of pupils, with their own readings
    "devices",  # the ids of what pupils carry, with each one's own readings
    "levels",  # within the role's areas
    "routes",
    "holidays",
    "privacy",
    "accounts",
    "district",  # its servers, and its rooms by air and sensors
]


class Role(NamedTuple):
    areas: tuple[Area, ...]
    rights: tuple[Right, ...]


ROLES = {
    "caretaker": Role(("rooms",), ("overview", "mark", "levels", "holidays")),
    "nurse": Role(("health",), ("overview", "mark", "levels", "names", "devices")),
    "it": Role(("devices",), ("overview", "mark", "levels", "devices", "district")),
    "teacher": Role(("rooms", "devices"), ("overview", "mark")),  # in their own rooms
    "head": Role(("rooms", "devices"), ("overview", "routes", "holidays", "district")),
    "privacy": Role((), ("privacy",)),
    "admin": Role((), ("accounts", "routes", "holidays", "district")),
}


@dataclass(frozen=True)
class Viewer:
    name: str = ""
    roles: tuple[str, ...] = ()
    rooms: tuple[str, ...] = ()  # a teacher's

    @cached_property
    def rights(self) -> frozenset[Right]:
        return frozenset(right for role in self.roles for right in ROLES[role].rights)

    def areas(self, room: str | None = None, right: Right = "overview") -> frozenset[Area]:
        """Those in which a right holds. Each role's rights stay within its own areas and rooms."""
        held = (ROLES[role] for role in self.roles if role != "teacher" or room in self.rooms)
        return frozenset(area for role in held if right in role.rights for area in role.areas)
