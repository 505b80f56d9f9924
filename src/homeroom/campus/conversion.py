"""From one room's sheets to its table. Each row is read by the task's schema and its own cells."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
import polars as pl

from homeroom.campus import quantities
from homeroom.campus.cells import TRUTHS, as_text, clean, identifier, parse_number, person_id, translate
from homeroom.campus.names import key, listing, named_for, suggestion, usual_role
from homeroom.campus.repeats import overlaps, without_repeats
from homeroom.campus.schema import Category, Number, Task
from homeroom.campus.settings import FILE_NAME, Settings, TaskSettings
from homeroom.campus.sheet import Sheet
from homeroom.campus.table import DEVICE, GROUP, LABEL, PERSON, TIME, Table
from homeroom.campus.time_columns import time_columns
from homeroom.campus.times import Kin, read_times
from homeroom.errors import HomeroomError

_MOST_SUMMARIES = 6  # rows
_FEW = 1024  # rows; beside more, the calls that read them count for little


class NoReadings(HomeroomError):
    """Of one room and task. The others go on without it."""


def build_table(
    sheets: list[Sheet], task: Task, declared: TaskSettings, source: str, *, for_scoring: bool
) -> tuple[Table, list[str]]:
    """The table, and notes on what was left out."""
    task = quantities.with_declared_limits(task, declared)
    features = [_features(sheet, task) for sheet in sheets]
    taken = {key(name) for name in (task.label or "label", task.group, *declared.ignore) if name}
    free, when = [], []
    for sheet, own in zip(sheets, features, strict=True):
        used = taken | {key(column.name) for column in own.values()}
        free.append([column.name for found, column in sheet.columns.items() if found not in used])
        others = [name for name in free[-1] if key(name) not in map(key, task.ids)]
        when.append(time_columns(sheet, task.time, task.time_of_day, others) if task.time else [])
    kin = Kin([(sheet, columns[0]) for sheet, columns in zip(sheets, when, strict=True) if columns])
    frames, carried, failed = [], [], set[tuple[str, str]]()
    for sheet, own, names, columns in zip(sheets, features, free, when, strict=True):
        numeric = [number.name for number in task.numbers if number.name in own]
        label = sheet.get(task.label) if task.kind == "regression" else None
        sheet.settle_decimal([*map(own.__getitem__, numeric), *([] if label is None else [label])])
        person, device = (_role(sheet, role, getattr(task, role), names) for role in ("person", "device"))
        roles = {
            LABEL: _labels(sheet, task, for_scoring),
            TIME: sheet.times,
            PERSON: None if person is None else translate(person, person_id),
            DEVICE: None if device is None else translate(device, identifier),
            GROUP: _groups(sheet, task),
        }
        if columns and sheet.times is None:
            series = [ids for ids in (roles[PERSON], roles[DEVICE]) if ids is not None]
            roles[TIME] = read_times(sheet, columns, series, kin)
        frames.append(_frame(sheet, own, task, declared, roles))
        for name, codes in sheet.failed.items():
            whose = frames[-1].filter(codes).select(pl.coalesce(DEVICE, PERSON, pl.lit("")).unique()).to_series()
            failed.update((one, name) for one in whose)
        carried.append(_carried(sheet, task, names, [*columns, person, device]))
        if columns and not for_scoring and (summaries := _summaries(frames[-1], columns[0])) is not None:
            sheet.notes.append(f"left out rows of units or totals: {summaries.sum():,}")
            frames[-1], carried[-1] = frames[-1].filter(~summaries), carried[-1].filter(~summaries)

    heights = [len(frame) for frame in frames]
    notes = [f"{sheet.source}: {note}" if len(sheets) > 1 else note for sheet in sheets for note in sheet.notes]
    table = Table(
        task, source, _stack(frames, heights), _stack(carried, heights), _held(sheets, heights, task), frozenset(failed)
    )
    if for_scoring:
        return table, notes
    if all(table.frame[name].null_count() == len(table) for name in task.feature_names):
        blank = listing(task.feature_names)
        raise NoReadings(
            f"{source} has no readings: every cell of {blank} is empty or a failed reading. Check its sensor, and "
            "export it again."
        )
    if len(sheets) > 1 and task.time:
        rows = len(table)
        table = without_repeats(table, heights)
        notes += [f"left out rows that overlapping files repeat: {rows - len(table):,}"] if len(table) < rows else []
    if len(sheets) > 1 and not task.time:
        notes += overlaps(frames, sheets)
    if empty := [
        n.name for n in task.numbers if table.frame[n.name].null_count() == len(table) and n.name in features[0]
    ]:
        notes.append(f"columns with no readings: {listing(empty)}")
    for role, name in (("time", TIME), ("person", PERSON), ("label", LABEL)):
        if getattr(task, role) and (count := table.frame[name].null_count()):
            notes.append(f"rows kept without a {role}: {count:,}")
    return table, notes


def as_it_stands(part: object, task: Task, declared: TaskSettings, settings: Settings, source: str) -> Table | None:
    """The table of a few rows with the task's numbers, all finite, and nothing else. Reading would change nothing."""
    roles = task.time, task.person, task.device, task.label, task.group, task.ids
    if not isinstance(part, pl.DataFrame) or len(part) > _FEW or any(roles) or task.categories or task.consent:
        return None
    if declared.columns or declared.ignore or settings.missing or part.width != len(task.numbers):
        return None
    places = {
        name: at
        for at, (name, dtype) in enumerate(zip(part.columns, part.dtypes, strict=True))
        if type(dtype) is pl.Float64
    }
    order = [places.get(one.name, -1) if one.type == "number" and not one.failed else -1 for one in task.numbers]
    if -1 in order:
        return None
    if not np.isfinite(numbers := part.to_numpy(order="c").take(order, axis=1)).all():
        return None
    table = Table(task, source, part.hstack(_no_roles(settings.timezone, len(part))), pl.DataFrame())
    vars(table).update(numbers=numbers, labels=np.full(len(part), np.nan), blank=np.zeros(len(part), bool))
    return table


