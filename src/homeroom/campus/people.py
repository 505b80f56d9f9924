"""Some people, known by digests of their ids, and whose rows may be used."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from homeroom.campus.cells import person_id

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_MOST_WORDS = 6  # of an id that is found inside a longer text
_EXCEL_DIGITS = 15


def digest(person: str) -> str:
    """What stands for an id, in the form that tables hold it, where the id itself must not be kept."""
    return (
        person if DIGEST.fullmatch(person) else f"sha256:{hashlib.sha256(person.encode(errors='replace')).hexdigest()}"
    )


def is_distinctive(person: str) -> bool:
    """Whether an id can be told inside other text. Pupil 17 has nothing to do with `sensor-17`."""
    return sum(map(str.isdigit, person)) >= 5 or (len(person) > 1 and any(map(str.isalpha, person)))


def is_mangled(cell: str) -> bool:
    """Whether a spreadsheet has rounded a long id, as to 1.10101E+17."""
    found = re.fullmatch(r"\d[.,]?(\d*)e\+(\d\d?)", cell.strip().lower())
    return found is not None and len(found[1]) < min(int(found[2]), _EXCEL_DIGITS - 1)


@lru_cache(maxsize=65_536)  # every file of a room names the same people
def _spellings(cell: str) -> tuple[str, ...]:
    """The digests of the id in a cell: as it is, and with the digits that a spreadsheet would keep of it."""
    if (person := person_id(cell)) is None:
        return ()
    if person.isdigit() and len(person) > _EXCEL_DIGITS:
        return digest(person), digest(person[:_EXCEL_DIGITS].ljust(len(person), "0"))
    return (digest(person),)


@lru_cache(maxsize=8192)
def _spans(text: str) -> tuple[tuple[str, str], ...]:
    """Each run of whole words that could be an id, and its digest. `alice_wong` also spells the id `Alice Wong`."""
    words = list(re.finditer(r"[^\W_]+", text))
    spans = (
        text[first.start() : last.end()] for at, first in enumerate(words) for last in words[at : at + _MOST_WORDS]
    )
    spelt = ((span, form) for span in spans for form in dict.fromkeys((span, re.sub(r"[\W_]+", " ", span))))
    return tuple((span, digest(person)) for span, form in spelt if is_distinctive(person := person_id(form) or ""))


@dataclass(frozen=True)
class People:
    digests: frozenset[str] = frozenset()

    @classmethod
    def of(cls, ids: Iterable[str]) -> "People":
        return cls(frozenset(digest(person) for person in map(person_id, ids) if person))

    def __bool__(self) -> bool:
        return bool(self.digests)

    def __or__(self, others: "People") -> "People":
        return People(self.digests | others.digests)

    def named(self, cell: str) -> frozenset[str]:
        """The digests of those whose id is the whole of this cell."""
        return self.digests.intersection(_spellings(cell))

    def mentioned(self, text: str) -> frozenset[str]:
        """The digests of those whose id is a run of whole words in `text`, as in `band-S017`."""
        return self.digests.intersection(person for _, person in _spans(text))

    def mentions(self, text: str) -> Iterator[str]:
        """Those runs of words."""
        return (span for span, person in _spans(text) if person in self.digests)


@dataclass(frozen=True)
class Consent:
    refused: People = People()
    agreed: People | None = None  # if there is a list of those who agreed, nobody else's rows are used
    doubt: str | None = None  # why a list cannot be applied to any task, such as an id that has been rounded
    forms: People = People()  # the listed ids with every digit a 9; none where the lists are only remembered

    def __bool__(self) -> bool:
        return bool(self.refused or self.doubt) or self.agreed is not None

    def could_name(self, text: str) -> bool:
        """Whether a device's or a file's name holds an id of the kind that the lists have, as `band-S016` does."""
        return not self.forms or bool(self.forms.mentioned(form_of(text)))


def form_of(person: str) -> str:
    return re.sub(r"\d", "9", person)
