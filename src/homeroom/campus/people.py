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
# Words that stand beside a pupil's name in the name of a device or a file.
READINGS = (
    "heart|rate|heartrate|hr|pulse|bpm|steps|sleep|rest|resting|run|running|walk|walking|workout|session|activity"
)
FILLER = re.compile(
    rf"{READINGS}|sensor|band|strap|watch|phone|tablet|desk|of|s|export|data|day|part|csv", re.IGNORECASE
)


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
def _spans(text: str) -> tuple[tuple[str, str, bool], ...]:
    """Each run of whole words that could be an id, its digest, and whether it is surely the whole id.

    `alice_wong` also spells the id `Alice Wong`. A name beside another unknown word may be a part of a longer one.
    """
    words, found = list(re.finditer(r"[^\W_]+", text)), []
    known = [True, *(bool(FILLER.fullmatch(word[0])) or any(map(str.isdigit, word[0])) for word in words), True]
    for at, first in enumerate(words):
        for to, last in enumerate(words[at : at + _MOST_WORDS], at):
            span = text[first.start() : last.end()]
            sure = any(map(str.isdigit, span)) or (known[at] and known[to + 2])
            forms = dict.fromkeys((span, re.sub(r"[\W_]+", " ", span)))
            found += [(span, digest(one), sure) for form in forms if is_distinctive(one := person_id(form) or "")]
    return tuple(found)


@dataclass(frozen=True)
class People:
    """To leave a pupil out, a doubtful match is enough. To let one in or to erase rows, it must be `strict`."""

    digests: frozenset[str] = frozenset()
    strict: bool = False

    @classmethod
    def of(cls, ids: Iterable[str], *, strict: bool = False) -> People:
        return cls(frozenset(digest(person) for person in map(person_id, ids) if person), strict)

    def __bool__(self) -> bool:
        return bool(self.digests)

    def __or__(self, others: People) -> People:
        return People(self.digests | others.digests, self.strict)

    def named(self, cell: str) -> frozenset[str]:
        """The digests of those whose id is the whole of this cell."""
        return self.digests.intersection(_spellings(cell))

    def mentioned(self, text: str) -> frozenset[str]:
        """The digests of those whose id is a run of whole words in `text`, as in `band-S017`."""
        return self.digests.intersection(person for _, person, sure in _spans(text) if sure or not self.strict)

    def mentions(self, text: str) -> Iterator[str]:
        """Those runs of words."""
        return (span for span, person, sure in _spans(text) if person in self.digests and (sure or not self.strict))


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
        return not self.forms or bool(self.forms.mentioned(form_of(text)) or self.forms.named(form_of(text)))


def form_of(person: str) -> str:
    return re.sub(r"\d", "9", person)
