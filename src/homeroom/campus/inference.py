"""Drafting a task's features, and which of them are public. After this, no row has a say in how another is read."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import groupby

import polars as pl

from homeroom.campus import quantities
from homeroom.campus.cells import TRUTHS, as_text, clean, person_id
from homeroom.campus.limits import check_size
from homeroom.campus.names import is_entity, is_personal, key, listing, usual_role, words
from homeroom.campus.roles import Rooms
from homeroom.campus.schema import Category, Number, Task, Unit
from homeroom.campus.settings import ColumnSettings, TaskSettings
from homeroom.campus.sheet import Numbers, Sheet
from homeroom.campus.table import DEVICE, GROUP, LABEL, PERSON, TIME
from homeroom.errors import HomeroomError

Cells = list[tuple[str, Sheet, pl.Series]]  # one column, in each room's each sheet that has it
Feature = Number | Category
_ROLES = ("label", "time", "time_of_day", "person", "device", "group")


def draft_task(
    roles: Task, rooms: Rooms, declared: TaskSettings, *, is_declared: bool, is_public: bool
) -> tuple[Task, dict[str, Task], list[str]]:
    """The task, the task of each room that has further columns, and notes. Nothing in them is a value from a row."""
    columns, notes = _columns(rooms), list[str]()
    check_size(f"Task {roles.name!r}, over all its files,", "columns", len(columns))
    labels = columns.get("label", [])
    if not is_declared and labels and all(_binary(sheet.numbers(column)) for _, sheet, column in labels):
        roles = roles.model_copy(update={"label": labels[0][2].name})
        notes.append(f"took column {roles.label!r} as the label")
    if labels and key(roles.label or "") != "label" and "label" not in map(key, declared.ignore):
        notes.append(f"column {labels[0][2].name!r} is not used; to learn it, set the task's `kind` and `label`")
    if not (features := _features(roles, columns, declared)):
        sheet = next(iter(rooms.values()))[0]
        raise HomeroomError(
            f"{sheet.source} has no readings, only times, ids and labels ({listing(sheet.names)}). "
            f"Export it with its readings, or give a column a `type` under [tasks.{roles.name}.columns]."
        )
    told = {key(column): settings for column, settings in declared.columns.items()}
    typed = {found for found, settings in told.items() if settings.declared_type}
    if texts := [one.name for one in features if isinstance(one, Category) and key(one.name) not in typed]:
        notes.append(f"columns of text, read as categories: {listing(texts)}")

    common = {found: not is_public or _is_common(cells, rooms, roles) for found, cells in features.items()}
    public = [one for one in features if key(one.name) in told or common[one]]
    unit, why = unit_of(roles, [one.name for one in public], declared)
    if not (is_public and public):
        unit, why = "kept", "no column is in most of its rooms" if is_public else "only one room has it"
    notes += [f"kept in its rooms, since {why}"] if why else []
    ids = tuple(name for name in roles.ids if key(name) in columns and _is_common(columns[key(name)], rooms, roles))
    label_range = told.get(key(roles.label or ""), ColumnSettings()).range
    task = _with(roles.model_copy(update={"unit": unit, "ids": ids, "label_range": label_range}), public)
    own = {}
    for room in rooms:
        further = [one for one, cells in features.items() if one not in public and room in {c[0] for c in cells}]
        further_ids = [n for n in roles.ids if n not in ids and room in {c[0] for c in columns.get(key(n), ())}]
        if further or further_ids:
            own[room] = _with(task.model_copy(update={"ids": (*ids, *further_ids)}), further)
    return task, own, notes


def with_own_columns(task: Task, roles: Task, sheets: list[Sheet], declared: TaskSettings) -> Task:
    """A known task, and the further columns of a room that is new to it. `roles` are drafted from that room."""
    known = {*map(key, task.feature_names), *map(quantities.stem, task.feature_names)}
    columns = {
        found: cells
        for found, cells in _columns({"": sheets}).items()
        if known.isdisjoint((found, quantities.stem(cells[0][2].name))) and found not in _taken(task, declared)
    }
    return _with(task, list(_features(roles, columns, declared)))


def unit_of(task: Task, readings: Collection[str], declared: TaskSettings) -> tuple[Unit, str | None]:
    """The unit of privacy, and the reason if the task is kept in its rooms for want of one."""
    if task.impersonal:
        return "row", None
    mend = 'give it a column of pupils, or set unit = "row" if its rows are not about people'
    as_categories = [name for name, told in declared.columns.items() if told.declared_type == "category"]
    if not task.person and (hidden := list(filter(is_personal, (*declared.ignore, *as_categories)))):
        return "kept", f"its column of pupils, {hidden[0]!r}, is ignored or learnt from; {mend}"
    of_a_body = declared.unit == "person" or any(map(quantities.is_of_a_body, readings))
    of_a_body |= any(told.quantity == "heart-rate" for told in declared.columns.values())
    of_a_body |= quantities.named_quantity(task.name) == "heart-rate" or "steps" in words(task.name)
    # An id that merely numbers the rows cannot tell whose they are.
    if task.identity and not (of_a_body and task.local_ids and usual_role(task.identity)[1] > 2):
        return "person", None
    return ("kept", f"it has readings of people and no id; {mend}") if of_a_body else ("row", None)


def _with(task: Task, features: list[Feature]) -> Task:
    numbers = tuple(one for one in features if isinstance(one, Number))
    categories = tuple(one for one in features if isinstance(one, Category))
    return task.model_copy(update={"numbers": task.numbers + numbers, "categories": task.categories + categories})


def _columns(rooms: Rooms) -> dict[str, Cells]:
    """In the order of their names. Names with one stem are one column, unless a sheet has two of them."""
    sheets = [(room, sheet) for room, own in rooms.items() for sheet in own]
    twice = {one for _, sheet in sheets for one, n in Counter(map(quantities.stem, sheet.names)).items() if n > 1}
    columns: dict[str, Cells] = {}
    for room, sheet in sheets:
        for found, column in sheet.columns.items():
            stem = quantities.stem(column.name)
            columns.setdefault(found if stem in twice else stem, []).append((room, sheet, column))
    return dict(sorted(columns.items(), key=lambda item: key(item[1][0][2].name)))


def _taken(roles: Task, declared: TaskSettings) -> set[str]:
    named = [name for role in _ROLES if (name := getattr(roles, role))]
    return {*map(key, [*named, *roles.ids, *declared.ignore]), "label"}


def _features(roles: Task, columns: dict[str, Cells], declared: TaskSettings) -> dict[Feature, Cells]:
    told, taken, typed = {key(n): one for n, one in declared.columns.items()}, _taken(roles, declared), []
    for cells in columns.values():
        names = list(dict.fromkeys(column.name for _, _, column in cells))
        # Of several spellings: the declared one, else one in Celsius.
        name = min(names, key=lambda name: (key(name) not in told, quantities.scale_of(name) == "°F"))
        settings = told.get(key(name), ColumnSettings())
        if taken.isdisjoint(map(key, names)) and (settings.declared_type or not usual_role(name)[0]):
            name = name if key(name) in told or len(set(map(key, names))) == 1 else quantities.without_serials(name)
            typed.append((name, settings, _type(name, settings, cells), cells))
    # Whether a column is a known quantity goes by its values, and those by the decimal mark.
    numeric = [(sheet, column) for *_, kind, cells in typed if kind == "number" for _, sheet, column in cells]
    for _, alike in groupby(sorted(numeric, key=lambda cell: id(cell[0])), key=lambda cell: id(cell[0])):
        sheets, own = zip(*alike, strict=True)
        sheets[0].settle_decimal(own)
    return {_feature(name, settings, kind, cells): cells for name, settings, kind, cells in typed}


def _is_common(cells: Cells, rooms: Rooms, roles: Task) -> bool:
    """Whether most of the task's rooms, and more than one person, have values in a column."""
    filled = [(room, sheet, column) for room, sheet, column in cells if column.null_count() < len(column)]
    # A column that is empty everywhere tells of nobody.
    if 2 * len({room for room, _, _ in filled or cells}) <= len(rooms):
        return False
    if not roles.identity:
        return len(rooms) > 1 or not is_entity(cells[0][2].name)

    def has_several(parts: Iterable[tuple[Sheet, pl.Series | None]]) -> bool:
        people = set[str | None]()
        for sheet, column in parts:
            if (ids := sheet.get(roles.identity)) is not None:
                ids = ids if column is None else ids.filter(column.is_not_null())
                people |= {person_id(cell) for cell in as_text(ids.drop_nulls().unique().head(9))}
                if len(people) > 1:
                    return True
        return not people

    everyone = [(sheet, None) for own in rooms.values() for sheet in own]
    return has_several((sheet, column) for _, sheet, column in filled) or not has_several(everyone)


