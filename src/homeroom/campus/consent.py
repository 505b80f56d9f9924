"""The lists of those who refused and of those who agreed, and the rows that are dropped for them as they are read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from homeroom.campus.cells import as_text
from homeroom.campus.layout import AGREED, REFUSED
from homeroom.campus.lists import Line, list_lines, read_list
from homeroom.campus.names import CARRIED, key
from homeroom.campus.ownership import id_columns, person_column, rows_of
from homeroom.campus.people import DIGEST, Consent, People, form_of, is_mangled
from homeroom.campus.quantities import is_of_a_body
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings, TaskSettings
from homeroom.campus.sheet import Sheet, frame_sheet
from homeroom.errors import HomeroomError

KEYS = {name.removesuffix(".csv"): name for name in (REFUSED, AGREED)}  # among frames, where a room's name would be
_SPELLINGS = "[Ww][Ii][Tt][Hh]*[Cc][Oo][Nn][Ss][Ee][Nn][Tt]*"


@dataclass(frozen=True)
class Lists:
    """The lines of each list that a campus has."""

    lines: dict[str, list[Line]]

    def consent(self, remembered: Consent, *, for_scoring: bool) -> Consent:
        """A list that the campus lacks is the `remembered` one. Only fitting the rooms takes a refusal back."""
        refused, agreed = (self.lines.get(name) for name in (REFUSED, AGREED))
        kept = remembered.refused if for_scoring or refused is None else People()
        mangled = [(name, line.number) for name, lines in self.lines.items() for line in lines if line.mangled]
        listed = [person for lines in self.lines.values() for line in lines for person in line.ids]
        return Consent(
            kept | People.of(person for line in refused or () for person in (*line.ids, *line.others)),
            # A name beside an id may be a classmate's too, and so cannot let anyone in.
            remembered.agreed if agreed is None else People.of(person for line in agreed for person in line.sure),
            "a spreadsheet has rounded the id in row {1} of {0}; format the column as text".format(*mangled[0])
            if mangled
            else None,
            People.of(form_of(person) for person in listed if not DIGEST.fullmatch(person)),
        )

    def counts(self, found: set[str]) -> list[str]:
        """For each list, how many of its ids were `found` in the readings."""
        said = []
        for name, lines in self.lines.items():
            spellings = {one: [one, *(line.others if len(line.ids) == 1 else ())] for line in lines for one in line.ids}
            spellings = {one: own for one, own in spellings.items() if not DIGEST.fullmatch(one)}  # these were erased
            count = sum(not found.isdisjoint(People.of(own).digests) for own in spellings.values())
            said.append(f"{name}: {count:,} of its {len(spellings):,} ids were found in the readings")
        return said


def list_paths(folder: Path) -> list[Path]:
    """Beside the rooms' folders, or in one."""
    return [path for place in ("", "*/") for path in sorted(folder.glob(place + _SPELLINGS))]


def read_lists(source: str | Path | Mapping[str, Any], settings: Settings) -> Lists:
    if isinstance(source, Mapping):
        return Lists({name: _given(source[given], given, settings) for given, name in KEYS.items() if given in source})
    lines: dict[str, list[Line]] = {}
    for path in list_paths(Path(source)):
        # A list under a slightly wrong name would be skipped, and everyone on it trained on.
        if path.name not in KEYS.values():
            meant = REFUSED if "out" in path.name.lower() else AGREED
            raise HomeroomError(f"{path} is not read. Save the list as {meant}, and remove this file.")
        lines.setdefault(path.name, []).extend(own := read_list(path, settings))
        if path.name == AGREED and (answered := [line.number for line in own if line.answers]):
            raise HomeroomError(
                f"{path}, row {answered[0]} says yes or no. List only those who agreed, and no answers."
            )
    return Lists(lines)


