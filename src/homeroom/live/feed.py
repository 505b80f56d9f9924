"""One task's readings as rows: each counted once, and each with a time of its own in its device's series."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from homeroom.campus.people import Consent, People
from homeroom.campus.quantities import is_of_a_body
from homeroom.campus.settings import TopicSettings
from homeroom.episodes.episode import digest
from homeroom.live.broker import WINDOW, Message
from homeroom.live.clocks import Clocks, Stamp, read_stamp
from homeroom.live.columns import UNAVAILABLE, Columns
from homeroom.live.gaps import REMEMBERED, Gaps
from homeroom.live.payloads import Malformed, readings_in
from homeroom.live.recording import FIELD, RECEIPT, VALUE, Recording

MOST_DEVICES = 2_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FOREIGN = "a message is not recorded, since it has none of the run's columns. Give its fields aliases."
_CROWDED = f"a device is not recorded, since the task has {MOST_DEVICES:,} already."
_UNDATED = "readings without a time of their own waited in the broker's queue, and take their time of arrival."
_UNMATCHED = (
    "readings of people are NOT RECORDED, since they have no id that the list of consent could name. Give their topic "
    'a {person}, or the task unit = "row" if it is not about people.'
)

Row = dict[str, str | None]


class Withheld(Exception):
    """A message about someone without consent."""


class Arrival(NamedTuple):
    receipt: str
    stamp: Stamp | None  # by the device's own clock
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
    def __init__(
        self,
        columns: Columns,
        recording: Recording,
        zone: ZoneInfo,
        consent: Consent,
        clocks: Clocks,
        gaps: Gaps,
    ) -> None:
        self.columns, self.recording, self._zone, self.consent = columns, recording, zone, consent
        self.clocks, self.gaps = clocks, gaps
        self._is_withheld = lru_cache(maxsize=16_384)(self._lacks_consent)
        self.heard: dict[str, float] = {}  # by series: when it was last known to be alive, in seconds
        self.is_personal = columns.has_person  # whether pupils carry these devices
        self._last: dict[str, int] = {}  # by series: the time of its latest row
        self._clock = 0  # the last time of arrival that was given out
        self._held: dict[tuple[str | None, ...], Row] = {}
        roles = columns.declared.model_copy(update={"person": columns.person, "device": columns.device})
        for path in recording.recent():
            self._recall(recording.read_allowed(path, consent, roles, personal=columns.about_people))
        clocks.recall(self._last)

    def _recall(self, rows: pl.DataFrame) -> None:
        ids = [name for name in (self.columns.device, self.columns.person) if name in rows.columns]
        if self.columns.time not in rows.columns or rows.is_empty():
            return
        self.is_personal |= self.columns.person in ids
        time = pl.col(self.columns.time).str.to_datetime("%+", time_unit="us", strict=False).dt.epoch("us")
        is_long = FIELD in rows.columns and VALUE in rows.columns
        alive = pl.col(VALUE) != UNAVAILABLE if is_long else time.is_not_null()
        whose = pl.coalesce(*ids, pl.repeat("", pl.len()))
        ends = rows.group_by(series=whose).agg(last=time.max(), heard=time.filter(alive).max())
        streams = rows.group_by(series=whose, column=pl.col(FIELD) if is_long else pl.repeat("", pl.len()))
        for series, column, times in streams.agg(times=time.drop_nulls().sort().tail(REMEMBERED)).iter_rows():
            self.gaps.recall((series, column), (one / 1e6 for one in times))
        for column in (name for name in rows.columns if "." in name):
            users = rows.filter(rows[column].is_not_null()).select(whose).to_series().unique()
            self.columns.displaced.update((series, column) for series in users)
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
            if self.consent and self._is_withheld(device, person, message.topic, ()):
                raise Withheld
            cells = self.columns.cells(route, reading, device or person or "")
            if self.consent and not person and self._is_withheld(device, person, message.topic, tuple(cells)):
                raise Withheld
            on_change = () in reading.fields and self.columns.declared.pivot and VALUE not in self.columns.features
            if not on_change:
                cells = {column: cell for column, cell in cells.items() if cell != UNAVAILABLE}
            if not cells:
                continue
            if not self.columns.has_feature(cells):
                self.columns.notices.give(_FOREIGN)
                continue
            stamp = read_stamp(reading.stamp, self._zone, now)
            # A reading without a time may rightly come twice, so only the packet's number tells a redelivery.
            which = (message.number, place, message.topic, reading.stamp) if stamp is None else reading.stamp
            receipt = digest(repr((which, device, person, sorted(cells.items()))))
            found.append(Arrival(receipt, stamp, device, person, cells, on_change, message))
        if any(one.series not in self._last for one in found) and len(self._last) >= MOST_DEVICES:
            raise Malformed(_CROWDED)
        return found

    def admit(self, arrivals: list[Arrival], now: float, counts: Counter[str]) -> Batch:
        """The rows of those arrivals that are not on disk yet. `counts` gains what became of each."""
        new, wide, changes = self._new(arrivals, now), list[Row](), list[Row]()
        alive = self._compare_clocks(new, now)
        counts["replayed"] += len(arrivals) - len(new)
        for one in new:
            series, time = one.series, self._time(one, now)
            if time is None and one.message.retained:
                # Nothing says how old it is. The device exists, though, so its silence counts from here.
                if len(self.heard) < MOST_DEVICES:
                    self.heard.setdefault(series, now)
                counts["replayed"] += 1
                continue
            if undated := time is None and bool(one.message.waited):
                self.columns.notices.give(_UNDATED)
            last = self._last.get(series, 0)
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
                self.heard[series] = max(self.heard.get(series, 0), now if series in alive else time / 1e6)
            self.gaps.add((series, next(iter(one.cells)) if one.on_change else ""), time / 1e6, undated=undated)
            counts["recorded"] += 1
        held = list(self._held.values()) if changes else []
        for row in changes:
            self._hold(row)
        return Batch(_frame(wide), _frame(changes), _frame(held))

    def record(self, batch: Batch) -> None:
        self.clocks.save()
        for rows in (batch.wide, batch.changes):
            if len(rows):
                self.recording.add(rows, self.columns.time)

    def _time(self, one: Arrival, now: float) -> int | None:
        """By the device's clock, as corrected, in microseconds."""
        seconds = one.stamp and self.clocks.time(one.series, one.stamp, now)
        return round(seconds * 1e6) if seconds else None

    def _compare_clocks(self, new: list[Arrival], now: float) -> set[str]:
        """Learn from the readings that may be fresh, and return the series that those show to be alive."""
        stamps, unsure = defaultdict[str, list[Stamp]](list), set[str]()
        for one in new:
            message = one.message
            if one.stamp and not (message.retained or message.again or message.waited):
                stamps[one.series].append(one.stamp)
                if message.waited is None:
                    unsure.add(one.series)
        return {name for name, own in stamps.items() if self.clocks.compare(name, own, now, prompt=name not in unsure)}

    def _new(self, arrivals: list[Arrival], now: float) -> list[Arrival]:
        seen, new = self._recorded(arrivals, now), []
        for one in arrivals:
            if one.receipt not in seen or not (one.stamp or one.message.again):
                new.append(one)
            if one.stamp:
                seen.add(one.receipt)
        return new

    def _recorded(self, arrivals: list[Arrival], now: float) -> set[str]:
        """The receipts that are on disk. Files are searched only for a reading that is old, retained or sent again."""
        at_arrival, by_day = set(), defaultdict(set)
        for one in arrivals:
            is_repeat = one.message.again or (one.stamp and one.message.retained)
            time = self._time(one, now)
            if one.stamp and (is_repeat or time is None or time <= self._last.get(one.series, time)):
                # It may have been recorded before its clock was corrected, or at its time of arrival.
                for moment in {round(one.stamp.seconds * 1e6), time or round(now * 1e6)}:
                    by_day[self._spell(moment)[:10]].add(one.receipt)
            if is_repeat and time is None:
                at_arrival.add(one.receipt)
        recording = self.recording
        found = recording.receipts(at_arrival, recording.files()[:-5:-1], last=2 * WINDOW) if at_arrival else set()
        for day, receipts in by_day.items():
            found |= recording.receipts(receipts, recording.files(day, "live")[::-1])
        return found

    def _lacks_consent(self, device: str | None, person: str | None, topic: str, columns: tuple[str, ...]) -> bool:
        """As for a row of a file: by its pupil or, if it names none, by what its device or topic is named after."""
        consent, named_after = self.consent, f"{device or ''} / {topic}"

        def is_among(people: People) -> bool:
            return bool(people.named(person) if person else people.mentioned(named_after))

        if is_among(consent.refused):
            return True
        of_a_body = self.columns.declared.unit != "row" and any(map(is_of_a_body, columns))
        if not (person or self.columns.about_people or of_a_body):
            return False
        if consent.doubt or not (person or (consent.could_name(named_after) and (device or consent.forms))):
            self.columns.notices.give(
                f"readings are NOT RECORDED, since {consent.doubt}." if consent.doubt else _UNMATCHED
            )
            return True
        return consent.agreed is not None and not is_among(replace(consent.agreed, strict=True))

    def _hold(self, row: Row) -> None:
        self._held[row.get(self.columns.device), row.get(self.columns.person), row[FIELD]] = row

    def _spell(self, time: int) -> str:
        return (_EPOCH + timedelta(microseconds=time)).astimezone(self._zone).isoformat(timespec="microseconds")


def _frame(rows: list[Row]) -> pl.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([pl.Series(name, [row.get(name) for row in rows], pl.String) for name in names])