@lru_cache(maxsize=4)
def _no_roles(zone: str, rows: int) -> list[pl.Series]:
    return [_nulls(dtype, rows).alias(name) for name, dtype in _role_types(zone).items()]


@lru_cache
def _role_types(zone: str) -> dict[str, pl.DataType]:
    return {
        LABEL: pl.Float64(),
        TIME: pl.Datetime("us", zone),
        PERSON: pl.String(),
        DEVICE: pl.String(),
        GROUP: pl.Int32(),
    }


def _features(sheet: Sheet, task: Task) -> dict[str, pl.Series]:
    """The sheet's column for each feature that it has: of the same name, else of the same stem."""
    names = task.feature_names
    found = {name: column for name in names if (column := sheet.get(name)) is not None}
    if len(found) < len(names):
        exact = set(map(key, names))
        stems = {quantities.stem(column.name): column for one, column in sheet.columns.items() if one not in exact}
        scales = {number.name: number.scale for number in task.numbers}
        for name in (name for name in names if name not in found and quantities.stem(name) in stems):
            column = stems[quantities.stem(name)]
            if scales.get(name) or quantities.scale_of(name) == quantities.scale_of(column.name):
                found[name] = stems.pop(quantities.stem(name))
    return found


def _summaries(frame: pl.DataFrame, dates: pl.Series) -> pl.Series | None:
    """The first or last rows, if they have no time, id or label, as rows of means do. They are no units of privacy."""
    if len(frame) < 4 or not frame[TIME].has_nulls():
        return None
    bare = frame.select(pl.all_horizontal(pl.col(TIME, PERSON, DEVICE, LABEL).is_null())).to_series()
    bare &= ~as_text(dates).str.contains(r"\S").fill_null(False)
    ends = bare.cum_min() | bare.cum_min(reverse=True)
    return ends if 0 < ends.sum() <= min(_MOST_SUMMARIES, len(frame) / 3) else None


def _role(sheet: Sheet, role: str, name: str | None, free: list[str]) -> pl.Series | None:
    """The task's column for a role or, in a file that lacks it, one with another usual name."""
    column = sheet.get(name)
    if column is None and name and (others := named_for(role, free)):
        sheet.notes.append(f"took column {others[0]!r} as the {role}, since there is no {name!r}")
        return sheet.get(others[0])
    return column


@lru_cache(maxsize=16)
def _shared_nulls(dtype: pl.DataType) -> pl.Series:
    return pl.Series([None], dtype=dtype).new_from_index(0, 2**16)


def _nulls(dtype: pl.DataType, rows: int) -> pl.Series:
    """Tables share one buffer where they can, since five empty roles weigh as much as six columns of readings."""
    shared = _shared_nulls(dtype)
    return shared.slice(0, rows) if rows <= len(shared) else shared.new_from_index(0, rows)


