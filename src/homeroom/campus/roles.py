"""Drafting a task's roles: which columns hold its times, its people and its devices, and so its unit of privacy."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from homeroom.campus import long_table, names
from homeroom.campus.cells import as_text
from homeroom.campus.names import is_personal, key, listing, suggestion, usual_role
from homeroom.campus.quantities import is_of_a_body, is_of_a_room, looks_like
from homeroom.campus.schema import FILE, Task
from homeroom.campus.settings import FILE_NAME, TaskSettings
from homeroom.campus.sheet import Sheet
from homeroom.campus.time_columns import drafted_time_columns, holds_clocks, holds_moments
from homeroom.errors import HomeroomError

Rooms = Mapping[str, list[Sheet]]
_ADDRESS = r"(?i)^\s*(\S+@\S+\.\S+|([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})\s*$"
_FEWEST_COUNTED, _FEWEST_NUMBERED = 20, 5  # rows that prove a counter; files without times that are numbered pupils
_FEWEST_REPEATS = 4  # rows for each value, in a column that only its values show to hold ids


@dataclass(frozen=True, eq=False)
class Column:
    """One column, in each sheet of each room that has it."""

    name: str
    cells: dict[str, list[pl.Series]]
    first: bool  # of its file

    @cached_property
    def distinct(self) -> dict[str, pl.Series]:
        return {
            room: pl.concat(as_text(part.unique()) for part in own).drop_nulls().unique()
            for room, own in self.cells.items()
        }

    @cached_property
    def values(self) -> pl.Series:
        return pl.concat(self.distinct.values())

    @property
    def repeats(self) -> float:
        """The rows for each of a room's values."""
        return sum(part.count() for own in self.cells.values() for part in own) / max(len(self.values), 1)

    @property
    def counts_rows(self) -> bool:
        parts = [part for own in self.cells.values() for part in own]
        if not (as_text(parts[0].head(2)).cast(pl.Int64, strict=False).diff() == 1).any():
            return False
        numbers = [as_text(part).cast(pl.Int64, strict=False) for part in parts]
        return all(not part.has_nulls() and (part.diff() == 1).all() for part in numbers)

    @cached_property
    def _is_text(self) -> bool:
        first = next(iter(self.cells.values()))[0]
        return first.dtype == pl.String and first.drop_nulls().head(20).str.contains(r"\p{L}.*\p{L}|^\p{L}").any()

    @property
    def holds_addresses(self) -> bool:
        """Of mail or of devices. A `subject` is one of a study if it holds codes, and else one of lessons."""
        if key(self.name) == "subject":
            return self.values.str.contains(r"\d").all()
        return self._is_text and 2 * self.values.str.contains(_ADDRESS).sum() > len(self.values)

    @property
    def _is_numbered(self) -> bool:
        first = as_text(next(iter(self.cells.values()))[0].drop_nulls().head(20))
        if not first.str.contains(r"^\d{5,}$").all():
            return False
        return self.values.str.contains(r"^\d+$").all() and self.values.str.len_chars().n_unique() == 1

    def holds_names(self, *, one_series: bool) -> bool:
        """Whether its values recur in one room each, as pupils' names and numbers do and a category's values do not.

        In `one_series`, a gauge that seldom moves would pass for such numbers.
        """
        if len(self.cells) < 2 or looks_like(self.name) or names.is_thing(self.name):
            return False
        if not (self._is_text or (not one_series and self._is_numbered)):
            return False
        apart = len(self.values) >= 2 * len(self.cells) and self.values.is_unique().sum() >= 0.8 * len(self.values)
        return apart and self.repeats >= _FEWEST_REPEATS


