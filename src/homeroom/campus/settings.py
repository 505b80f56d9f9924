"""What `homeroom.toml` may say, and the defaults."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from homeroom.errors import HomeroomError

FILE_NAME = "homeroom.toml"

Kind = Literal["anomaly", "classification", "regression"]
Method = Literal["p-admm", "admm", "fedavg", "fedavgm", "ditto", "tmc", "alone", "pooled"]
Topology = Literal["star", "tree", "ring", "mesh"]
ExpertName = Literal["network", "mixtures", "own", "context"]


class Section(BaseModel):
    """A table of settings. An unknown key is an error, since a misspelt one would silently do nothing."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ColumnSettings(Section):
    type: Literal["number", "boolean", "category"] | None = None
    range: tuple[float, float] | None = None
    categories: tuple[str, ...] | None = None


class TaskSettings(Section):
    kind: Kind = "anomaly"
    label: str | None = None
    classes: tuple[str, ...] | None = None
    time: str | None = None
    person: str | None = None
    device: str | None = None
    group: str | None = None
    groups: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    columns: dict[str, ColumnSettings] = {}


class PrivacySettings(Section):
    epsilon: Annotated[float, Field(ge=0.01, le=100)] = 4.0
    delta: Annotated[float, Field(ge=1e-12, le=1e-3)] = 1e-5
    yearly_cap: Annotated[float, Field(gt=0, le=1000)] = 10.0
    colluding: Annotated[int, Field(ge=0)] = 1


class TrainingSettings(Section):
    method: Method = "p-admm"
    topology: Topology = "star"
    experts: Annotated[tuple[ExpertName, ...], Field(min_length=1)] = ("network", "mixtures", "own", "context")
    rounds: Annotated[int, Field(ge=1, le=10_000)] | None = None
    local_steps: Annotated[int, Field(ge=1, le=100)] | None = None
    fairness: Annotated[float, Field(ge=0, le=1)] = 0.2
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class AlertSettings(Section):
    """The false-alert budget: a share of normal rows or, where rows have times, episodes a day for each room and task."""

    budget: Annotated[float, Field(gt=0, le=0.5)] = 0.01
    episodes_per_day: Annotated[float, Field(gt=0)] | None = None


class Settings(Section):
    timezone: str = "UTC"
    date_order: Literal["day-first", "month-first"] | None = None
    holidays: tuple[datetime.date, ...] = ()
    privacy: PrivacySettings = PrivacySettings()
    training: TrainingSettings = TrainingSettings()
    alerts: AlertSettings = AlertSettings()
    tasks: dict[str, TaskSettings] = {}


def parse_settings(mapping: Mapping[str, Any], source: str) -> Settings:
    try:
        return Settings.model_validate(mapping)
    except ValidationError as error:
        first = error.errors()[0]
        raise HomeroomError(f"{source}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
