"""From a reading's fields to cells that the campus's reader will accept, tonight and in every later run."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from homeroom.campus.cells import MISSING, TRUTHS, identifier, parse_number, person_id
from homeroom.campus.consent import is_about_people
from homeroom.campus.names import key
from homeroom.campus.quantities import stem
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings, TaskSettings, TopicSettings
from homeroom.live import fields
from homeroom.live.fields import FAHRENHEIT
from homeroom.live.notices import Notices
from homeroom.live.payloads import FieldPath, Malformed, Reading

MOST_COLUMNS = 200
UNAVAILABLE = "unavailable"
_TEXT = re.compile(r"\w[^\x00-\x1f\x85\u2028\u2029\ud800-\udfff]{0,199}")  # one line, and never a formula

_DECLARE = "To record one, declare it under the task's `columns`."
_CHIP = f"a chip's own temperature is not recorded. {_DECLARE}"
_METADATA = f"ids, times, versions and settings among a message's fields are not recorded. {_DECLARE}"
_NAMELESS = "a field is not recorded, since its name cannot head a column. Give it an alias, or its topic a `column`."
_WORDS = 'a field that holds text is not recorded. To record it, declare its column with type = "category".'
_UNFIT = "a value is not recorded, since it does not fit its column's type."
_LIST = "a field that holds a list is not recorded. Have the device send each value under a name."
_INVALID = "a device sent a marker for an invalid reading, such as -327.68. It is recorded as missing."
_FULL = f"a field is not recorded, since the task has {MOST_COLUMNS} columns. List those not needed under `ignore`."


class _Field(NamedTuple):
    column: str | None
    spare: str | None = None  # its column where another field of the device has the first
    invalid: frozenset[float] = frozenset()
    notice: str | None = None  # why it has no column, unless the settings chose that


class Columns:
    """One task's columns: those of the run if it has the task, those that settings declare, and any other number."""

    def __init__(self, name: str, settings: Settings, task: Task | None, notices: Notices) -> None:
        self.declared = told = settings.tasks.get(name, TaskSettings())
        self.notices = notices
        roles = task or told
        self.time, self.device = key(roles.time or "time"), key(roles.device or "device")
        self.person, self.has_person = key(roles.person or "pupil"), bool(roles.person)
        self.about_people = is_about_people(task or Task(name=name, person=told.person, impersonal=told.unit == "row"))
        self.features = set(map(key, task.feature_names)) if task else set()
        self.types = {key(column): one.declared_type for column, one in told.columns.items()}
        self.types |= {key(number.name): number.type for number in task.numbers} if task else {}
        self.types |= {key(category.name): "category" for category in task.categories} if task else {}
        self._aliases = {key(alias): key(column) for column, one in told.columns.items() for alias in one.aliases}
        self._named = {*self.types, *self._aliases}
        self._unitless = set(map(stem, self.features))
        others = (self.time, self.device, self.person, roles.label, roles.group, *told.ignore)
        self._barred = {key(column) for column in others if column}
        self._decimal = settings.under(told).decimal or "."
        self._missing = MISSING | {text.lower() for text in settings.missing}
        self._field = lru_cache(maxsize=4096)(self._find_field)
        self.displaced: set[tuple[str, str]] = set()  # each series with the spare columns that it has used

    def ids(self, route: TopicSettings, reading: Reading) -> tuple[str | None, str | None]:
        """The device and the pupil, from the topic, else from the message."""
        device, person = route.device or reading.device, route.person
        if device is None or person is None:
            for path, value in reading.fields.items():
                if (name := fields.whole_name(path)) in (self.device, self.person) and not isinstance(value, list):
                    device = value if device is None and name == self.device else device
                    person = value if person is None and name == self.person else person
        if self.device == self.person:
            device = person = device if person is None else person
        return (
            None if device is None else _id(str(device), self.device == self.person),
            None if person is None else _id(str(person), True),
        )

    def cells(self, route: TopicSettings, reading: Reading, series: str) -> dict[str, str]:
        """The fields that can be recorded, by column. It is empty for a message that is only about its device."""
        cells: dict[str, str] = {}
        is_understood = not reading.fields
        for path, value in reading.fields.items():
            path = (route.column,) if route.column and path in ((), ("value",)) else path
            column, spare, invalid, notice = self._field(path, reading.fahrenheit)
            # A second sensor keeps to its own column, also while the first says nothing.
            if spare and (column in cells or (series, spare) in self.displaced):
                self.displaced.add((series, spare))
                column = spare
            elif column in cells:
                column, notice = None, _NAMELESS
            if column is None:
                is_understood |= notice in (_CHIP, _METADATA)
            elif (cell := self._cell(value, self.types.get(column), invalid)) is None:
                is_words = isinstance(value, str) and column not in self.types
                notice = _LIST if isinstance(value, list) else _WORDS if is_words else _UNFIT
            elif column in self.types or len(self.types) < MOST_COLUMNS:
                self.types.setdefault(column, None)
                cells[column] = cell
            else:
                notice = _FULL
            if notice:
                self.notices.give(notice)
        if not (cells or is_understood):
            raise Malformed
        return cells

    def has_feature(self, columns: Iterable[str]) -> bool:
        """Whether the run, if it has the task, reads any of these."""
        return not self.features or any(stem(column) in self._unitless for column in columns)

    def _find_field(self, path: FieldPath, fahrenheit: bool) -> _Field:
        """A nested field goes by its last name, unless the run or the settings name its whole path."""
        if not path:
            return _Field(None, notice=_NAMELESS)
        whole, short = fields.whole_name(path), fields.short_name(path)
        fahrenheit = fahrenheit and fields.is_temperature(path[-1])
        if short.endswith(FAHRENHEIT) and whole not in self._named and self._barred.isdisjoint((whole, short)):
            path, fahrenheit = (*path[:-1], key(path[-1]).removesuffix(FAHRENHEIT)), True
            whole, short = fields.whole_name(path), fields.short_name(path)
        name = whole if whole in self._named else short
        if not self._barred.isdisjoint((whole, name, self._aliases.get(name))):
            return _Field(None)
        if whole not in self._named and fields.is_chip_temperature(path):
            return _Field(None, notice=_CHIP)
        if name not in self._named:
            if fields.is_metadata(path):
                return _Field(None, notice=_METADATA)
            if path[-1] == "tF":  # Shelly sends each temperature in both units
                return _Field(None)
            name = fields.usual_name(path)
        column, spare = self._column(name), self._column(whole) if whole != name else None
        if not (column := column or spare):
            return _Field(None, notice=_NAMELESS)
        if column in self._barred:
            return _Field(None)
        told = next((one for known, one in self.declared.columns.items() if key(known) == column), None)
        invalid = fields.invalid_markers(path[-1], short, column, (told and told.quantity) or "")
        if fahrenheit:
            column, spare = (one and one.removesuffix(FAHRENHEIT) + FAHRENHEIT for one in (column, spare))
        return _Field(column, None if spare == column or spare in self._barred else spare, invalid)

    def _column(self, name: str) -> str | None:
        return self._aliases.get(name, name) if name in self._named else fields.as_column(name)

    def _cell(self, value: Any, kind: str | None, invalid: frozenset[float]) -> str | None:
        if type(value) in (int, float) and kind in (None, "number") and -1e300 < value < 1e300:  # most readings
            if value in invalid:
                self.notices.give(_INVALID)
                return UNAVAILABLE
            return repr(value).replace(".", self._decimal)
        if value is None or (isinstance(value, str) and value.strip().lower() in self._missing):
            return UNAVAILABLE
        if isinstance(value, list):
            return None
        if kind == "category":
            text = str(value).lower() if isinstance(value, bool) else str(value).strip()
            return text if _TEXT.fullmatch(text) else None
        if isinstance(value, str):
            value = TRUTHS.get(value.strip().lower(), parse_number(value[:100], "."))
        if value is None or not -1e300 < value < 1e300 or (kind == "boolean" and value not in (0, 1)):
            return None
        return self._cell(float(value), None, invalid)


@lru_cache(maxsize=16_384)
def _id(text: str, personal: bool) -> str | None:
    found = person_id(text) if personal else identifier(text)
    if found and not _TEXT.fullmatch(found):
        raise Malformed
    return found
