"""From one room's sheets to its table, laid out by the task's schema."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from homeroom.campus.cells import TRUTHS, as_text, clean, identifier, parse_number, person_id, translate
from homeroom.campus.names import key, listing, named_for, suggestion, usual_role
from homeroom.campus.schema import Category, Number, Task
from homeroom.campus.settings import FILE_NAME, Settings, TaskSettings
from homeroom.campus.sheet import Sheet
from homeroom.campus.table import DEVICE, GROUP, LABEL, PERSON, TIME, Table
from homeroom.campus.times import Kin, read_times, time_columns
from homeroom.errors import HomeroomError

_OVERLAP = 20  # rows in the same order


def build_table(
    sheets: list[Sheet], task: Task, declared: TaskSettings, source: str, *, for_scoring: bool
) -> tuple[Table, list[str]]:
    """The table, and notes on what was left out."""
    features = set(map(key, task.feature_names))
    taken = features | {key(name) for name in (task.label or "label", task.group, *declared.ignore) if name}
    free = [[column.name for found, column in sheet.columns.items() if found not in taken] for sheet in sheets]
    when = [time_columns(s, task.time, names) if task.time else [] for s, names in zip(sheets, free, strict=True)]
    kin = Kin([columns[0] for columns in when if columns])
    frames, carried = [], []
    for sheet, names, columns in zip(sheets, free, when, strict=True):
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
        frames.append(_frame(sheet, task, declared, roles))
        carried.append(_carried(sheet, task, names, [*columns, person, device]))

    notes = [f"{sheet.source}: {note}" if len(sheets) > 1 else note for sheet in sheets for note in sheet.notes]
    table = Table(task, source, _stack(frames, sheets), _stack(carried, sheets), _held(sheets, task))
    if for_scoring:
        return table, notes
    if all(table.frame[name].null_count() == len(table) for name in task.feature_names):
        blank = listing(task.feature_names)
        raise HomeroomError(f"{source} has no readings: every cell of {blank} is empty. Export it again, or remove it.")
    if len(sheets) > 1 and task.time:
        rows = len(table)
        table = _without_repeats(table, [len(sheet) for sheet in sheets])
        notes += [f"left out rows that overlapping files repeat: {rows - len(table):,}"] if len(table) < rows else []
    if len(sheets) > 1 and not task.time:
        notes += _overlaps(frames, sheets)
    if empty := [
        n.name
        for n in task.numbers
        if table.frame[n.name].null_count() == len(table) and sheets[0].get(n.name) is not None
    ]:
        notes.append(f"columns with no readings: {listing(empty)}")
    for role, name in (("time", TIME), ("person", PERSON), ("label", LABEL)):
        if getattr(task, role) and (count := table.frame[name].null_count()):
            notes.append(f"rows kept without a {role}: {count:,}")
    return table, notes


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


def _frame(sheet: Sheet, task: Task, declared: TaskSettings, roles: dict[str, pl.Series | None]) -> pl.DataFrame:
    columns = {number.name: _readings(sheet, task, number) for number in task.numbers}
    columns |= {category.name: _categories(sheet, declared, category) for category in task.categories}
    if (lacking := [name for name, column in columns.items() if column is None]) and len(sheet):
        if len(lacking) == len(columns):
            raise HomeroomError(
                f"{sheet.source} has none of the columns of task {task.name!r} ({listing(lacking)}), "
                f"but {listing(sheet.names)}. Rename its columns, or give the file its own task's name."
            )
        sheet.notes.append(f"absent columns, read as missing: {listing(lacking)}")
    dtypes = dict.fromkeys([*(number.name for number in task.numbers), LABEL], pl.Float64())
    others = {TIME: pl.Datetime("us", sheet.settings.timezone), GROUP: pl.Int32()}
    return pl.DataFrame(
        {
            name: _nulls(dtypes.get(name) or others.get(name, pl.String()), len(sheet)) if column is None else column
            for name, column in (columns | roles).items()
        }
    )


def _carried(sheet: Sheet, task: Task, free: list[str], roles: list[pl.Series | None]) -> pl.DataFrame:
    spelt = {key(name): name for name in (task.time, task.person, task.device, *task.ids) if name}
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


def failed_codes(number: Number, settings: Settings) -> list[float]:
    """The numbers that stand for no reading in this column."""
    return [*number.failed, *(code for text in settings.missing if (code := parse_number(text, ".")) is not None)]


def _readings(sheet: Sheet, task: Task, number: Number) -> pl.Series | None:
    if (column := sheet.get(number.name)) is None:
        return None
    problem = (
        f"is not {'true or false' if number.type == 'boolean' else 'a number'}, as this column is in task "
        f"{task.name!r}. Correct the cell, list it under `missing` in {FILE_NAME}, or train with the column's "
        '`type` set to "category".'
    )
    values = _values(sheet, column, problem, binary=number.type == "boolean")
    if (codes := failed_codes(number, sheet.settings)) and (len(values) > 1 or (len(values) and values[0] in codes)):
        failed = values.is_in(codes).fill_null(False)
        if count := failed.sum():
            sheet.notes.append(f"failed readings of {column.name!r}, read as missing: {count:,}")
            return values.set(failed, None)
    return values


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


def _categories(sheet: Sheet, declared: TaskSettings, category: Category) -> pl.Series | None:
    if (column := sheet.get(category.name)) is None:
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


def _stack(frames: list[pl.DataFrame], sheets: list[Sheet]) -> pl.DataFrame:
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
        else pl.DataFrame({next(iter(dtypes)): _nulls(pl.Null(), len(sheet))})
        for frame, sheet in zip(frames, sheets, strict=True)
    ]
    return pl.concat(filled, how="diagonal_relaxed", rechunk=True)


def _held(sheets: list[Sheet], task: Task) -> pl.DataFrame | None:
    if not any(sheet.held for sheet in sheets):
        return None
    names = task.feature_names
    return pl.concat(
        pl.DataFrame({name: sheet.held.get(key(name), pl.repeat(False, len(sheet), eager=True)) for name in names})
        for sheet in sheets
    )


def _overlaps(frames: list[pl.DataFrame], sheets: list[Sheet]) -> list[str]:
    """Without times, equal rows may be separate readings, so none is dropped. A long, varied run of them is noted."""
    hashes = [frame.drop(LABEL).hash_rows().to_numpy() for frame in frames]
    starts = {i: own[:_OVERLAP] for i, own in enumerate(hashes) if len(set(own[:_OVERLAP])) > _OVERLAP / 2}
    by_first: dict[int, list[int]] = {}
    for i, start in starts.items():
        by_first.setdefault(start[0], []).append(i)
    firsts = np.array(list(by_first), np.uint64)
    for other, own in enumerate(hashes):
        for at in np.flatnonzero(np.isin(own, firsts)):
            for i in by_first[own[at]]:
                if i != other and np.array_equal(starts[i], own[at : at + _OVERLAP]):
                    return [
                        f"{sheets[i].source} starts with rows that {sheets[other].source} also has. Without a time "
                        "column they count twice, so remove them from one file"
                    ]
    return []


def _without_repeats(table: Table, heights: list[int]) -> Table:
    """Count once what several files hold. Equal rows within one file are separate readings, and a later label wins."""
    frame = table.frame
    # Comparing whole rows is slow, so hashes pick the few that are worth it.
    at = (frame.drop(LABEL).hash_rows().is_duplicated() & frame[TIME].is_not_null()).arg_true().to_numpy()
    if not len(at):
        return table
    file = pl.Series(np.searchsorted(np.cumsum(heights), at, side="right"))
    rows = frame[at].select(row=pl.struct([name for name in frame.columns if name != LABEL]), label=LABEL, file=file)
    rows = rows.with_columns(turn=pl.int_range(pl.len()).over("row", "file")).select(
        again=pl.int_range(pl.len()).over("row", "turn") > 0,
        label=pl.col("label").drop_nulls().last().over("row", "turn"),
    )
    relabelled = replace(table, frame=frame.with_columns(frame[LABEL].clone().scatter(at, rows["label"])))
    return relabelled.take(np.delete(np.arange(len(table)), at[rows["again"].to_numpy()]))
