"""The schema. `Schema.tasks` is all that may be known of a campus without spending privacy, but for kept tasks."""

from typing import Any, Literal

from pydantic import Field, model_validator

from homeroom.campus.people import Consent
from homeroom.campus.settings import Kind, Section

Unit = Literal["person", "row", "kept"]
Scale = Literal["°C", "°F"]
FILE = "file name"  # stands for a column of ids, in a task with a file for each pupil or device


class Number(Section):
    """A numeric or boolean feature. `range` is declared by the owner (0 to 1 for a boolean), never read from rows."""

    name: str
    type: Literal["number", "boolean"] = "number"
    range: tuple[float, float] | None = None
    limits: tuple[float, float] | None = None  # a reading outside these raises an alert, whatever is normal
    failed: tuple[float, ...] = ()  # codes that devices send for a failed reading; they are read as missing
    quantity: str | None = None
    scale: Scale | None = None  # of a temperature; a column in the other one is converted


class Category(Section):
    """A categorical feature. `values` are declared by the owner; without them, values are hashed."""

    name: str
    values: tuple[str, ...] | None = None


class Task(Section):
    """One kind of device. Features are in the order of their names, whatever their order in the files."""

    name: str
    kind: Kind = "anomaly"
    numbers: tuple[Number, ...] = ()
    categories: tuple[Category, ...] = ()
    label: str | None = None
    classes: tuple[str, ...] = ()
    label_range: tuple[float, float] | None = None
    time: str | None = None
    time_of_day: str | None = None  # where `time` holds only dates
    step_minutes: int = 0  # a long table gives a row for so many minutes, in place of one for each moment
    person: str | None = None
    device: str | None = None
    group: str | None = None
    groups: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()  # other identifying columns: carried to scored files, never features
    unit: Unit = "row"  # of privacy; a task that is `kept` sends nothing
    impersonal: bool = False  # the owner's word that its rows are not about people
    local_ids: bool = False  # ids restart in each room, so the same one in two rooms is two people
    # No part of the schema, and never written with it. A run that is opened adds the digests that its rooms keep, so
    # that whatever reads rows for one of its tasks leaves those people out.
    consent: Consent = Field(default=Consent(), exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _person_by_default(cls, given: Any) -> Any:
        return {"unit": "person"} | given if isinstance(given, dict) and given.get("person") else given

    @property
    def identity(self) -> str | None:
        """The column that tells one person from another."""
        return self.person or self.device

    @property
    def feature_names(self) -> list[str]:
        return [number.name for number in self.numbers] + [category.name for category in self.categories]

    @property
    def layout(self) -> object:
        """What the shapes of its releases and its unit of privacy depend on."""
        numbers = [(number.name, number.type, number.range) for number in self.numbers]
        roles = self.label, self.time is None, self.identity, self.group
        return self.kind, numbers, self.categories, self.classes, self.groups, roles, self.unit, self.local_ids


class Schema(Section):
    tasks: dict[str, Task]
    rooms: dict[str, tuple[str, ...]]  # the tasks that each room has
    own: dict[str, dict[str, Task]] = Field(default={})  # by room: a task with columns that too few rooms have
    dialects: dict[str, dict[str, tuple[str | int, ...]]] = Field(default={})  # by task and setting, in its files

    def task_of(self, room: str, name: str) -> Task:
        return self.own.get(room, {}).get(name) or self.tasks[name]

    @property
    def layout(self) -> object:
        """What a run must keep if it is to go on from a checkpoint."""
        return self.rooms, {name: task.layout for name, task in self.tasks.items()}

    def with_consent(self, consent: Consent) -> Schema:
        def told(tasks: dict[str, Task]) -> dict[str, Task]:
            return {name: task.model_copy(update={"consent": consent}) for name, task in tasks.items()}

        own = {room: told(tasks) for room, tasks in self.own.items()}
        return self.model_copy(update={"tasks": told(self.tasks), "own": own})
