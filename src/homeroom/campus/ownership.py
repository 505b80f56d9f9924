"""Whose a row is: by its columns of ids, or by the name of its file."""

import re
from collections.abc import Callable
from pathlib import Path

import polars as pl

from homeroom.campus.cells import MONTH, WEEKDAY, as_text, distinct, person_id
from homeroom.campus.files import SUFFIX
from homeroom.campus.long_table import pair
from homeroom.campus.names import IMPERSONAL, NAMED, is_personal, key, named_for, usual_role
from homeroom.campus.people import READINGS, People
from homeroom.campus.schema import FILE, Task
from homeroom.campus.settings import TaskSettings
from homeroom.campus.sheet import Sheet

_EDGE = r"(?<![^\W_])(?:{})(?![^\W_])"
_DAY = (
    r"(19|20)\d\d[-_.年]\d\d?(月|[-_.月]\d\d?日?([ T_]\d\d([-_.:]?\d\d){0,2})?)?|\d\d?[-_.]\d\d?[-_.](19|20)\d\d"
    r"|20\d\d(0[1-9]|1[0-2])[0-3]\d([ T_-]?\d{4}(\d\d)?)?"
)
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december|sept"
_PART = (
    "part|day|week|wk|month|term|year|q|w|export|exported|data|log|file|batch|chunk|page|sheet|history|readings?"
    "|live|changes|copy|backup|old|new|final|raw|all|extra|today|yesterday|morning|afternoon|am|pm|train|test|v"
    f"|{READINGS}|class|room|grade|form|spring|summer|autumn|fall|winter|(mon|tues|wednes|thurs|fri|satur|sun)day"
)
_SHORT_NAMES = f"{MONTH}|{WEEKDAY}".replace("[a-z]*", "")
# What tells the files of one source apart, rather than one pupil from another.
_NUMBERED = rf"({_PART}|{_MONTHS}|{_SHORT_NAMES})([-_ ]?\d{{1,4}})?"
_EPOCH = r"1[5-9]\d{8}(\d{3})?"
_NOT_AN_OWNER = re.compile(
    _EDGE.format(rf"({_DAY})(-\d+)?|(19|20)\d\d|{_EPOCH}|{_NUMBERED}|pupil|student") + r"|\(\d+\)|第?\d+[月日周天]",
    re.IGNORECASE,
)


def owner_of(path: Path, task: str, room: str) -> str | None:
    """Whom a file in a room's folder for a task is named after: `band/2026-03-02/S017_export.csv` is S017's."""
    parts = [*path.parts[:-1], SUFFIX.sub("", path.name)]
    places = [at for at in range(1, len(parts) - 1) if key(parts[at]) == key(task) and room in (parts[at - 1], "")]
    if not places or (not room and places[-1] < len(parts) - 2):
        return None
    known = "|".join(map(re.escape, (task, parts[places[-1] - 1])))
    rests = (_NOT_AN_OWNER.sub("", re.sub(f"(?i){_EDGE.format(known)}", "", part)) for part in parts[places[-1] + 1 :])
    names = [name for rest in rests if (name := rest.strip(" _-."))]
    # A code stands for its pupil whatever is beside it, so that S017_pulse and S017_steps are one.
    codes = [code for name in names for code in re.findall(_EDGE.format(r"[a-zA-Z]+-?\d{2,}|\d{5,}"), name)]
    return next(iter(codes + [" ".join(name.replace("_", " ").split()) for name in names]), None)


def with_owner(sheet: Sheet, roles: Task | TaskSettings) -> Sheet:
    """In a task with a file for each, the file's owner is one more column."""
    if FILE in (roles.person, roles.device) and sheet.get(FILE) is None:
        sheet.columns[key(FILE)] = pl.repeat(sheet.owner, len(sheet), dtype=pl.String, eager=True).alias(FILE)
    return sheet


def rows_of(people: People, sheet: Sheet, roles: TaskSettings) -> tuple[pl.Series, set[str]]:
    """Which rows are these people's, and the digests of those who have any.

    A row is theirs if a column of people names them or, where it names nobody, its device, file or folder does.
    """
    path, found = Path(sheet.source), set[str]()
    person, theirs = person_column(sheet, roles), pl.repeat(False, len(sheet), eager=True)
    nameless = ~theirs if person is None else ~where(person, person_id)

    def look(column: pl.Series, match: Callable[[str], frozenset[str]], among: pl.Series | None = None) -> pl.Series:
        if among is not None and not among.any():
            return among
        text = as_text(column) if among is None else as_text(column).set(~among, None)
        hits = {cell: hit for cell in distinct(text) if (hit := match(cell))}
        found.update(*hits.values())
        return _among(text, list(hits))

    def surely(cell: str) -> frozenset[str]:
        return people.named(cell) & people.mentioned(cell)

    if person is not None:
        theirs |= look(person, people.named)
    elif roles.unit == "person" and (device := declared_column(sheet, roles, roles.device)) is not None:
        theirs |= look(device, people.named)
    for column in id_columns(sheet, roles):
        # A second id of the same pupil, such as a card. A short one, or a part of a name, may be someone else's first.
        if is_personal(column.name) and not (people.strict and usual_role(column.name) == ("id", NAMED)):
            theirs |= look(column, surely if people.strict else people.named)
        theirs |= look(column, people.mentioned, nameless)
    names = [SUFFIX.sub("", path.name), *([] if path.parent.name == sheet.room else [path.parent.name])]
    named = frozenset().union(*map(people.mentioned, names)) if path.is_file() else frozenset()
    among = theirs | True if person is not None and person.name == FILE else nameless
    if named and among.any():
        found |= named
        theirs |= among
    return theirs, found


def where(column: pl.Series, meaning: Callable[[str], object]) -> pl.Series:
    return _among(text := as_text(column), list(filter(meaning, distinct(text))))


def _among(text: pl.Series, cells: list[str]) -> pl.Series:
    return text.is_in(cells).fill_null(False) if cells else pl.Series([False]).new_from_index(0, len(text))


def declared_column(sheet: Sheet, declared: TaskSettings, name: str | None) -> pl.Series | None:
    """The column of this name, or of one of its aliases."""
    aliases = [alias for own, told in declared.columns.items() if key(own) == key(name or "") for alias in told.aliases]
    return next((column for spelt in (name, *aliases) if (column := sheet.get(spelt)) is not None), None)


def person_column(sheet: Sheet, declared: TaskSettings) -> pl.Series | None:
    column = declared_column(sheet, declared, declared.person)
    if column is not None:
        return column
    # A column with a declared type is a reading, whatever its name.
    typed = {key(name) for name, told in declared.columns.items() if told.declared_type}
    names = [*named_for("person", sheet.names), *filter(is_personal, named_for("id", sheet.names))]
    return sheet.get(next((name for name in names if key(name) not in typed), None))


def id_columns(sheet: Sheet, declared: TaskSettings) -> list[pl.Series]:
    """The columns that name a device, a long table's quantity, or anything else. A row's own number is not one."""
    usual = [
        column
        for column in sheet.columns.values()
        if (role := usual_role(column.name))[0] not in (None, "time")
        and not (role == ("id", IMPERSONAL) and not as_text(column.head(100)).str.contains(r"[^\d.]").any())
    ]
    found = [*usual, *pair(sheet)[:1], declared_column(sheet, declared, declared.device)]
    return list({column.name: column for column in found if column is not None}.values())
