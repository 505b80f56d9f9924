"""The moments that a sheet's cells spell. Each is read from its own row, and from the order of dates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl

from homeroom.campus.cells import DATE, MONTH, WEEKDAY, as_text, clean, parse_number, translate
from homeroom.campus.names import ZONE, key, words
from homeroom.campus.settings import FILE_NAME
from homeroom.campus.sheet import Sheet
from homeroom.errors import HomeroomError

_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(\.\d+)?)?")
CLOCK_CELL = r"(?i)^\s*([上下]午)?\s*\d\d?([:：h]\d\d(:\d\d([.,]\d+)?)?|\.\d\d\.\d\d|\.0|[时点])?\s*([ap]\.?m\.?)?\s*$"
# A date with a time of day other than midnight: by its clock, as an epoch, or as a serial day with a fraction.
_OWN_TIME = r"[^-+\d:]((0?[1-9]|[12]\d):\d\d|0?0:(00:)?(0[1-9]|[1-5]\d))|\d[时点]|T\d{4}|^\d{9}|^\d+\.\d*[1-9]\d*$"
_SHORT = r"^\s*(\d\d?)[-/.](\d\d?)[-/.](\d+)"  # a date that does not start with a full year
_RESPELT = {  # what the format directives cannot read
    r"^0(\d\d[-/])": "20${1}",
    r"\s*(UTC|GMT)$": "Z",
    r"(UTC|GMT)([-+])": "${2}",
    r"(:\d\d ?[-+])(\d)(:\d\d)?$": "${1}0${2}${3}",
    r"(\d)(st|nd|rd|th)\b": "${1}",
    r"(:\d\d),(\d)": "${1}.${2}",
    r"(\d+)[时点](\d+)分(\d+)秒": "${1}:${2}:${3}",
    r"(\d+)[时点](\d+)分": "${1}:${2}",
    r"上午\s*(.*)": "${1} AM",
    r"下午\s*(.*)": "${1} PM",
    r"Sept\b": "Sep",
}
_NAIVE = pl.Datetime("us")
_SANE = datetime(1971, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)
_SET_ORDER = f'date_order = "day-first", "month-first" or "year-first" in {FILE_NAME}.'


@dataclass(frozen=True)
class Kin:
    """The dates of a room's files for one task. Columns of one name come from one source, and so share their order."""

    dates: Sequence[tuple[Sheet, pl.Series]] = ()
    _orders: dict[str, str | None] = field(default_factory=dict)

    def order(self, sheet: Sheet, column: pl.Series) -> str | None:
        """The order of day and month that the dates prove. One that proves the other order stops the reading."""
        name = key(column.name)
        if not (alike := [one for one in self.dates if key(one[1].name) == name]):
            return _proven([(sheet, column)])
        if name not in self._orders:
            self._orders[name] = _proven(alike)
        return self._orders[name]


def _proven(dates: Sequence[tuple[Sheet, pl.Series]]) -> str | None:
    proofs: dict[str, str] = {}
    for sheet, column in dates:
        first, second, year = _fields(column)
        # With a short year, 24/01/31 may also be year first.
        for order, proof in (("day-first", (first > 12) & (year > 31)), ("month-first", (second > 12) & (first <= 12))):
            if order not in proofs and proof.any():
                proofs[order] = f"{sheet.source}, {sheet.cell(column, proof)}"
    if len(proofs) > 1:
        raise HomeroomError(
            f"{proofs['day-first']} has the day first, but {proofs['month-first']} has the month first. Correct one, "
            "or say the order in each file's header, as in `Time (dd/mm/yyyy)`."
        )
    return next(iter(proofs), None)


def _fields(column: pl.Series) -> pl.DataFrame:
    return as_text(column).str.extract_groups(_SHORT).struct.unnest().cast(pl.Int64, strict=False)


def has_own_time(dates: pl.Series) -> pl.Series:
    return as_text(dates).str.replace(r"(?i)12:00(:00)? ?am", "").str.contains(_OWN_TIME).fill_null(False)


