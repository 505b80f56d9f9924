"""The nightly work: retention, then `refresh`. Its record says when each last worked."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, BaseModel

from homeroom.api.options import settings_for
from homeroom.api.rooms import refresh
from homeroom.api.stages import Observer, unobserved
from homeroom.campus.layout import NoRooms, find_files
from homeroom.campus.loading import find_settings
from homeroom.campus.settings import Settings
from homeroom.episodes.store import Store
from homeroom.errors import HomeroomError
from homeroom.rights.erasure import plan_for
from homeroom.rights.survey import Request
from homeroom.runs.manifest import read_manifest
from homeroom.storage import changing, write_file

FILE_NAME = ".upkeep.json"
_GRACE = timedelta(hours=3)  # after its hour, in which the work may still be under way
_LONGEST_PAUSE = timedelta(days=90)
_PATIENCE = 3600.0  # seconds

Step = Literal["retention", "refresh"]


class Record(BaseModel):
    """It holds no error's text, which could quote a row."""

    format: Literal[1] = 1
    began: AwareDatetime  # when the work was first scheduled here
    tried: AwareDatetime | None = None
    worked: dict[Step, AwareDatetime] = {}  # last
    failed: list[Step] = []  # at the last try


@dataclass(frozen=True)
class Standing:
    record: Record | None  # None where the work has never been scheduled
    retention_days: int | None
    next: datetime
    is_due: bool
    is_overdue: bool

    @property
    def is_well(self) -> bool:
        return not (self.is_overdue or (self.record and self.record.failed))

    def worked(self, step: Step) -> datetime | None:
        return self.record.worked.get(step) if self.record else None


def read_record(campus: Path) -> Record | None:
    with suppress(OSError, ValueError):
        return Record.model_validate_json((campus / FILE_NAME).read_bytes())
    return None


def schedule(campus: Path, now: datetime) -> None:
    """From now on, a night without the work counts as missed."""
    if read_record(campus) is None:
        write_file(campus / FILE_NAME, Record(began=now).model_dump_json().encode())


def standing(campus: Path, now: datetime, run: Path) -> Standing:
    """Broken settings count as the defaults here, since the work itself then fails."""
    settings = Settings()
    with suppress(HomeroomError):
        settings = find_settings(campus)
        settings = settings_for(read_manifest(run).settings, campus, settings)  # its zone may be the run's alone
    record, (last, following) = read_record(campus), _nights(settings, now)
    since = (record.tried or record.began) if record else now
    # A time far ahead was written under a wrong clock, and must not put the work off until then.
    is_missed, is_ahead = since < last, since > following
    # A clock that has leapt ahead would make every reading old, so after so long a pause someone must start it.
    is_due = (is_missed or is_ahead or bool(record and record.failed)) and now - since < _LONGEST_PAUSE
    is_overdue = since < _nights(settings, now - _GRACE)[0] or is_ahead
    return Standing(record, settings.upkeep.retention_days, following, is_due, is_overdue)


def _nights(settings: Settings, now: datetime) -> tuple[datetime, datetime]:
    """The last hour of the work, and the next. There is one for each date, also when the clocks change."""
    zone = ZoneInfo(settings.timezone)
    days = (now.astimezone(zone).date() + timedelta(days=step) for step in (-1, 0, 1))
    moments = [datetime.combine(day, time(settings.upkeep.hour), zone).astimezone(UTC) for day in days]
    return max(one for one in moments if one <= now), min(one for one in moments if one > now)


def work(run: Path, campus: Path, now: datetime | None = None, observe: Observer = unobserved) -> Record:
    """Each step is tried even if the other fails, and then the first error is raised. `run` need not exist yet."""
    if not campus.is_dir():
        raise HomeroomError(f"{campus} is not a folder. Name the campus with --campus.")
    with changing(run=run, campus=campus, patience=_PATIENCE):
        pass  # a backup, or an edge that is fitting its new model, goes first
    now, errors = now or datetime.now(UTC), list[Exception]()
    record = (read_record(campus) or Record(began=now)).model_copy(update={"tried": now, "failed": []})

    @contextmanager
    def step(name: Step) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            errors.append(error)
            record.failed.append(name)

    has_model, is_refitted = run.exists(), False
    with step("retention"):
        if days := find_settings(campus).upkeep.retention_days:
            erasure = plan_for(run, campus, Request((), before := now - timedelta(days=days)), untrained=True)
            erasure.carry_out(observe)
            for room in erasure.watched:
                Store(room).drop_before(before.timestamp())
            record.worked["retention"], is_refitted = now, True
    with step("refresh"):
        if has_model and _has_rooms(campus):
            if not is_refitted:
                refresh(run, campus, observe=observe)
            record.worked["refresh"] = now
    write_file(campus / FILE_NAME, record.model_dump_json().encode())
    if errors:
        raise errors[0]
    return record


def _has_rooms(campus: Path) -> bool:
    """The coordinator's has none."""
    try:
        return bool(find_files(campus)[0])
    except NoRooms:
        return False