def draft_roles(name: str, rooms: Rooms, declared: TaskSettings) -> tuple[Task, list[str]]:
    """A task that has no features yet, and notes on what was recognised."""
    columns, sheets = _columns(rooms), [sheet for own in rooms.values() for sheet in own]
    roles: dict[str, Any] = declared.roles if declared.kind == "anomaly" else {"label": "label"} | declared.roles
    typed = {key(column) for column, told in declared.columns.items() if told.declared_type}
    taken = {*map(key, [*roles.values(), *declared.ignore]), "label"} | typed
    free = [column.name for found, column in columns.items() if found not in taken]

    told = declared.time_of_day or declared.time
    when = [drafted_time_columns(sheet, told, [*free, *filter(None, [declared.time])]) for sheet in sheets]
    usual = Counter(tuple(columns[key(column.name)].name for column in pair) for pair in when if pair)
    found: dict[str, Any] = {}
    if usual and not (declared.time and declared.time_of_day):
        found = dict(zip(("time", "time_of_day"), max(usual, key=lambda pair: (len(pair), usual[pair])), strict=False))
        if told and key(told) not in map(key, found.values()):
            found = {}
    long = [
        sheet for sheet, pair in zip(sheets, when, strict=True) if pair and declared.pivot and long_table.pair(sheet)
    ]
    timing = {key(column.name) for pair in when for column in pair}
    taken |= timing | {key(column.name) for sheet in long for column in long_table.pair(sheet)}
    rest = [column for found_key, column in columns.items() if found_key not in taken]
    readings = [column.name for column in rest] + [name for sheet in long for name in long_table.quantities(sheet)]
    one_series = bool(usual) and all(2 * pair[-1].n_unique() > len(pair[-1]) or len(pair) > 1 for pair in when if pair)
    named = declared.person or declared.unit == "row" or any(is_personal(column.name) for column in rest)
    unnamed = [
        one
        for one in rest
        if not usual_role(one.name)[0]
        and (one.holds_addresses or (not named and one.holds_names(one_series=one_series)))
    ]
    ids = [column for column in rest if _is_id(column, len(rest), timed=bool(usual))]
    unnamed = [column for column in unnamed if column not in ids]

    tags = long_table.Tags(long, declared)
    owning = [column for column in ids if _can_own(column, timed=bool(usual))] + unnamed
    choices = [column for column in owning if not (column.name in tags and tags.splits_quantities(column.name))]
    of_rooms = any(map(is_of_a_room, readings)) and not any(map(is_of_a_body, readings))
    owners, local = _owners(choices, rooms, declared, of_rooms=of_rooms, when=when)
    found |= owners
    if not declared.device and (series := tags.separating(declared.person or found.get("person"))):
        found["device"] = "/".join(series)
    notes = [
        f"took each file's name as the {role}" if column == FILE else f"took column {column!r} as the {role}"
        for role, column in found.items()
        if key(column) != key(roles.get(role, ""))
    ]
    roles |= found
    used = set(map(key, roles.values()))
    others = [column.name for column in (*ids, *unnamed) if key(column.name) not in used and column.name not in tags]
    others += [columns[one].name for one in sorted(timing - used) if usual_role(one)[0] != "time"]
    notes += [f"ids and times that are not learnt from: {listing(others)}"] if others else []
    spelt: dict[str, Any] = {
        role: columns[key(column)].name if key(column) in columns else column for role, column in roles.items()
    }
    task = Task(
        name=name,
        kind=declared.kind,
        classes=declared.classes or (),
        groups=declared.groups or (),
        ids=tuple(others),
        impersonal=declared.unit == "row",
        local_ids=local if declared.local_ids is None else declared.local_ids,
        **spelt,
    )
    return task, notes


def _columns(rooms: Rooms) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for room, sheets in rooms.items():
        for sheet in sheets:
            for place, (found, cells) in enumerate(sheet.columns.items()):
                columns.setdefault(found, Column(cells.name, {}, place == 0)).cells.setdefault(room, []).append(cells)
    return columns


def _is_id(column: Column, columns: int, *, timed: bool) -> bool:
    """Whether a column holds ids or times, rather than readings."""
    parts = [part for own in column.cells.values() for part in own][:3]
    if usual_role(column.name)[0] or any(holds_moments(part) or part.dtype == pl.Time for part in parts):
        return True
    placed = column.first or re.fullmatch(r"(record|sample|reading|line|count|counter|sequence)s?", key(column.name))
    counter = bool(placed) and columns > 1 and len(parts[0]) >= _FEWEST_COUNTED and not looks_like(column.name)
    return (counter and column.counts_rows) or (timed and any(map(holds_clocks, parts)))


def _can_own(column: Column, *, timed: bool) -> bool:
    """Whether an id may be a person's or a device's. In a series, one that never recurs is a reading's."""
    role, kind = usual_role(column.name)
    if role in (None, "time") or (role, kind) == ("id", names.IMPERSONAL) or not len(column.values):
        return False
    return not (role == "id" and kind in (names.BARE, names.UNKNOWN) and timed and column.repeats == 1)