def read_times(sheet: Sheet, columns: list[pl.Series], series: list[pl.Series], kin: Kin) -> pl.Series:
    """The moments in the campus's zone, from the dates and perhaps the times of day. `series` tell devices apart."""
    zone = sheet.settings.timezone
    parts = _parts(sheet, columns[0], kin) if len(columns) == 1 else _joined(sheet, columns[0], columns[1], kin)
    told = next(filter(None, (ZONE.search(column.name) for column in columns)), None)
    if not told and any(part.dtype == _NAIVE for part in parts):
        _check_abbreviation(sheet, columns)
    times = None
    for part in parts:
        if part.dtype == _NAIVE and told and not told["place"]:
            offset = timedelta(hours=int(told["hours"] or 0), minutes=int(told["minutes"] or 0))
            part = (part - offset if told["sign"] == "+" else part + offset).dt.replace_time_zone("UTC")
        elif part.dtype == _NAIVE:
            part = _localise(sheet, part, series, _place(sheet, told["place"]) if told else zone)
        part = part.dt.convert_time_zone(zone)
        times = part if times is None else times.fill_null(part)
    if times is None:
        return pl.Series(dtype=pl.Datetime("us", zone)).clear(len(sheet))
    stamps = times.to_physical().to_numpy()
    if (unset := (stamps < _SANE[0].timestamp() * 1e6) | (stamps > _SANE[1].timestamp() * 1e6)).any():
        sheet.notes.append(f"times from a clock that was not set, such as 1970, read as missing: {unset.sum():,}")
        return times.scatter(np.flatnonzero(unset), None)
    return times


def _check_abbreviation(sheet: Sheet, columns: list[pl.Series]) -> None:
    """One such as CST names several zones, and is often written all year. So it must be the campus's own."""
    zone = sheet.settings.timezone
    for column in columns:
        if found := re.search(r"\(((?:[A-Z]{2,3}T/?)+)\)", column.name):
            own = {datetime(2026, month, 1, tzinfo=ZoneInfo(zone)).tzname() for month in (1, 7)}
            if own.isdisjoint(found[1].split("/")):
                raise HomeroomError(
                    f"{sheet.source}: column {column.name!r} is in {found[1]}, but the campus's zone is {zone}. Set "
                    f"`timezone` in {FILE_NAME}, or give the header its offset, as in `Time (UTC-05:00)`."
                )


def _place(sheet: Sheet, name: str) -> str:
    if not (found := [zone for zone in available_timezones() if zone.lower() == name.lower()]):
        raise HomeroomError(f"{sheet.source}: its header names the zone {name!r}, which does not exist. Correct it.")
    return found[0]


def _parts(sheet: Sheet, column: pl.Series, kin: Kin) -> list[pl.Series]:
    """Series of times with and without a zone. Each row has a value in one of them at most."""
    if column.dtype in (pl.Date, pl.Datetime):
        return [column.cast(_NAIVE) if column.dtype == pl.Date else column.dt.cast_time_unit("us")]
    return _parse(sheet, column, kin)


def _joined(sheet: Sheet, dates: pl.Series, clocks: pl.Series, kin: Kin) -> list[pl.Series]:
    """Each date at its row's time of day. A row that has a whole moment in either cell takes that."""
    if clocks.dtype in (pl.Date, pl.Datetime):
        return _parts(sheet, clocks, kin)
    text = as_text(clocks)
    is_clock = text.str.contains(CLOCK_CELL).fill_null(False)
    whole, clock = (
        _present(sheet, clocks) & ~is_clock,
        translate(text.set(~is_clock, None), _time_of_day, pl.Duration("us")),
    )
    if (wrong := clock.is_null() & is_clock).any():
        sheet.refuse(clocks, wrong, "is not a time of day. Write it like 14:30.")
    dates = dates.zip_with(~whole, dates.clear(len(dates)))
    own, parts = has_own_time(dates), _parse(sheet, text.set(~whole, None), kin)
    for part in _parts(sheet, dates, kin):
        if part.dtype == _NAIVE and own.any():
            apart = (part - part.dt.truncate("1d") - clock).dt.total_minutes().abs() >= 60
            if (apart := apart & own).any():
                sheet.refuse(dates, apart, f"has another time of day than column {clocks.name!r}. Correct one of them.")
        parts.append(part.zip_with(own, part + clock))
    return parts


