"""A task's public schema, from its settings and the columns of all rooms' sheets."""

import re
from typing import Any, cast

import polars as pl

from homeroom.campus.cells import TRUTHS, clean
from homeroom.campus.limits import check_size
from homeroom.campus.names import key, listing, named_for, suggestion, usual_role
from homeroom.campus.quantities import describe
from homeroom.campus.schema import Category, Number, Task
from homeroom.campus.settings import FILE_NAME, ColumnSettings, TaskSettings
from homeroom.campus.sheet import Numbers, Sheet
from homeroom.campus.table import DEVICE, GROUP, LABEL, PERSON, TIME
from homeroom.campus.times import CLOCK_NAMES, has_dates, time_columns
from homeroom.errors import HomeroomError

Cells = list[tuple[Sheet, pl.Series]]  # one column, in each sheet that has it
_EPOCH = re.compile(r"^(ts|epoch)$|timestamp|_(at|ts|time|date)$|时间$")


def infer_task(name: str, sheets: list[Sheet], declared: TaskSettings | None) -> tuple[Task, list[str]]:
    """The task, and notes on what was recognised. Nothing in the task is a value from a row."""
    given = declared or TaskSettings()
    columns: dict[str, Cells] = {}
    for sheet in sheets:
        for found, column in sheet.columns.items():
            columns.setdefault(found, []).append((sheet, column))
    check_size(f"Task {name!r}, over all its files,", "columns", len(columns))
    spelt = {found: cells[0][1].name for found, cells in sorted(columns.items())}
    roles = given.roles if given.kind == "anomaly" else {"label": "label"} | given.roles
    _check(name, given, roles, spelt, sheets[0].source)

    told = {key(column): settings for column, settings in given.columns.items()}
    taken = {*map(key, [*roles.values(), *given.ignore]), "label"}
    typed = {found for found, settings in told.items() if settings.declared_type}
    free = [column for found, column in spelt.items() if found not in taken | typed]
    dated = [column for column in free if any(_dated(cells) for _, cells in columns[key(column)][:3])]
    when = [time_columns(sheet, given.time, free) for sheet in sheets]
    found_roles = {
        "time": [pair[0].name for pair in when if pair] + [n for n in dated if not re.search("birth|dob|生", key(n))],
        "person": named_for("person", free),
        "device": [sheet.series for sheet in sheets if sheet.series] + named_for("device", free),
    }
    if declared is None and "label" in columns and all(_binary(s.numbers(c)) for s, c in columns["label"]):
        found_roles["label"] = [spelt["label"]]
    recognised = {role: spelt[key(names[0])] for role, names in found_roles.items() if names and role not in roles}
    roles = {role: spelt[key(column)] for role, column in roles.items()} | recognised
    taken |= set(map(key, roles.values()))
    clocks = {key(column.name) for pair in when for column in pair} | {key(sheet.series or "") for sheet in sheets}
    ids = [n for n in free if key(n) not in taken and (usual_role(n)[0] or n in dated or key(n) in clocks)]
    taken |= set(map(key, ids))

    features = [
        _feature(column, told.get(found, ColumnSettings()), columns[found])
        for found, column in spelt.items()
        if found not in taken
    ]
    if not features:
        raise HomeroomError(
            f"{sheets[0].source} has no readings, only times, ids and labels ({listing(spelt.values())}). "
            f"Export it with its readings, or give a column a `type` under [tasks.{name}.columns]."
        )
    notes = [f"took column {column!r} as the {role}" for role, column in recognised.items()]
    notes += [f"ids and times that are not learnt from: {listing(ids)}"] if ids else []
    if texts := [f.name for f in features if isinstance(f, Category) and key(f.name) not in typed]:
        notes.append(f"columns of text, read as categories: {listing(texts)}")
    if "label" in columns and key(roles.get("label", "")) != "label" and "label" not in map(key, given.ignore):
        notes.append(f"column {spelt['label']!r} is not used; to learn it, set the task's `kind` and `label`")
    task = Task(
        name=name,
        kind=given.kind,
        numbers=tuple(feature for feature in features if isinstance(feature, Number)),
        categories=tuple(feature for feature in features if isinstance(feature, Category)),
        classes=given.classes or (),
        groups=given.groups or (),
        label_range=told.get(key(roles.get("label", "")), ColumnSettings()).range,
        ids=tuple(ids),
        **cast(dict[str, Any], roles),
    )
    return task, notes


