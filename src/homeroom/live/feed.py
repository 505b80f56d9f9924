"""One task's readings as rows: each counted once, and each with a time of its own in its device's series."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from homeroom.api.marks import digest
from homeroom.campus.people import People
from homeroom.campus.settings import TopicSettings
from homeroom.live.broker import WINDOW, Message
from homeroom.live.columns import UNAVAILABLE, Columns
from homeroom.live.payloads import Malformed, moment, readings_in
from homeroom.live.recording import FIELD, RECEIPT, VALUE, Recording

MOST_DEVICES = 2_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Row = dict[str, str | None]


class Withheld(Exception):
    """A message about someone without consent."""


class Arrival(NamedTuple):
    receipt: str
    time: int | None  # the device's own, in microseconds
    device: str | None
    person: str | None
    cells: dict[str, str]
    on_change: bool  # a bare value, which holds until the next
    message: Message

    @property
    def series(self) -> str:
        return self.device or self.person or ""


@dataclass(frozen=True)
class Batch:
    """Cells as text, exactly as they are recorded."""

    wide: pl.DataFrame  # a row for each reading
    changes: pl.DataFrame  # a long table of bare values
    held: pl.DataFrame  # the bare values that stood before these, all earlier than any of `changes`

    def __len__(self) -> int:
        return len(self.wide) + len(self.changes)


class Feed:
    def __init__(self, columns: Columns, recording: Recording, zone: ZoneInfo, without_consent: People) -> None:
        self.columns, self.recording, self._zone, self.without_consent = columns, recording, zone, without_consent
        self._is_withheld = lru_cache(maxsize=16_384)(self._lacks_consent)
        self.heard: dict[str, float] = {}  # by series: when its last reading was taken, in seconds
        self.is_personal = columns.has_person  # whether pupils carry these devices
        self._last: dict[str, int] = {}  # by series: the time of its latest row
        self._clock = 0  # the last time of arrival that was given out
        self._held: dict[tuple[str | None, ...], Row] = {}
        roles = columns.declared.model_copy(update={"person": columns.person, "device": columns.device})
        for path in recording.recent():
            self._recall(recording.read(path, without_consent, roles))

    def _recall(self, rows: pl.DataFrame) -> None:
        ids = [name for name in (self.columns.device, self.columns.person) if name in rows.columns]
        if self.columns.time not in rows.columns or rows.is_empty():
            return
        self.is_personal |= self.columns.person in ids
        time = pl.col(self.columns.time).str.to_datetime("%+", time_unit="us", strict=False).dt.epoch("us")
        is_long = FIELD in rows.columns and VALUE in rows.columns
        alive = pl.col(VALUE) != UNAVAILABLE if is_long else time.is_not_null()
        ends = rows.group_by(series=pl.coalesce(*ids, pl.repeat("", pl.len()))).agg(
            last=time.max(), heard=time.filter(alive).max()
        )
        for series, last, heard in ends.iter_rows():
            self._last[series] = max(self._last.get(series, 0), last or 0)
            if heard:
                self.heard[series] = max(self.heard.get(series, 0), heard / 1e6)
        if is_long:
            self._clock = max([self._clock, *ends["last"].drop_nulls()])
            for row in rows.unique({*ids, FIELD}, keep="last").iter_rows(named=True):
                self._hold(row)

    def arrivals(self, route: TopicSettings, message: Message, now: float) -> list[Arrival]:
        """The readings in a message that have a column of this task."""
        found = []
        for place, reading in enumerate(readings_in(message.payload)):
            device, person = self.columns.ids(route, reading)
            if self.without_consent and self._is_withheld(device, person, message.topic):
                raise Withheld
            cells, time = self.columns.cells(route, reading), moment(reading.stamp, self._zone, now)
            on_change = "" in reading.fields and self.columns.declared.pivot and VALUE not in self.columns.features
            if not on_change:
                cells = {column: cell for column, cell in cells.items() if cell != UNAVAILABLE}
            if not cells or (self.columns.features and self.columns.features.isdisjoint(cells)):
                continue
            # A reading without a time may rightly come twice, so only the packet's number tells a redelivery.
            which = (message.number, place, message.topic, reading.stamp) if time is None else reading.stamp
            receipt = digest(repr((which, device, person, sorted(cells.items()))))
            found.append(Arrival(receipt, time, device, person, cells, on_change, message))
        if any(one.series not in self._last for one in found) and len(self._last) >= MOST_DEVICES:
            raise Malformed
        return found

    def admit(self, arrivals: list[Arrival], now: float, counts: Counter[str]) -> Batch:
        """The rows of those arrivals that are not on disk yet. `counts` gains what became of each."""
        seen, wide, changes = self._recorded(arrivals), list[Row](), list[Row]()
        for one in arrivals:
            series = one.series
            if one.time is None and one.message.retained:
                # Nothing says how old it is. The device exists, though, so its silence counts from here.
                if len(self.heard) < MOST_DEVICES:
                    self.heard.setdefault(series, now)
                counts["replayed"] += 1
                continue
            if one.time is None:
                is_replay = one.message.again and one.receipt in seen
            else:
                is_replay = one.receipt in seen
                seen.add(one.receipt)
            if is_replay:
                counts["replayed"] += 1
                continue
            last = self._last.get(series, 0)
            time = one.time
            if time is None:
                time = self._clock = max(round(now * 1e6), self._clock + 1, last + 1)
            elif 0 <= last - time < 1000:  # rows at one moment would have no order, and so no one score
                time = last + 1
            self._last[series] = max(last, time)
            row: Row = {self.columns.time: self._spell(time), RECEIPT: one.receipt}
            if one.device:
                row[self.columns.device] = one.device
            if one.person:
                row[self.columns.person], self.is_personal = one.person, True
            if one.on_change:
                changes += [row | {FIELD: column, VALUE: cell} for column, cell in one.cells.items()]
            else:
                wide.append(row | one.cells)
            if not one.on_change or UNAVAILABLE not in one.cells.values():
                self.heard[series] = max(self.heard.get(series, 0), time / 1e6)
            counts["recorded"] += 1
        held = list(self._held.values()) if changes else []
        for row in changes:
            self._hold(row)
        return Batch(_frame(wide), _frame(changes), _frame(held))

    def record(self, batch: Batch) -> None:
        for rows in (batch.wide, batch.changes):
            if len(rows):
                self.recording.add(rows, self.columns.time)

    def _recorded(self, arrivals: list[Arrival]) -> set[str]:
        """The receipts that are on disk. Files are searched only for a reading that is old, retained or sent again."""
        untimed, by_day = set(), defaultdict(set)
        for one in arrivals:
            if one.time is None:
                if one.message.again:
                    untimed.add(one.receipt)
            elif one.message.again or one.message.retained or one.time <= self._last.get(one.series, one.time):
                by_day[self._spell(one.time)[:10]].add(one.receipt)
        recording = self.recording
        found = recording.receipts(untimed, recording.files()[:-5:-1], last=2 * WINDOW) if untimed else set()
        for day, receipts in by_day.items():
            found |= recording.receipts(receipts, recording.files(day, "live")[::-1])
        return found

    def _lacks_consent(self, device: str | None, person: str | None, topic: str) -> bool:
        """As for a row of a file: by its pupil or, if it names none, by what its device or topic is named after."""
        people = self.without_consent
        return people.include(person) if person else people.lend_name_to(device or "") or people.lend_name_to(topic)

    def _hold(self, row: Row) -> None:
        self._held[row.get(self.columns.device), row.get(self.columns.person), row[FIELD]] = row

    def _spell(self, time: int) -> str:
        return (_EPOCH + timedelta(microseconds=time)).astimezone(self._zone).isoformat(timespec="microseconds")


def _frame(rows: list[Row]) -> pl.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([pl.Series(name, [row.get(name) for row in rows], pl.String) for name in names])