def _binary(numbers: Numbers) -> bool:
    truths = all(clean(word).lower() in TRUTHS for word in numbers.words)
    return truths and numbers.values.drop_nans().drop_nulls().is_in([0.0, 1.0]).all()


def _type(name: str, declared: ColumnSettings, cells: Cells) -> str:
    # Names that would collide with the role columns, or that polars reads as patterns.
    if name in (LABEL, TIME, PERSON, DEVICE, GROUP) or re.fullmatch(r"\*|\^.*\$", name):
        raise HomeroomError(f"{cells[0][1].source}: a column cannot be called {name!r}. Rename it.")
    if declared.declared_type:
        return declared.declared_type
    read = [sheet.numbers(column) for _, sheet, column in cells]
    worded = [sum(numbers.words.values()) for numbers in read]
    counts = [len(numbers.values) - numbers.values.null_count() for numbers in read]
    if (any(worded) or any(column.dtype == pl.Boolean for _, _, column in cells)) and all(map(_binary, read)):
        return "boolean"
    # If one file has only numbers, words in another are a mistake to report, not a reason to hash every number.
    mostly_words = sum(worded) >= max(1, sum(counts))
    return (
        "category" if mostly_words and not any(n and not w for n, w in zip(counts, worded, strict=True)) else "number"
    )


