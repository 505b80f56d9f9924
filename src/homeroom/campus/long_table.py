"""Long tables, which have a row for each reading, turned into a row for each moment.

The schema says which tags tell series apart, so that no pupil's cells decide how another's readings are grouped.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl

from homeroom.campus import quantities as known
from homeroom.campus.cells import as_text, distinct, identifier, person_id, translate
from homeroom.campus.limits import check_shape
from homeroom.campus.names import key, named_for
from homeroom.campus.quantities import with_declared_limits
from homeroom.campus.schema import Task
from homeroom.campus.settings import TaskSettings
from homeroom.campus.sheet import Sheet, by_key
from homeroom.campus.time_columns import drafted_time_columns, time_columns
from homeroom.campus.times import Kin, read_times
from homeroom.errors import HomeroomError

# The columns with the quantity's name and its value. Those names become public, so `name`, often a pupil's, is no pair.
_PAIRS = [
    ("entity_id", "state"),
    ("_field", "_value"),
    *((name, "value") for name in ("field", "metric", "variable", "quantity", "parameter", "measurement")),
    *((name, value) for name in ("指标", "参数") for value in ("值", "数值")),
]
_UNITS = ("unit", "units", "uom", "unit_of_measurement", "单位")
_NOT_TAGS = ("result", "table", "_start", "_stop", "row", *_UNITS)
_STEPS = (0, 1, 5, 15, 60)  # minutes
_FEW_CELLS, _MOST_CELLS_A_READING = 1_000_000, 40


def pair(sheet: Sheet) -> list[pl.Series]:
    """The columns of the quantity's name and its value, if the sheet has both."""
    return next(([sheet.columns[n] for n in both] for both in _PAIRS if sheet.columns.keys() >= set(both)), [])


def quantities(sheet: Sheet) -> list[str]:
    return distinct(_names(sheet))


def _names(sheet: Sheet) -> pl.Series:
    name = as_text(pair(sheet)[0])
    if key(name.name) == "_field" and (better := sheet.columns.get("entity_id", sheet.get("_measurement"))) is not None:
        return as_text(better).zip_with(name.eq_missing("value"), name)  # a field that names nothing
    return name


def _tags(sheet: Sheet, when: list[pl.Series], declared: TaskSettings) -> dict[str, pl.Series]:
    """By key, the columns that say where a reading comes from."""
    taken = [column.name for column in (*pair(sheet), *when)]
    skipped = {*_NOT_TAGS, *map(key, (*declared.ignore, *taken, declared.label or "label"))}
    return {tag: column for tag, column in sheet.columns.items() if tag not in skipped}


class Tags:
    """For drafting: what the tags of a task's long sheets tell apart."""

    def __init__(self, sheets: list[Sheet], declared: TaskSettings) -> None:
        self._declared, self._frames, self._spelt = declared, list[pl.DataFrame](), dict[str, str]()
        for sheet in sheets:
            tags = _tags(sheet, drafted_time_columns(sheet, declared.time, sheet.names), declared)
            self._spelt |= {tag: column.name for tag, column in tags.items()}
            cells = {f"+{tag}": translate(column, person_id) for tag, column in tags.items()}
            self._frames.append(pl.DataFrame({"name": _names(sheet), **cells}).with_columns(room=pl.lit(sheet.room)))
        self._rows = pl.concat(self._frames, how="diagonal") if sheets else pl.DataFrame()

    def __contains__(self, name: str) -> bool:
        return key(name) in self._spelt

    def _varying(self, tag: str, *within: str) -> pl.DataFrame:
        groups = self._rows.group_by("room", *within).agg(n=pl.col(f"+{tag}").drop_nulls().n_unique())
        return groups.filter(pl.col("n") > 1)

    def _varies(self, tag: str, *within: str) -> bool:
        return len(self._varying(tag, *within)) > 0

    def splits_quantities(self, name: str) -> bool:
        """Whether a tag only tells one quantity's sensor from another's, so that its readings belong in one row."""
        return not named_for("person", [name]) and self._varies(key(name)) and not self._varies(key(name), "name")

    def separating(self, person: str | None) -> list[str]:
        """The tags with several values for one person's one quantity, such as a host."""
        roles = [f"+{tag}" for name in (person, self._declared.group) if name and (tag := key(name)) in self._spelt]
        # If one person alone could make a tag tell series apart, they would regroup everyone's readings.
        whose = f"+{key(person or '')}" if key(person or "") in self._spelt else "room"
        fewest = min(2, self._rows[whose].n_unique()) if self._spelt and whose != "room" else 1
        others = (tag for tag in sorted(self._spelt) if f"+{tag}" not in roles)
        found = [tag for tag in others if self._varying(tag, "name", *roles)[whose].n_unique() >= fewest]
        for tag in found:
            if self._rows[f"+{tag}"].n_unique() > max(100, len(self._rows) / 2):
                raise HomeroomError(
                    f"The long tables of {self._rows['room'][0]} have a column {self._spelt[tag]!r} that changes from "
                    "row to row. Add it to the task's `ignore`, or set pivot = false."
                )
        return [self._spelt[tag] for tag in found]


