"""From a reading's fields to cells that the campus's reader will accept, tonight and in every later run."""

import re
from functools import lru_cache
from typing import Any

from homeroom.campus.cells import MISSING, TRUTHS, identifier, parse_number, person_id
from homeroom.campus.names import key, usual_role
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings, TaskSettings, TopicSettings
from homeroom.live.payloads import Malformed, Reading

MOST_COLUMNS = 200
UNAVAILABLE = "unavailable"
_TEXT = re.compile(r"\w[^\x00-\x1f\x85\u2028\u2029\ud800-\udfff]{0,199}")  # one line, and never a formula
_NAME = re.compile(r"[^\W\d_][\w .%°()/-]{0,79}")
# Names that would make a label, a long table, or a header that passes for data.
_RESERVED = {"label", "value", "值", "数值", "true", "false", *MISSING}


class Columns:
    """One task's columns: those of the run if it has the task, those that settings declare, and any other number."""

    def __init__(self, name: str, settings: Settings, task: Task | None) -> None:
        self.declared = told = settings.tasks.get(name, TaskSettings())
        roles = task or told
        self.time, self.device = key(roles.time or "time"), key(roles.device or "device")
        self.person, self.has_person = key(roles.person or "pupil"), bool(roles.person)
        self.features = set(map(key, task.feature_names)) if task else set()
        self.types = {key(column): one.declared_type for column, one in told.columns.items()}
        self.types |= {key(number.name): number.type for number in task.numbers} if task else {}
        self.types |= {key(category.name): "category" for category in task.categories} if task else {}
        self._aliases = {key(alias): key(column) for column, one in told.columns.items() for alias in one.aliases}
        others = (self.time, self.device, self.person, roles.label, roles.group, *told.ignore)
        self._barred = {key(column) for column in others if column}
        self._decimal = settings.decimal or "."
        self._missing = MISSING | {text.lower() for text in settings.missing}
        self._column = lru_cache(maxsize=4096)(self._find_column)

    def ids(self, route: TopicSettings, reading: Reading) -> tuple[str | None, str | None]:
        """The device and the pupil, from the topic, else from the message."""
        device, person = route.device or reading.device, route.person
        if device is None or person is None:
            for path, value in reading.fields.items():
                device = value if device is None and key(path) == self.device else device
                person = value if person is None and key(path) == self.person else person
        if self.device == self.person:
            device = person = device if person is None else person
        return (
            None if device is None else _id(str(device), self.device == self.person),
            None if person is None else _id(str(person), True),
        )

    def cells(self, route: TopicSettings, reading: Reading) -> dict[str, str]:
        """The fields that can be recorded, by column."""
        cells: dict[str, str] = {}
        for path, value in reading.fields.items():
            path = route.column if route.column and path in ("", "value") else path
            column = self._column(path, False)
            column = self._column(path, True) if column in cells else column
            if column and (cell := self._cell(value, self.types.get(column))):
                if column not in self.types and len(self.types) < MOST_COLUMNS:
                    self.types[column] = None
                if column in self.types:
                    cells[column] = cell
        if not cells:
            raise Malformed
        return cells

    def _find_column(self, path: str, whole: bool) -> str | None:
        """A nested field goes by its last name, unless its whole path is a column or that name is taken."""
        name = key(path)
        if not (whole or name in self._aliases or name in self.types):
            name = name.rpartition(".")[2]
        name = self._aliases.get(name, name)
        if name in self._barred or key(path) in self._barred:
            return None
        is_new = _NAME.fullmatch(name) and name not in _RESERVED and not usual_role(name)[0]
        return name if is_new or name in self.types else None

    def _cell(self, value: Any, kind: str | None) -> str | None:
        if type(value) in (int, float) and kind in (None, "number") and -1e300 < value < 1e300:  # most readings
            return repr(value).replace(".", self._decimal)
        if value is None or (isinstance(value, str) and value.strip().lower() in self._missing):
            return UNAVAILABLE
        if kind == "category":
            text = str(value).lower() if isinstance(value, bool) else str(value).strip()
            return text if _TEXT.fullmatch(text) else None
        if isinstance(value, str):
            value = TRUTHS.get(value.strip().lower(), parse_number(value[:100], "."))
        if value is None or not -1e300 < value < 1e300 or (kind == "boolean" and value not in (0, 1)):
            return None
        return self._cell(float(value), None)


@lru_cache(maxsize=16_384)
def _id(text: str, personal: bool) -> str | None:
    found = person_id(text) if personal else identifier(text)
    if found and not _TEXT.fullmatch(found):
        raise Malformed
    return found