def _owners(
    ids: list[Column], rooms: Rooms, declared: TaskSettings, *, of_rooms: bool, when: list[list[pl.Series]]
) -> tuple[dict[str, str], bool]:
    """The person and the device that the settings leave open, and whether the person's ids restart in each room."""

    def rank(column: Column) -> tuple:
        role, kind = usual_role(column.name)
        rare = 2 * len(column.cells) <= len(rooms)  # one pupil's file must not decide the column of everyone's ids
        sure = role == "person" or is_personal(column.name)
        return (
            rare,
            not sure,
            not sure and column.repeats < 2,
            role == "id" and kind == names.UNKNOWN,
            role != "person",
            kind,
        )

    ranked = sorted(ids, key=rank)
    devices = [column for column in ranked if usual_role(column.name)[0] == "device"]
    found = {"device": devices[0].name} if devices and not declared.device else {}
    people = [column for column in ranked if column not in devices]
    has_device, local = bool(devices or declared.device), False
    if declared.person:
        return found, usual_role(declared.person) == ("id", names.SEATED)
    for_each = _has_a_file_for_each(rooms, when)
    files = sum(map(len, rooms.values()))
    if people and not (for_each and 2 * sum(map(len, people[0].cells.values())) <= files):
        best, (role, kind) = people[0], usual_role(people[0].name)
        if is_personal(best.name) or (role, kind) == ("id", names.SEATED):
            return found | {"person": best.name}, kind == names.SEATED and role == "id"
        vague = has_device and (best.repeats < 2 or role is None or kind == names.UNKNOWN)
        if not (vague or (of_rooms and has_device)):
            local = best.counts_rows and best.values.is_duplicated().any()
            return found | {"device" if of_rooms else "person": best.name}, local
    if for_each and not (of_rooms and has_device):
        found["device" if of_rooms else "person"] = FILE
    return found, local


def _has_a_file_for_each(rooms: Rooms, when: list[list[pl.Series]]) -> bool:
    sheets = [(room, sheet) for room, own in rooms.items() for sheet in own]
    owners = {sheet.owner for _, sheet in sheets if sheet.owner}
    if len(owners) < 2 or 2 * sum(bool(sheet.owner) for _, sheet in sheets) <= len(sheets):
        return False
    if not any(re.search(r"\d", owner) for owner in owners):  # words that every room uses are parts, such as months
        return 2 * len(owners) > len({(room, sheet.owner) for room, sheet in sheets if sheet.owner})
    if not all(re.fullmatch(r"\d{1,4}", owner) for owner in owners):
        return True
    # Numbered files are parts of one series, unless they begin side by side.
    starts = {
        (room, str(pair[0][0])[:10]) for (room, _), pair in zip(sheets, when, strict=True) if pair and len(pair[0])
    }
    return len(owners) >= _FEWEST_NUMBERED and 2 * len(starts) <= len(sheets)


class Absent(HomeroomError):
    """The settings name a column that none of these rooms has."""


def check_declared(name: str, declared: TaskSettings, spelt: list[str], source: str) -> None:
    """Stop at settings that lack a public list, or that name a column which is not among those `spelt`."""
    where = f"{FILE_NAME}, [tasks.{name}]"
    for needed, lacking in (("classes", declared.kind == "classification"), ("groups", declared.group)):
        if lacking and not getattr(declared, needed):
            raise HomeroomError(
                f"{where} does not list its `{needed}`. They become public, so they are never taken from the rows "
                "unasked. Add them; `homeroom init` drafts the list."
            )
    roles = declared.roles if declared.kind == "anomaly" else {"label": "label"} | declared.roles
    known = set(map(key, [*spelt, FILE]))
    for setting, column in [*roles.items(), *(("columns", column) for column in declared.columns)]:
        if not known.issuperset(
            map(key, column.split("/") if setting == "device" and key(column) not in known else [column])
        ):
            mend = suggestion(column, spelt) or f" Name one of {listing(dict.fromkeys(spelt))}."
            raise Absent(f"{where}: `{setting}` is {column!r}, which no room has (see {source}).{mend}")