def drafted_step(rooms: Iterable[list[Sheet]], task: Task, declared: TaskSettings) -> int:
    """The shortest step at which a pivoted table stays small. Hundreds of entities have a moment for each reading."""
    if declared.step_minutes is not None or task.person:  # one pupil's quantities must not set everyone's step
        return declared.step_minutes or 0
    step = 0
    for sheets in rooms:
        # What `watch` recorded has a receipt in `row`, and is scored reading by reading.
        long = [sheet for sheet in sheets if _is_long(sheet, task, declared) and sheet.get("row") is None]
        names, readings = {name for sheet in long for name in quantities(sheet)}, sum(map(len, long))
        if readings * len(names) <= (most := max(_FEW_CELLS, _MOST_CELLS_A_READING * readings)):
            continue
        kin = Kin([(sheet, _when(sheet, task)[0]) for sheet in long])
        times = pl.concat(read_times(replace(sheet, notes=[]), _when(sheet, task), [], kin) for sheet in long)
        fitting = (one for one in _STEPS if _stepped(times, one).n_unique() * len(names) <= most)
        step = max(step, next(fitting, _STEPS[-1]))
    return step


def _stepped(times: pl.Series, minutes: int) -> pl.Series:
    """The end of each time's step."""
    step = minutes * 60_000_000
    return ((times.to_physical() + step - 1) // step * step).cast(times.dtype) if step else times


def _in_steps(readings: pl.DataFrame, task: Task) -> pl.DataFrame:
    """Each reading at the end of its step, where the last counts. One beyond its limits also keeps its own moment."""
    limits = {key(number.name): number.limits for number in task.numbers if number.limits}
    low, high = (
        translate(readings["name"], key).replace_strict(ends, default=None, return_dtype=pl.Float64)
        for ends in ({name: both[end] for name, both in limits.items()} for end in (0, 1))
    )
    value = readings["value"].str.replace(",", ".").cast(pl.Float64, strict=False)
    stepped = readings.sort("time", maintain_order=True)
    stepped = stepped.with_columns(time=_stepped(stepped["time"], task.step_minutes))
    stepped = stepped.with_columns(spelt=pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%:z"))
    return pl.concat([readings.filter((value < low) | (value > high)), stepped])


def _is_long(sheet: Sheet, task: Task, declared: TaskSettings) -> bool:
    both = pair(sheet) if declared.pivot and task.time else []
    # A value that is a feature was trained as it stands.
    return bool(both and key(both[1].name) not in map(key, task.feature_names) and _when(sheet, task))


def shaped(sheets: list[Sheet], task: Task, declared: TaskSettings, source: str) -> list[Sheet]:
    """A room's sheets, with the long ones pivoted into one."""
    long, wide = list[Sheet](), list[Sheet]()
    for sheet in sheets:
        (long if _is_long(sheet, task, declared) else wide).append(sheet)
    return [_pivot(long, with_declared_limits(task, declared), declared, source), *wide] if long else sheets


def _when(sheet: Sheet, task: Task) -> list[pl.Series]:
    return time_columns(sheet, task.time, task.time_of_day, sheet.names)


def _readings(sheet: Sheet, task: Task, declared: TaskSettings, kin: Kin) -> pl.DataFrame:
    """Columns `time`, `spelt`, `name`, `value` and `label`, the `person`, and the sheet's tags behind a `+`."""
    when, value, label = _when(sheet, task), pair(sheet)[1], sheet.get(declared.label or "label")
    aliases = {key(alias): column for column, told in declared.columns.items() for alias in told.aliases}
    name = translate(_names(sheet), lambda text: aliases.get(key(text), text.strip()) or None)
    given = _tags(sheet, when, declared)
    person = next((tag for n in (task.person, *named_for("person", given)) if n and (tag := key(n)) in given), None)
    tags = {f"+{tag}": translate(column, identifier) for tag, column in given.items() if tag != person}
    tags |= {"person": translate(given[person], person_id)} if person and task.person else {}
    rows = pl.DataFrame(
        {
            "time": read_times(sheet, when, [name, *tags.values()], kin),
            "spelt": as_text(when[0]) if len(when) == 1 else as_text(when[0]) + " " + as_text(when[1]),
            "name": name,
            # A blank, like `unavailable`, ends the holding of the value before it.
            "value": _in_celsius(sheet, name, value, task, declared).fill_null("-"),
            "label": as_text(value.clear(len(value)) if label is None else label),
            **tags,
        }
    )
    _check_series(sheet, rows, given, task, declared)
    return rows


def _in_celsius(sheet: Sheet, name: pl.Series, value: pl.Series, task: Task, declared: TaskSettings) -> pl.Series:
    """The values as text, with each temperature whose own row says °F converted."""
    text, unit = as_text(value), next((sheet.columns[tag] for tag in _UNITS if tag in sheet.columns), None)
    if unit is None or not (told := as_text(unit).str.contains(r"(?i)^\s*((°|deg ?)?f|℉|fahrenheit)\s*$")).any():
        return text
    scales = {key(number.name): number.scale for number in task.numbers}
    bounded = {key(column) for column, one in declared.columns.items() if one.range or one.limits}

    def is_celsius(name: str) -> bool:
        drafted = known.named_quantity(name) == "temperature" and not known.scale_of(name) and key(name) not in bounded
        return scales[key(name)] == "°C" if key(name) in scales else drafted

    rows = (told & translate(name, is_celsius, pl.Boolean)).fill_null(False)
    sheet.settle_decimal([degrees := text.set(~rows, None).alias(value.name + " (°F)")])
    celsius = pl.Series(known.converted(sheet.numbers(degrees).values, "°F", "°C"), nan_to_null=True)
    return celsius.round(2).cast(pl.String).fill_null(text)


def _series_tags(task: Task, declared: TaskSettings) -> list[str]:
    device = task.device or declared.device or ""
    return [f"+{key(tag)}" for tag in dict.fromkeys([device, *device.split("/")]) if tag]


def _check_series(
    sheet: Sheet, rows: pl.DataFrame, tags: dict[str, pl.Series], task: Task, declared: TaskSettings
) -> None:
    """Stop at a tag that tells apart what the schema takes for one series."""
    keys = [
        n for n in ("name", "person", *_series_tags(task, declared), f"+{key(task.group or '')}") if n in rows.columns
    ]
    for tag in (tag for tag in rows.columns if tag[0] == "+" and tag not in keys):
        if (other := rows.select(pl.col(tag) != pl.col(tag).drop_nulls().first().over(keys)).to_series()).any():
            mend = f"Under [tasks.{task.name}], name the column as the `device`, or add it to `ignore`."
            sheet.refuse(tags[tag[1:]], other, f"differs from that of earlier readings of the same quantity. {mend}")


def _pivot(sheets: list[Sheet], task: Task, declared: TaskSettings, source: str) -> Sheet:
    """One sheet in order of time, with each value held for up to `hold_minutes`."""
    kin = Kin([(sheet, _when(sheet, task)[0]) for sheet in sheets])
    given = pl.concat([_readings(sheet, task, declared, kin) for sheet in sheets], how="diagonal")
    apart = [tag for tag in _series_tags(task, declared) if tag in given.columns]
    roles = {"person": task.person, f"+{key(task.group or '')}": task.group}
    roles = {tag: name for tag, name in roles.items() if name and tag in given.columns}
    placed = given.drop_nulls(["time", "name"]).with_columns(series=_joined([*apart, *roles]), device=_joined(apart))
    once = placed.unique(["time", "series", "name"], keep="last", maintain_order=True)
    counts = {"without a time or a name": len(given) - len(placed), "repeated": len(placed) - len(once)}
    placed = _in_steps(once, task) if task.step_minutes else placed
    readings = placed.unique(["time", "series", "name"], keep="last") if task.step_minutes else once
    rows = placed.group_by("time", "series").agg(
        pl.col("spelt", "device", *roles).first(), pl.col("label").drop_nulls().last()
    )
    rows = rows.sort("time", "series")
    check_shape(source, len(rows), readings["name"].n_unique())
    columns = [rows["spelt"].alias(kin.dates[0][1].name), *(rows[tag].alias(name or "") for tag, name in roles.items())]
    if apart and task.device and task.device not in roles.values():
        columns.append(rows["device"].alias(task.device))
    if rows["label"].null_count() < len(rows):
        columns.append(rows["label"].alias(declared.label or "label"))
    held = {}
    for (name,), own in sorted(readings.partition_by("name", as_dict=True).items()):
        last = rows.select("time", "series").join_asof(
            own.select("time", "series", "value", since="time").sort("time"),
            on="time",
            by="series",
            tolerance=timedelta(minutes=declared.hold_minutes),
            check_sortedness=False,
        )
        columns.append(last["value"].alias(name))
        held[key(name)] = (last["since"] < last["time"]).fill_null(False)
    notes = [note for sheet in sheets for note in sheet.notes]
    notes.append(f"a long table: {len(once):,} readings became {len(rows):,} rows")
    if task.step_minutes:
        notes.append(
            f"a row holds the last readings of {task.step_minutes} min; step_minutes = 0 gives each moment one"
        )
    notes += [f"left out readings {why}: {count:,}" for why, count in counts.items() if count]
    at: Any = "at " + rows["spelt"]
    dialect = {fact: value for sheet in sheets for fact, value in sheet.dialect.items() if fact != "decimal"}
    pivoted = replace(sheets[0], source=source, columns=by_key(columns, source), rows=at, notes=notes, dialect=dialect)
    return replace(pivoted, times=rows["time"], held=held, guessed=False)


def _joined(tags: list[str]) -> pl.Expr:
    return pl.concat_str((pl.col(tag).fill_null("") for tag in tags), separator="/") if tags else pl.lit("")
