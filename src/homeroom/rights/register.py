"""The record of erasures, by which a restore repeats those that came after its backup. It spells no id."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from homeroom.campus.people import DIGEST
from homeroom.errors import HomeroomError
from homeroom.rights.survey import Request
from homeroom.storage import write_file

FILE_NAME = "homeroom-erasures.jsonl"


class Erased(BaseModel, frozen=True):
    format: Literal[1] = 1
    time: AwareDatetime
    people: tuple[Annotated[str, Field(pattern=f"^{DIGEST.pattern}$")], ...] = ()
    before: AwareDatetime | None = None
    room: str | None = None
    column: str | None = None

    @classmethod
    def of(cls, request: Request) -> Erased:
        people = tuple(sorted(request.people.digests))
        return cls(
            time=datetime.now(UTC), people=people, before=request.before, room=request.room, column=request.column
        )

    @property
    def request(self) -> Request:
        return Request(self.people, self.before, self.room, self.column)


def parse_register(content: bytes, source: object) -> list[Erased]:
    try:
        return [Erased.model_validate_json(line) for line in content.splitlines() if line.strip()]
    except ValidationError:
        raise HomeroomError(
            f"{source} is damaged, so who has been erased is unknown. Copy it from a backup, or remove the bad line."
        ) from None


def read_register(campus: Path) -> list[Erased]:
    path = campus / FILE_NAME
    return parse_register(path.read_bytes(), path) if path.exists() else []


def register(campus: Path, erasures: Iterable[Erased]) -> None:
    """Add these. Of the nightly erasures by age, only the one that reaches furthest is kept."""
    known = sorted({*read_register(campus), *erasures}, key=lambda one: one.time)
    furthest = {one.room: one for one in sorted((one for one in known if one.before), key=lambda one: one.before or 0)}
    kept = (one for one in known if not one.before or one is furthest[one.room])
    write_file(campus / FILE_NAME, "".join(f"{one.model_dump_json(exclude_none=True)}\n" for one in kept).encode())
