"""Which columns hold a sheet's times, and the moments that they spell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from homeroom.campus.cells import as_text, clean, parse_number, translate
from homeroom.campus.names import key, named_for, words
from homeroom.campus.sheet import Sheet

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?![\d.])|\d{{2,4}}年\d\d?月|\d{{8}}[T ]\d\d"
    rf"|({_WEEKDAY},? )?(\d\d?\w{{0,2}}[-. /]+{_MONTH}[-., /]+|{_MONTH}\.? \d\d?\w{{0,2}},? )\d\d",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(\.\d+)?)?")
CLOCK_NAMES = ("time", "hour", "time_of_day", "clock", "时间", "小时", "时刻")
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


def _sample(column: pl.Series) -> list[str]:
    return [clean(cell) for cell in as_text(column.drop_nulls().head(20)).to_list() if re.search(r"\d", cell or "")]


def has_dates(column: pl.Series, *, numeric: bool = False) -> bool:
    """Whether a column starts with dates. `numeric` lets numbers count, for a column that is named like a time."""
    if column.dtype in (pl.Date, pl.Datetime):
        return True
    if column.dtype != pl.String and not numeric:
        return False
    if not numeric and len(column) and re.fullmatch(r"-?\d*\.?\d+", column[0] or ""):
        return False  # spares a column of numbers the sample
    cells = _sample(column)
    dates = sum(bool(DATE.match(cell)) and not cell.startswith("1899") for cell in cells)
    if numeric:
        dates += sum(3e4 < (n := parse_number(cell, ".") or 0) < 7e4 or n > 1.9e7 for cell in cells)
    return dates * 2 > len(cells)


def time_columns(sheet: Sheet, name: str | None, free: Sequence[str]) -> list[pl.Series]:
    """The column with the dates, then that with the time of day if it is another. `free` names may be recognised."""
    named = [column for n in (name, *named_for("time", free)) if (column := sheet.get(n)) is not None]
    date = next((column for column in named if has_dates(column, numeric=True)), None)
    if date is None:
        return named[:1] if sheet.get(name) is not None else []
    clocks = [column for n in (name, *free) if n and key(n) in CLOCK_NAMES and (column := sheet.get(n)) is not None]
    for clock in clocks:
        if clock is date or has_dates(clock):
            continue
        whole_days = not as_text(date).str.contains(r"[1-9]\d?:\d\d|:0?[1-9]|\d{9}|^\d+\.\d*[1-9]\d*$").any()
        if whole_days and any(_time_of_day(cell) is not None for cell in _sample(clock)):
            return [date, clock]
    return [date]


def date_order(columns: Sequence[pl.Series]) -> str | None:
    """The order of day and month that these columns' own dates prove."""
    texts = [column for column in columns if column.dtype == pl.String]
    if not texts:
        return None
    first, second, year = pl.concat(texts).str.extract_groups(_SHORT).struct.unnest().cast(pl.Int64, strict=False)
    if (second > 12).any():
        return "month-first"
    # With a short year, 24/01/31 may also be year first.
    return "day-first" if ((first > 12) & (year > 31)).any() else None


@dataclass(frozen=True)
class Kin:
    """The dates of all of a room's files for one task. Their order is worked out once, and only if a file needs it."""

    dates: Sequence[pl.Series] = ()

    @cached_property
    def order(self) -> str | None:
        return date_order(self.dates)


def read_times(sheet: Sheet, columns: list[pl.Series], series: list[pl.Series], kin: Kin) -> pl.Series:
    """The moments in the campus's zone. `series` tell devices apart."""
    date, zone = columns[0], sheet.settings.timezone
    if date.dtype in (pl.Date, pl.Datetime):
        parts = [date.cast(_NAIVE) if date.dtype == pl.Date else date.dt.cast_time_unit("us")]
    else:
        parts = _parse(sheet, date, kin)
    if len(columns) > 1:
        clock = translate(columns[1], _time_of_day, pl.Duration("us"))
        if (wrong := clock.is_null() & _present(sheet, columns[1])).any():
            sheet.refuse(columns[1], wrong, "is not a time of day. Write it like 14:30.")
        parts = [part + clock for part in parts]
    times = None
    for part in parts:
        part = _localise(sheet, part, series) if part.dtype == _NAIVE else part.dt.convert_time_zone(zone)
        times = part if times is None else times.fill_null(part)
    if times is None:
        return pl.Series(dtype=pl.Datetime("us", zone)).clear(len(sheet))
    stamps = times.to_physical().to_numpy()
    if (unset := (stamps < _SANE[0].timestamp() * 1e6) | (stamps > _SANE[1].timestamp() * 1e6)).any():
        sheet.notes.append(f"times from a clock that was not set, such as 1970, read as missing: {unset.sum():,}")
        return times.scatter(np.flatnonzero(unset), None)
    return times