def _frame(
    sheet: Sheet, own: dict[str, pl.Series], task: Task, declared: TaskSettings, roles: dict[str, pl.Series | None]
) -> pl.DataFrame:
    warming = _warming_up(sheet, own, task)
    columns = {number.name: _readings(sheet, own.get(number.name), task, number, warming) for number in task.numbers}
    columns |= {one.name: _categories(sheet, own.get(one.name), declared, one) for one in task.categories}
    if (lacking := [name for name, column in columns.items() if column is None]) and len(sheet):
        if len(lacking) == len(columns):
            raise HomeroomError(
                f"{sheet.source} has none of the columns of task {task.name!r} ({listing(lacking)}), "
                f"but {listing(sheet.names)}. Rename its columns, or give the file its own task's name."
            )
        sheet.notes.append(f"absent columns, read as missing: {listing(lacking)}")
    dtypes = dict.fromkeys((number.name for number in task.numbers), pl.Float64()) | _role_types(
        sheet.settings.timezone
    )
    return pl.DataFrame(
        [
            (_nulls(dtypes.get(name, pl.String()), len(sheet)) if one is None else one).alias(name)
            for name, one in (columns | roles).items()
        ]
    )


def _carried(sheet: Sheet, task: Task, free: list[str], roles: list[pl.Series | None]) -> pl.DataFrame:
    spelt = {key(name): name for name in (task.time, task.time_of_day, task.person, task.device, *task.ids) if name}
    found = [key(column.name) for column in roles if column is not None]
    found += [key(name) for name in free if key(name) in spelt or usual_role(name)[0]]
    if extra := [name for name in free if key(name) not in found]:
        sheet.notes.append(f"columns that the task does not have, left out: {listing(extra)}")
    return pl.DataFrame({spelt.get(name, sheet.columns[name].name): sheet.columns[name] for name in found})


def _values(sheet: Sheet, column: pl.Series, problem: str, *, binary: bool = False) -> pl.Series:
    """Finite numbers or nulls. True and false count only in a column with no other number than 0 and 1."""
    numbers = sheet.numbers(column)
    values = numbers.values
    if not math.isfinite(values.sum()):
        if count := values.is_infinite().sum():
            sheet.notes.append(f"infinite values of {column.name!r}, read as missing: {count:,}")
        values = values.set(~values.is_finite().fill_null(True), None)
    if not (numbers.words or binary):
        return values
    other = (values != 0) & (values != 1)
    truths = {word: TRUTHS[clean(word).lower()] for word in numbers.words if clean(word).lower() in TRUTHS}
    if binary and other.any():
        sheet.refuse(column, other, problem)
    if wrong := [word for word in numbers.words if word not in truths or other.any()]:
        sheet.refuse(column, as_text(column).is_in(wrong), problem)
    return values.fill_null(translate(column, truths.get, pl.Float64)) if truths else values


def _warming_up(sheet: Sheet, own: dict[str, pl.Series], task: Task) -> np.ndarray | None:
    """The rows in which CO2 or humidity is a failed 0. A sensor that is warming up gives 0 °C with it."""
    zeros = [
        sheet.numbers(own[number.name]).values.to_numpy() == 0
        for number in task.numbers
        if number.quantity in ("co2", "humidity") and 0 in number.failed and number.name in own
    ]
    return reduce(operator.or_, zeros) if zeros else None


@lru_cache(maxsize=64)
def _no_number(task: str, binary: bool) -> str:
    return (
        f"is not {'true or false' if binary else 'a number'}, as this column is in task {task!r}. Correct the cell, "
        f'list it under `missing` in {FILE_NAME}, or train with the column\'s `type` set to "category".'
    )


def _readings(
    sheet: Sheet, column: pl.Series | None, task: Task, number: Number, warming: np.ndarray | None
) -> pl.Series | None:
    if column is None:
        return None
    binary = number.type == "boolean"
    values = _values(sheet, column, _no_number(task.name, binary), binary=binary)
    missing = [code for text in sheet.settings.missing if (code := parse_number(text, ".")) is not None]
    if not (missing or number.failed):
        return values
    scale = number.scale and (quantities.scale_of(column.name) or number.scale)
    failed = _among(values, [*missing, *(code for code in number.failed if scale == number.scale or code < 0)])
    if scale and warming is not None:
        failed |= warming & _among(values, [0.0, 32.0] if scale == "°F" else [0.0])
    if scale and number.scale and scale != number.scale:
        values = pl.Series(quantities.converted(values, scale, number.scale), nan_to_null=True)
        failed |= _among(values, number.failed)
        sheet.notes.append(f"converted {column.name!r} to {number.scale}")
    if count := np.count_nonzero(failed):
        sheet.failed[number.name] = pl.Series(failed)
        sheet.notes.append(f"failed readings of {column.name!r}, read as missing: {count:,}")
        return values.set(sheet.failed[number.name], None)
    return values


