"""The public schema: all that may be known of a campus without spending privacy."""

from typing import Literal

from pydantic import Field

from homeroom.campus.settings import Kind, Section


class Number(Section):
    """A numeric or boolean feature. `range` is declared by the owner (0 to 1 for a boolean), never read from rows."""

    name: str
    type: Literal["number", "boolean"] = "number"
    range: tuple[float, float] | None = None
    limits: tuple[float, float] | None = None  # a reading outside these raises an alert, whatever is normal
    failed: tuple[float, ...] = ()  # codes that devices send for a failed reading; they are read as missing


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
    person: str | None = None
    device: str | None = None
    group: str | None = None
    groups: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()  # other identifying columns: carried to scored files, never features
    # No part of the schema, and never written with it. A run that is opened adds the digests that its rooms keep, so
    # that whatever reads rows for one of its tasks leaves those people out.
    without_consent: frozenset[str] = Field(default=frozenset(), exclude=True, repr=False)

    @property
    def has_incidents(self) -> bool:
        """Whether a label of 1 marks a known incident."""
        return self.kind == "anomaly" and self.label is not None

    @property
    def feature_names(self) -> list[str]:
        return [number.name for number in self.numbers] + [category.name for category in self.categories]


class Schema(Section):
    tasks: dict[str, Task]
    rooms: dict[str, tuple[str, ...]]  # the tasks that each room has