def _present(sheet: Sheet, column: pl.Series) -> pl.Series:
    return ~as_text(column).str.strip_chars().str.to_lowercase().is_in(list(sheet.missing)).fill_null(True)


def _parse(sheet: Sheet, column: pl.Series, kin: Kin) -> list[pl.Series]:
    """One series for each spelling in the column, null in the rows that are spelt another way."""
    text, parts, order, respelt = as_text(column), [], None, False
    while text.null_count() < len(text):
        cell = text.drop_nulls()[0]
        if re.fullmatch(r"[-+.\deE]+", cell) and parse_number(cell, ".") is not None:
            found = _from_numbers(text.cast(pl.Float64, strict=False), text)
        else:
            if re.match(_SHORT, cell):
                order = order or _order(sheet, column, kin)
            form = _format(cell, order)
            found = [text.str.to_datetime(form, time_unit="us", strict=False, cache=False)] if form else []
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


def _order(sheet: Sheet, column: pl.Series, kin: Kin) -> str:
    told = re.search(r"\b(dd? mm?|mm? dd?) y", " ".join(words(column.name)))
    order = told and ("day-first" if told[1][0] == "d" else "month-first")
    order = order or sheet.settings.date_order or date_order([column]) or kin.order
    if order:
        return order
    first, second, year = column.str.extract_groups(_SHORT).struct.unnest().cast(pl.Int64, strict=False)
    if (unsure := (first != second) | (year <= 31)).any():
        mend = 'Set date_order = "day-first", "month-first" or "year-first" in homeroom.toml.'
        sheet.refuse(column, unsure, f"does not show which number is the day and which the month. {mend}")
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
    form, named = re.subn(f"(?i)(?<![a-z%]){_MONTH}", "%B", re.sub(f"(?i)^{_WEEKDAY}", "%A", form))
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


def _from_numbers(numbers: pl.Series, text: pl.Series) -> list[pl.Series]:
    """Local times from spreadsheet serials and digits such as 20260302, and UTC times from epochs in any unit."""
    n, digits = pl.col("n"), pl.col("text").str.replace(r"\.0$", "")
    packed = digits.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?$")
    scale = pl.when(n < 1e11).then(1e6).when(n < 1e14).then(1e3).when(n < 1e17).then(1.0).otherwise(1e-3)
    # Among epochs, small numbers count from the start of a clock that was not set.
    epoch = ~packed & (n >= 0) & (n < 1e19) & ((n > 1e8) | (n.filter(~packed).max() > 1e8) | (n == 0))
    serial = ~epoch & n.is_between(3e4, 7e4)
    return (
        pl.DataFrame({"n": numbers, "text": text})
        .select(
            packed=pl.when(packed).then(digits.str.pad_end(14, "0")).str.to_datetime("%Y%m%d%H%M%S", strict=False),
            serial=(pl.when(serial).then((n - 25569) * 86400).round().cast(pl.Int64) * 10**6).cast(_NAIVE),
            epoch=pl.when(epoch).then(n * scale).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
        )
        .get_columns()
    )


def _time_of_day(cell: str) -> timedelta | None:
    cell = clean(cell).lower()
    if clock := _CLOCK.search(cell):
        hours, minutes, seconds, fraction = map(float, clock.groups("0"))
        if noon := re.search("[ap]m|[上下]午", cell):
            hours = hours % 12 + (12 if noon[0] in ("pm", "下午") else 0)
        if hours <= 24 and max(minutes, seconds) < 60 and not re.search(r"[-+z]", cell[clock.end() :]):
            return timedelta(hours=hours, minutes=minutes, seconds=seconds + fraction)
    elif (hour := parse_number(cell.rstrip("时点"), ".")) in range(25):
        return timedelta(hours=hour or 0)
    return None


def _localise(sheet: Sheet, naive: pl.Series, series: list[pl.Series]) -> pl.Series:
    """Wall-clock times as moments. In the hour that comes twice, each series' order of rows tells which is meant."""
    zone = sheet.settings.timezone
    sure = naive.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    if sure.null_count() == naive.null_count():
        return sure
    early = naive.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    stamps = naive.drop_nulls().to_physical()
    newest_first = stamps[0] > stamps[-1] and (stamps.diff() < 0).sum() > (stamps.diff() > 0).sum()
    twice = (sure.is_null() & early.is_not_null()).arg_true().to_list()
    nights: dict[tuple, list[int]] = {}
    for row in reversed(twice) if newest_first else twice:
        nights.setdefault((naive[row].date(), *(column[row] for column in series)), []).append(row)
    second_pass = np.zeros(len(naive), bool)
    for rows in nights.values():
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