def is_reading(declared: TaskSettings, task: Task | None, name: str) -> bool:
    """Whether a column that holds only numbers is sure to be read as numbers, so that their spelling plays no part."""
    found = key(name)
    if usual_role(name)[0] or found in CLOCK_NAMES:
        return False
    if task:
        return any(key(number.name) == found and number.type == "number" for number in task.numbers)
    special = ["label", *declared.roles.values(), *declared.ignore]
    for column, told in declared.columns.items():
        special += [*told.aliases, *([] if told.declared_type in (None, "number") else [column])]
    return found not in map(key, special) and not _EPOCH.search(found)


def _check(name: str, given: TaskSettings, roles: dict[str, str], spelt: dict[str, str], source: str) -> None:
    where = f"{FILE_NAME}, [tasks.{name}]"
    for needed, lacking in (("classes", given.kind == "classification"), ("groups", given.group)):
        if lacking and not getattr(given, needed):
            raise HomeroomError(
                f"{where} does not list its `{needed}`. They become public, so they are never taken from the rows "
                "unasked. Add them; `homeroom init` drafts the list."
            )
    for setting, column in [*roles.items(), *(("columns", column) for column in given.columns)]:
        if key(column) not in spelt:
            mend = suggestion(column, spelt.values()) or f" Name one of {listing(spelt.values())}."
            raise HomeroomError(f"{where}: `{setting}` is {column!r}, which no room has (see {source}).{mend}")


def _dated(column: pl.Series) -> bool:
    """Whether a column holds moments: dates under any name, or epochs under a name such as `ts` or `created_at`."""
    if _EPOCH.search(key(column.name)):
        first = column.drop_nulls().head(20).cast(pl.String).cast(pl.Float64, strict=False).drop_nulls()
        if len(first) and (first > 9e8).all():
            return True
    return column.dtype == pl.Time or has_dates(column)


def _truths(numbers: Numbers) -> bool:
    return all(clean(word).lower() in TRUTHS for word in numbers.words)


def _binary(numbers: Numbers) -> bool:
    return _truths(numbers) and numbers.values.drop_nans().drop_nulls().is_in([0.0, 1.0]).all()


def _feature(name: str, declared: ColumnSettings, cells: Cells) -> Number | Category:
    # Names that would collide with the role columns, or that polars reads as patterns.
    if name in (LABEL, TIME, PERSON, DEVICE, GROUP) or re.fullmatch(r"\*|\^.*\$", name):
        raise HomeroomError(f"{cells[0][0].source}: a column cannot be called {name!r}. Rename it.")
    kind = declared.declared_type
    read = [] if kind == "category" else [sheet.numbers(column) for sheet, column in cells]
    if kind is None:
        words = [sum(numbers.words.values()) for numbers in read]
        counts = [len(numbers.values) - numbers.values.null_count() for numbers in read]
        if (any(words) or any(column.dtype == pl.Boolean for _, column in cells)) and all(map(_binary, read)):
            kind = "boolean"
        # If one file has only numbers, words in another are a mistake to report, not a reason to hash every number.
        elif sum(words) >= max(1, sum(counts)) and not any(n and not w for n, w in zip(counts, words, strict=True)):
            kind = "category"
    if kind == "category":
        return Category(name=name, values=declared.categories)
    if kind == "boolean":
        return Number(name=name, type="boolean", range=(0, 1))
    return describe(name, declared, [numbers.values for numbers in read])
