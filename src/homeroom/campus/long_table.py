"""Long tables, which have a row for each reading, turned into a row for each moment."""

from datetime import timedelta
from typing import Any

import polars as pl

from homeroom.campus.cells import as_text, identifier, person_id, translate
from homeroom.campus.limits import check_shape
from homeroom.campus.names import key, listing, named_for
from homeroom.campus.schema import Task
from homeroom.campus.settings import TaskSettings
from homeroom.campus.sheet import Sheet, by_key
from homeroom.campus.times import Kin, read_times, time_columns
from homeroom.errors import HomeroomError

# The columns with the quantity's name and its value. Those names become public, so `name`, often a pupil's, is no pair.
_PAIRS = [
    ("entity_id", "state"),
    ("_field", "_value"),
    *((name, "value") for name in ("field", "metric", "variable", "quantity", "parameter", "measurement")),
    *((name, value) for name in ("指标", "参数") for value in ("值", "数值")),
]
VALUES = {value for _, value in _PAIRS}
_NOT_TAGS = ("result", "table", "_start", "_stop", "row")


def is_long(sheet: Sheet, declared: TaskSettings, task: Task | None) -> bool:
    if not (declared.pivot and (found := pair(sheet))):
        return False
    if task and key(found[1].name) in map(key, task.feature_names):
        return False  # it was trained as it stands
    return bool(time_columns(sheet, declared.time, sheet.names))


def pair(sheet: Sheet) -> list[pl.Series]:
    """The columns of the quantity's name and its value, if the sheet has both."""
    return next(([sheet.columns[n] for n in both] for both in _PAIRS if sheet.columns.keys() >= set(both)), [])


def _readings(sheet: Sheet, declared: TaskSettings, aliases: dict[str, str], kin: Kin) -> pl.DataFrame:
    """Columns `time`, `spelt`, `name`, `value` and `label`, and the sheet's other columns behind a `+`."""
    name, value = pair(sheet)
    when = time_columns(sheet, declared.time, sheet.names)
    label = sheet.get(declared.label or "label")
    taken = [name, value, *when, label]
    if key(name.name) == "_field" and (better := sheet.columns.get("entity_id", sheet.get("_measurement"))) is not None:
        name = as_text(better).zip_with(as_text(name).eq_missing("value"), as_text(name))  # a field that names nothing
    skipped = {*_NOT_TAGS, *map(key, declared.ignore), *(key(column.name) for column in taken if column is not None)}
    people = {key(n) for n in (declared.person, *named_for("person", sheet.names)) if n}
    tags = {
        f"+{tag}": translate(column, person_id if tag in people else identifier)
        for tag, column in sheet.columns.items()
        if tag not in skipped
    }
    name = translate(name, lambda text: aliases.get(key(text), text.strip()) or None)
    return pl.DataFrame(
        {
            "time": read_times(sheet, when, [name, *tags.values()], kin),
            "spelt": as_text(when[0]) if len(when) == 1 else as_text(when[0]) + " " + as_text(when[1]),
            "name": name,
            "value": as_text(value).fill_null("-"),  # like `unavailable`, it ends the holding of the value before it
            "label": as_text(value.clear(len(value)) if label is None else label),
            **tags,
        }
    )


def pivot(
    sheets: list[Sheet], declared: TaskSettings, task: Task | None, aliases: dict[str, str], source: str
) -> Sheet:
    """One sheet from all of a room's long files, in order of time, each value held for up to `hold_minutes`."""
    dates = [time_columns(sheet, declared.time, sheet.names)[0] for sheet in sheets]
    kin = Kin(dates)
    given = pl.concat([_readings(sheet, declared, aliases, kin) for sheet in sheets], how="diagonal")
    placed = given.drop_nulls(["time", "name"])
    tags = [column[1:] for column in given.columns if column[0] == "+"]
    roles = {*(key(name) for name in (declared.person, declared.group) if name), *named_for("person", tags)} & {*tags}
    device = task.device if task else declared.device
    apart = [tag for tag in map(key, (device or "").split("/")) if tag in tags]
    # A tag with several values for one quantity, such as a host, separates series. Others, such as a unit, do not.
    for tag in sorted({*tags} - roles - {*apart}):
        if (placed.group_by("name").agg(n=pl.col(f"+{tag}").n_unique())["n"] > 1).any():
            if placed[f"+{tag}"].n_unique() > max(100, len(placed) / 2):
                raise HomeroomError(
                    f"{source} is a long table whose column {tag!r} changes from row to row. "
                    "Add it to the task's `ignore`, or set pivot = false."
                )
            apart.append(tag)
    placed = placed.with_columns(series=_joined([*apart, *sorted(roles)]), device=_joined(apart))
    readings = placed.unique(["time", "series", "name"], keep="last")
    same = pl.col("spelt", "device", *(f"+{tag}" for tag in roles)).first()
    rows = placed.group_by("time", "series").agg(same, pl.col("label").drop_nulls().last()).sort("time", "series")
    check_shape(source, len(rows), readings["name"].n_unique())
    columns = [rows["spelt"].alias(dates[0].name), *(rows[f"+{tag}"].alias(tag) for tag in sorted(roles))]
    series = (device or "/".join(apart)) if apart else None
    if series and key(series) not in roles:
        columns.append(rows["device"].alias(series))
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
    notes.append(
        f"a long table: {len(readings):,} readings became {len(rows):,} rows; the quantities' names are public, "
        f"so none may name a pupil: {listing(sorted(readings['name'].unique()))}"
    )
    counts = {"without a time or a name": len(given) - len(placed), "repeated": len(placed) - len(readings)}
    notes += [f"left out readings {why}: {count:,}" for why, count in counts.items() if count]
    at: Any = "at " + rows["spelt"]
    return Sheet(source, by_key(columns, source), at, sheets[0].settings, notes, rows["time"], series, held)


def _joined(tags: list[str]) -> pl.Expr:
    return pl.concat_str((pl.col(f"+{tag}").fill_null("") for tag in tags), separator="/") if tags else pl.lit("")