def _among(values: pl.Series, codes: Sequence[float]) -> np.ndarray:
    return (values.to_numpy() == np.reshape(codes, (-1, 1))).any(axis=0)


def _match(sheet: Sheet, column: pl.Series, values: tuple[str, ...]) -> pl.Series:
    """Each cell in its declared spelling, else in a plain one; null where it says that it is missing."""
    loose = {person_id(value) or value: value for value in values}

    def meaning(cell: str) -> str | None:
        if cell in values:
            return cell
        if declared := loose.get(person_id(cell) or cell.strip()):
            return declared
        return None if clean(cell).lower() in sheet.missing else identifier(cell)

    return translate(column, meaning)


def _categories(sheet: Sheet, column: pl.Series | None, declared: TaskSettings, category: Category) -> pl.Series | None:
    if column is None:
        return None
    text = _match(sheet, column, category.values or ())
    present = len(text) - text.null_count()
    if category.values:
        if count := (~text.is_in(category.values)).sum():
            sheet.notes.append(f"values of {column.name!r} outside its `categories`: {count:,}")
    elif present >= 10 and key(category.name) not in [key(n) for n, told in declared.columns.items() if told.type]:
        # A few cells may well be codes such as 3 among 3A and 3B; a whole file of numbers is another column.
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() == text.null_count():
            mend = 'Restore the column, or set its `type` to "category" if these numbers are its values.'
            sheet.refuse(column, numbers.is_not_null(), f"is a number, but this column has held text. {mend}")
    return text


def _positions(sheet: Sheet, column: pl.Series, values: tuple[str, ...]) -> tuple[pl.Series, pl.Series]:
    """Each cell's index in `values`, and whether it holds something else."""
    text = _match(sheet, column, values)
    positions = translate(text, {value: i for i, value in enumerate(values)}.get, pl.Int32)
    return positions, positions.is_null() & text.is_not_null()


def _groups(sheet: Sheet, task: Task) -> pl.Series | None:
    if (column := sheet.get(task.group)) is None:
        return None
    positions, outside = _positions(sheet, column, task.groups)
    if outside.any():
        sheet.notes.append(f"rows kept whose {column.name!r} is not among the `groups`: {outside.sum():,}")
    return positions


def _labels(sheet: Sheet, task: Task, for_scoring: bool) -> pl.Series | None:
    if (column := sheet.get(task.label or ("label" if for_scoring else None))) is None:
        return None
    if task.kind == "regression":
        return _values(sheet, column, "is not a number, as a regression's label must be. Correct or empty the cell.")
    if task.kind == "classification":
        positions, outside = _positions(sheet, column, task.classes)
        if outside.any():
            near = suggestion(as_text(column).filter(outside)[0], task.classes)
            mend = f"Correct the cell, or add it to `classes` under [tasks.{task.name}] and train again.{near}"
            sheet.refuse(column, outside, f"is not one of the classes ({listing(task.classes)}). {mend}")
        return positions.cast(pl.Float64)
    try:
        mend = 'Correct the cell or, for other labels, set kind = "classification" or "regression".'
        return _values(sheet, column, f"is not 1 (an incident), 0 (normal) or empty. {mend}", binary=True)
    except HomeroomError:
        if task.label:
            raise
        sheet.notes.append(f"column {column.name!r} is not used, since it holds more than 0 and 1")
        return None


def _stack(frames: list[pl.DataFrame], heights: list[int]) -> pl.DataFrame:
    """One frame under another. A column that differs in type between files becomes text."""
    if len(frames) == 1 or not any(frame.width for frame in frames):
        return frames[0]
    dtypes: dict[str, set] = {}
    for frame in frames:
        for name, dtype in frame.schema.items():
            dtypes.setdefault(name, set()).add(dtype)
    mixed = {name for name, found in dtypes.items() if len(found) > 1}
    filled = [
        pl.DataFrame([as_text(column) if column.name in mixed else column for column in frame])
        if frame.width
        else pl.DataFrame({next(iter(dtypes)): _nulls(pl.Null(), height)})
        for frame, height in zip(frames, heights, strict=True)
    ]
    return pl.concat(filled, how="diagonal_relaxed", rechunk=True)


def _held(sheets: list[Sheet], heights: list[int], task: Task) -> pl.DataFrame | None:
    if not any(sheet.held for sheet in sheets):
        return None
    frames = []
    for sheet, height in zip(sheets, heights, strict=True):
        fresh = pl.repeat(False, height, eager=True)
        held = {name: sheet.held.get(key(column.name), fresh) for name, column in _features(sheet, task).items()}
        frames.append(pl.DataFrame({name: held.get(name, fresh) for name in task.feature_names}))
    return pl.concat(frames)