def _given(ids: Any, name: str, settings: Settings) -> list[Line]:
    source = f"The frame for {name}"
    if hasattr(ids, "columns"):
        sheet = frame_sheet(ids, source, settings)
        return list_lines([sheet.names, *zip(*map(as_text, sheet.columns.values()), strict=True)], source)
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
        raise HomeroomError(f'Give "{name}" a list of ids, or a frame with a `person` column.')
    return list_lines([["person"], *([str(person)] for person in ids)], source)


def is_about_people(task: Task, readings: Iterable[str] = ()) -> bool:
    """`readings` are its columns' names, where the task has none yet."""
    names = (*task.feature_names, *readings)
    return bool(task.person) or (not task.impersonal and (key(task.name) in CARRIED or any(map(is_of_a_body, names))))


def roles_of(task: Task, declared: TaskSettings, personal: bool) -> TaskSettings:
    """The settings with the task's own roles. Its unit is the person if a device's id stands for one."""
    unit = "person" if personal else declared.unit
    return declared.model_copy(update={"person": task.person, "device": task.device, "time": task.time, "unit": unit})


def obstacle(consent: Consent, task: Task, sheets: list[Sheet], roles: TaskSettings) -> str | None:
    """Why the lists cannot be applied to a task about people."""
    if consent.doubt:
        return consent.doubt
    if consent.agreed is not None and task.local_ids:
        return "its ids restart in each room, so the list of those who agreed cannot tell them apart"
    columns = [column for sheet in sheets if (column := person_column(sheet, roles)) is not None]
    if any(is_mangled(cell) for column in columns for cell in as_text(column.unique()).drop_nulls()):
        return "a spreadsheet has rounded the ids in its files; export them as text"
    if all(
        person_column(sheet, roles) is not None or any(map(consent.could_name, _ids(sheet, roles))) for sheet in sheets
    ):
        return None
    return (
        "it has no column of pupils to match; add one, name the column that the list's ids are from as its `person`, "
        'or set unit = "row" if it is not about people'
    )


def _ids(sheet: Sheet, roles: TaskSettings) -> list[str]:
    cells = [cell for column in id_columns(sheet, roles) for cell in as_text(column.unique()).drop_nulls()]
    return [*cells, *filter(None, [sheet.owner])]


def withhold(
    sheet: Sheet, consent: Consent, roles: TaskSettings, *, personal: bool, keep_places: bool
) -> tuple[Sheet, set[str]]:
    """The sheet without the rows that may not be used, and the digests of the listed ids that it holds.

    Only a `personal` task's rows need someone's agreement. With `keep_places` an empty row stands for each.
    """
    theirs, found = rows_of(consent.refused, sheet, roles) if consent.refused else (None, set())
    if named := {one: hit for one, column in sheet.columns.items() if (hit := _named_after(consent.refused, column))}:
        found.update(*named.values())
        columns = {one: column for one, column in sheet.columns.items() if one not in named}
        note = f"left out columns named after people without consent: {len(named):,}"
        sheet = replace(sheet, columns=columns, notes=[*sheet.notes, note])
    if consent.agreed is not None and personal:
        allowed, agreeing = rows_of(replace(consent.agreed, strict=True), sheet, roles)
        theirs, found = ~allowed if theirs is None else theirs | ~allowed, found | agreeing
    if theirs is None or not theirs.any():
        return sheet, found
    if not keep_places:
        return sheet.without(theirs, "left out rows of people without consent"), found
    note = f"rows of people without consent, emptied before scoring: {theirs.sum():,}"
    columns = {name: column.zip_with(~theirs, column.clear(len(column))) for name, column in sheet.columns.items()}
    return replace(sheet, columns=columns, notes=[*sheet.notes, note]), found


def _named_after(people: People, column: pl.Series) -> frozenset[str]:
    """Those whose id stands beside a reading's name, as in `S017 pulse`. A column `x17` is not pupil X17's."""
    return people.mentioned(column.name) if is_of_a_body(column.name) else frozenset()