def _feature(name: str, declared: ColumnSettings, kind: str, cells: Cells) -> Feature:
    if kind == "category":
        return Category(name=name, values=declared.categories)
    if kind == "boolean":
        return Number(name=name, type="boolean", range=(0, 1))
    values = [sheet.numbers(column).values for _, sheet, column in cells]
    if (declared.quantity or quantities.named_quantity(name)) == "temperature":
        values = _in_one_scale(name, declared, cells, values)
    return quantities.describe(name, declared, values)


def _in_one_scale(name: str, declared: ColumnSettings, cells: Cells, values: list[pl.Series]) -> list[pl.Series]:
    """Temperatures in the scale of `name`. Where rooms plainly differ in scale and no header says so, stop."""
    target, unstated, found = quantities.scale_of(name) or "°C", dict[bool, str](), []
    for (_, sheet, column), own in zip(cells, values, strict=True):
        scale = quantities.scale_of(column.name)
        found.append(pl.Series(quantities.converted(own, scale, target)) if scale not in (None, target) else own)
        # A few readings may be a heater's, or a sensor in the sun.
        if scale != "°F" and own.count() >= 20 and quantities.is_usual("temperature", own, "°F"):
            unstated.setdefault(True, sheet.source)
        elif scale or quantities.is_usual("temperature", own):
            unstated.setdefault(False, sheet.source)
    if len(unstated) > 1 and declared.quantity is None:
        raise HomeroomError(
            f"{unstated[True]}: column {name!r} seems to be in Fahrenheit, unlike in {unstated[False]}. End its name "
            'there with (°F) and it is converted. If it is in Celsius, set its quantity = "temperature".'
        )
    return found