def _present(sheet: Sheet, column: pl.Series) -> pl.Series:
    return ~as_text(column).str.strip_chars().str.to_lowercase().is_in(list(sheet.missing)).fill_null(True)


def _parse(sheet: Sheet, column: pl.Series, kin: Kin) -> list[pl.Series]:
    """One series for each spelling in the column, null in the rows that are spelt another way."""
    text, parts, order, respelt = as_text(column), [], None, False
    while text.null_count() < len(text):
        cell = text.drop_nulls()[0]
        if re.fullmatch(r"[-+.\deE]+", cell) and parse_number(cell, ".") is not None:
            found = _from_numbers(sheet, text)
        else:
            if re.match(_SHORT, cell):
                order = sheet.dialect["date_order"] = order or _order(sheet, column, kin)
            form = _format(cell, order)
            found = (
                [_alike(text, cell).str.to_datetime(form, time_unit="us", strict=False, cache=False)] if form else []
            )
        before = text.null_count()
        for part in found:
            if part.null_count() == before == 0:
                return [part]
            if part.null_count() < len(part):
                parts.append(part)
                text = text.set(part.is_not_null(), None)
        if text.null_count() == before or len(parts) > 24:
            if respelt:
                sheet.refuse(column, text.is_not_null(), "is not a time. Write it like 2026-03-02 14:30, or empty it.")
            text, respelt = text.set(~_present(sheet, text), None).str.normalize("NFKC").str.strip_chars(), True
            for pattern, replacement in _RESPELT.items():
                text = text.str.replace(pattern, replacement)
    return parts


def _alike(text: pl.Series, cell: str) -> pl.Series:
    """The cells whose year stands where that of `cell` does. Its format would read 20/03/26 as in the year 20."""
    runs = (r"\d\d?" if len(run) < 3 else rf"\d{{{len(run)}}}" for run in re.findall(r"\d+", cell)[:3])
    alike = text.str.contains(r"^\D*" + r"\D+".join(runs) + r"(\D|$)")
    return text if alike.all() else text.set(~alike.fill_null(True), None)


def _order(sheet: Sheet, column: pl.Series, kin: Kin) -> str:
    told = re.search(r"\b(dd? mm?|mm? dd?) y", " ".join(words(column.name)))
    order = told and ("day-first" if told[1][0] == "d" else "month-first")
    if order := order or sheet.settings.date_order or kin.order(sheet, column):
        return order
    first, second, year = _fields(column)
    if (unsure := (first != second) | (year <= 31)).any():
        sheet.refuse(column, unsure, f"does not show which number is the day and which the month. Set {_SET_ORDER}")
    return "day-first"


def _format(cell: str, order: str | None) -> str | None:
    """The strptime format of the date in `cell`, or None."""
    if "%" in cell or not DATE.match(cell):
        return None
    form = re.sub(r"^\d{8}([T ])\d{6}(\.\d+)?", r"%Y%m%d\1%H%M%S%.f", cell)
    form = re.sub(r"^\d{8}", "%Y%m%d", form)
    form, noon = re.subn(r"(?i)(?<![a-z%])[ap]m\b", "%p", form)
    form = _CLOCK.sub(lambda clock: ("%I" if noon else "%H") + (":%M:%S%.f" if clock[3] else ":%M"), form, count=1)
    form = re.sub(r"(%(?:M|p|\.f) ?)(Z|[-+]\d\d(:?\d\d)?)$", r"\1%#z", form)
    form, named = re.subn(f"(?i)(?<![a-z%]){MONTH}", "%B", re.sub(f"(?i)^{WEEKDAY}", "%A", form))
    runs = [len(run) for run in re.findall(r"\d+", form)]
    year = "Y" if 4 in runs else "y"
    if named:
        fields = "d" + year
    elif runs[:1] == [4] or "年" in form or (order == "year-first" and year == "y"):
        fields = year + "md"
    else:
        fields = {"day-first": "dm" + year, "month-first": "md" + year}.get(order or "", "")
    if len(runs) != len(fields) or re.search("[A-SU-Za-z午]", re.sub(r"%[.#]?\w", "", form)):
        return None  # a zone such as CST names several, and must not be ignored
    directives = iter(fields)
    return re.sub(r"\d+", lambda _: "%" + next(directives), form) if runs or "%d" in form else None


