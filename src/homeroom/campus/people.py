"""Some people, and which rows of a sheet are theirs."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import polars as pl

from homeroom.campus.cells import person_id, translate
from homeroom.campus.files import SUFFIX
from homeroom.campus.long_table import pair
from homeroom.campus.names import key, named_for, usual_role
from homeroom.campus.settings import TaskSettings
from homeroom.campus.sheet import Sheet

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_MOST_WORDS = 6  # of an id that is found inside a longer text


def digest(person: str) -> str:
    """What stands for an id, in the form that tables hold it, where the id itself must not be kept."""
    return (
        person if DIGEST.fullmatch(person) else f"sha256:{hashlib.sha256(person.encode(errors='replace')).hexdigest()}"
    )


def is_distinctive(person: str) -> bool:
    """Whether an id can be told inside other text. Pupil 17 has nothing to do with `sensor-17`."""
    return sum(map(str.isdigit, person)) >= 5 or (len(person) > 1 and any(map(str.isalpha, person)))


@lru_cache(maxsize=8192)  # every file of a room names the same devices
def _spans(text: str) -> tuple[tuple[str, str], ...]:
    """Each run of whole words that could be an id, and its digest."""
    words = list(re.finditer(r"[^\W_]+", text))
    spans = (
        text[first.start() : last.end()] for at, first in enumerate(words) for last in words[at : at + _MOST_WORDS]
    )
    return tuple((span, digest(person)) for span in spans if is_distinctive(person := person_id(span) or ""))


@dataclass(frozen=True)
class People:
    digests: frozenset[str] = frozenset()

    @classmethod
    def of(cls, ids: Iterable[str]) -> "People":
        return cls(frozenset(digest(person) for person in map(person_id, ids) if person))

    def __bool__(self) -> bool:
        return bool(self.digests)

    def include(self, cell: str) -> bool:
        return (person := person_id(cell)) is not None and digest(person) in self.digests

    def mentions(self, text: str) -> Iterator[str]:
        """The runs of whole words in `text` that are one of these people's ids, as in `band-S017`."""
        return (span for span, person in _spans(text) if person in self.digests)

    def lend_name_to(self, text: str) -> bool:
        """A bare number may be a row's or a sensor's, whoever else has it."""
        return not text.strip().isdigit() and any(self.mentions(text))

    def rows(self, sheet: Sheet, declared: TaskSettings) -> pl.Series:
        """Where a row names one of these people or, if it names nobody, its device, file or folder is named so."""
        path = Path(sheet.source)
        named = any(map(self.lend_name_to, (SUFFIX.sub("", path.name), path.parent.name))) and path.is_file()
        theirs = pl.repeat(named, len(sheet), eager=True)
        for column in id_columns(sheet, declared):
            theirs |= translate(column, self.lend_name_to, pl.Boolean).fill_null(False)
        if (ids := person_column(sheet, declared)) is None:
            return theirs
        return translate(translate(ids, person_id), self.include, pl.Boolean).fill_null(theirs)


def declared_column(sheet: Sheet, declared: TaskSettings, name: str | None) -> pl.Series | None:
    """The column of this name, or of one of its aliases."""
    aliases = [alias for own, told in declared.columns.items() if key(own) == key(name or "") for alias in told.aliases]
    return next((column for spelt in (name, *aliases) if (column := sheet.get(spelt)) is not None), None)


def person_column(sheet: Sheet, declared: TaskSettings) -> pl.Series | None:
    column = declared_column(sheet, declared, declared.person)
    if column is not None:
        return column
    # A column with a declared type is a reading, whatever its name.
    typed = {key(name) for name, told in declared.columns.items() if told.declared_type}
    return sheet.get(next((name for name in named_for("person", sheet.names) if key(name) not in typed), None))


def id_columns(sheet: Sheet, declared: TaskSettings) -> list[pl.Series]:
    """The columns of text that name a device, a long table's quantity, or anything else."""
    usual = [column for column in sheet.columns.values() if usual_role(column.name)[0] not in (None, "time")]
    found = [*usual, *pair(sheet)[:1], declared_column(sheet, declared, declared.device)]
    return list({column.name: column for column in found if column is not None and column.dtype == pl.String}.values())
