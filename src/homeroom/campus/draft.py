"""Settings drafted from a campus's files."""

from dataclasses import dataclass
from pathlib import Path

from homeroom.campus.table import Note


@dataclass(frozen=True)
class Draft:
    text: str
    notes: list[Note]


def draft_settings(folder: Path) -> Draft:
    return Draft("", [])