def _from_numbers(sheet: Sheet, text: pl.Series) -> list[pl.Series]:
    """Local times from spreadsheet serials and digits such as 20260302, and UTC times from epochs in any unit."""
    n, digits = pl.col("n"), pl.col("text").str.replace(r"\.0$", "")
    packed = digits.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?$")
    scale = pl.when(n < 1e11).then(1e6).when(n < 1e14).then(1e3).when(n < 1e17).then(1.0).otherwise(1e-3)
    serial, dated = n.is_between(3e4, 7e4), ~packed & n.is_between(1e8, 1e19)
    # Among epochs, small numbers count from the start of a clock that was not set. Elsewhere they stop the reading.
    epoch = dated | (n == 0) | (~packed & n.is_between(0, 1e8) & dated.any())
    *parts, unsure = pl.DataFrame({"n": text.cast(pl.Float64, strict=False), "text": text}).select(
        packed=pl.when(packed).then(digits.str.pad_end(14, "0")).str.to_datetime("%Y%m%d%H%M%S", strict=False),
        serial=(pl.when(serial).then((n - 25569) * 86400).round().cast(pl.Int64) * 10**6).cast(_NAIVE),
        epoch=pl.when(epoch).then(n * scale).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
        unsure=serial & dated.any(),
    )
    if unsure.any():
        sheet.refuse(text, unsure, "may be a spreadsheet's day, but other rows are epochs. Correct or empty the cell.")
    return parts


def _time_of_day(cell: str) -> timedelta | None:
    """Of a cell that fits `CLOCK_CELL`."""
    cell = re.sub(r"^(\d\d?)\.(\d\d)\.", r"\1:\2:", clean(cell).lower().replace(",", "."))
    hours, minutes, seconds = [*map(float, re.findall(r"\d+(?:\.\d+)?", cell)), 0, 0][:3]
    if noon := re.search("[ap]|[上下]午", cell):
        hours = hours % 12 + (12 if noon[0] in ("p", "下午") else 0)
    return (
        timedelta(hours=hours, minutes=minutes, seconds=seconds) if hours <= 24 and max(minutes, seconds) < 60 else None
    )


def _localise(sheet: Sheet, naive: pl.Series, series: list[pl.Series], zone: str) -> pl.Series:
    """Wall-clock times as moments. In the hour that comes twice, a series' own order of rows tells which it is."""
    sure = naive.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    if sure.null_count() == naive.null_count():
        return sure
    early = naive.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    step = pl.col("stamp").forward_fill().diff().sign().sum()
    ids = {str(place): column for place, column in enumerate(series)}
    trend = pl.DataFrame({"stamp": naive.to_physical(), **ids}).select(step.over(*ids) if ids else step).to_series()
    nights: dict[tuple, list[int]] = {}
    for row in (sure.is_null() & early.is_not_null()).arg_true():
        nights.setdefault((naive[row].date(), *(column[row] for column in series)), []).append(row)
    second_pass = np.zeros(len(naive), bool)
    for rows in nights.values():
        rows = rows[::-1] if trend[rows[0] if ids else 0] < 0 else rows  # the newest may come first
        steps = np.diff(naive.to_physical().gather(rows).to_numpy())
        if len(back := np.flatnonzero(steps < 0)):
            second_pass[rows[back[0] + 1 :]] = True
        elif not steps.any():  # hourly rows: the same time, twice over
            second_pass[rows[(len(rows) + 1) // 2 :]] = True
    late = naive.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
    times = late.zip_with(pl.Series(second_pass), early)
    if skipped := times.null_count() - naive.null_count():
        sheet.notes.append(f"times in the hour that {zone} skips, read as an hour later: {skipped:,}")
        later = (naive + timedelta(hours=1)).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        times = times.fill_null(later)
    return times
