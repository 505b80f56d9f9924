"""What `homeroom.toml` may say, and the defaults."""

import datetime
import re
import reprlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import polars as pl
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from homeroom.campus.limits import check_size
from homeroom.campus.names import key, suggestion
from homeroom.campus.text import read_text
from homeroom.errors import HomeroomError

FILE_NAME = "homeroom.toml"

Kind = Literal["anomaly", "classification", "regression"]
Topology = Literal["star", "tree", "ring", "mesh"]
DateOrder = Literal["day-first", "month-first", "year-first"]
EpisodeKind = Literal["unusual", "changed", "limit", "silent", "dead", "stuck", "implausible", "gap"]
Severity = Literal["note", "today", "urgent"]  # in rising order
QuantityName = Literal["co2", "temperature", "humidity", "heart-rate", "none"]


def _spelt(value: object) -> object:
    """Let `classes = [0, 1]` stand for the text that a file holds."""
    return str(value).lower() if isinstance(value, int | float) else value


def _distinct(values: tuple[str, ...]) -> tuple[str, ...]:
    if not values or len(set(values)) < len(values) or not all(value.strip() for value in values):
        raise ValueError("list each value once, and no empty one")
    return values


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("write it as [low, high], with low below high")
    return bounds


def _zone(name: str) -> str:
    try:
        pl.Series([0], dtype=pl.Datetime).dt.convert_time_zone(name or "?")
    except pl.exceptions.PolarsError:
        raise ValueError('name a time zone such as "Asia/Shanghai" or "Europe/London"') from None
    return name


def _codec(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, UnicodeError:
        raise ValueError('name an encoding such as "utf-8", "gbk" or "cp1252"') from None
    return name


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII):
        raise ValueError("it ends the name of an environment variable, so use letters, digits and _")
    return name.upper()


def folder_name(name: str) -> str:
    if not re.fullmatch(r"\w[^/\\+#\x00-\x1f]{0,99}", name):
        raise ValueError("start it with a letter or digit, and leave out /, \\, + and #")
    return name


def _patterns(topics: dict[str, Any]) -> dict[str, Any]:
    level = r"(\+|\{(room|device|person|column)\}|[^/+#{}\x00]*)"
    for place, pattern in enumerate(topics, 1):
        if not pattern or not re.fullmatch(f"({level}/)*({level}|#)", pattern):
            levels = "plain text, +, {room}, {device}, {person}, {column} or a last #"
            raise ValueError(f"in topic {place}, make each level {levels}")
    return topics


Values = Annotated[tuple[Annotated[str, BeforeValidator(_spelt)], ...], AfterValidator(_distinct)]
Encoding = Annotated[str, AfterValidator(_codec)]
Bounds = Annotated[tuple[float, float], AfterValidator(_rising)]


class Section(BaseModel):
    """A table of settings. An unknown key is an error, since a misspelt one would silently do nothing."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ColumnSettings(Section):
    type: Literal["number", "boolean", "category"] | None = None
    range: Bounds | None = None
    categories: Values | None = None
    limits: Bounds | None = None
    failed: tuple[float, ...] | None = None
    quantity: QuantityName | None = None
    aliases: tuple[str, ...] = ()

    @property
    def declared_type(self) -> str | None:
        """The type that these settings state or imply."""
        numeric = self.range or self.limits or self.failed or self.quantity not in (None, "none")
        return self.type or ("category" if self.categories else "number" if numeric else None)

    @model_validator(mode="after")
    def _one_type(self) -> Self:
        if self.categories and self.declared_type != "category":
            raise ValueError('only a column of type "category" has `categories`; remove one of the two')
        if self.declared_type == "category" and (self.range or self.limits or self.failed):
            raise ValueError("a category has no `range`, `limits` or `failed`; remove them")
        return self


class TaskSettings(Section):
    kind: Kind = "anomaly"
    unit: Literal["person", "row"] | None = None
    local_ids: bool | None = None
    label: str | None = None
    classes: Values | None = None
    time: str | None = None
    time_of_day: str | None = None
    person: str | None = None
    device: str | None = None
    group: str | None = None
    groups: Values | None = None
    ignore: tuple[str, ...] = ()
    columns: dict[str, ColumnSettings] = {}
    pivot: bool = True
    hold_minutes: Annotated[float, Field(ge=0, le=527_040)] = 60.0
    step_minutes: Annotated[int, Field(ge=0, le=1440)] | None = None
    encoding: Encoding | None = None
    separator: Literal[",", ";", "\t", "|", " "] | None = None
    sheet: str | None = None
    header_row: Annotated[int, Field(ge=1, le=50)] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None

    @property
    def roles(self) -> dict[str, str]:
        """The declared column of each role."""
        roles = ("label", "time", "time_of_day", "person", "device", "group")
        return {role: name for role in roles if (name := getattr(self, role))}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.classes and self.kind != "classification":
            raise ValueError('`classes` are for classification; add kind = "classification", or remove them')
        if self.classes and len(self.classes) < 2:
            raise ValueError("list at least two `classes`")
        if self.groups and not self.group:
            raise ValueError("`groups` needs `group`, the column that holds them; add it")
        # One column may be both person and device, as a wristband's serial is.
        names = [key(name) for role, name in self.roles.items() if (role, name) != ("device", self.person)]
        names += {key(name) for name in self.ignore}
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"column {twice[0]!r} has two roles, or a role and a place in `ignore`; keep one")
        return self


UNDECLARED = TaskSettings()


class PrivacySettings(Section):
    epsilon: Annotated[float, Field(ge=0.01, le=100)] = 4.0
    delta: Annotated[float, Field(ge=1e-12, le=1e-3)] = 1e-5
    yearly_cap: Annotated[float, Field(gt=0, le=1000)] = 10.0
    colluding: Annotated[int, Field(ge=0)] = 1
    ledger: Path | None = Field(default=None, exclude=True)  # a path of this machine, so no kit or message holds it


class TrainingSettings(Section):
    """The names of methods, experts and networks are looked up when they are used, since other packages add some."""

    method: str = "p-admm"
    topology: Topology = "star"
    experts: Annotated[tuple[str, ...], Field(min_length=1)] = ("network", "mixtures", "trees", "own", "context")
    network: str = "paper"
    rounds: Annotated[int, Field(ge=1, le=10_000)] | None = None
    local_steps: Annotated[int, Field(ge=1, le=100)] | None = None
    step_size: Annotated[float, Field(gt=0, le=10)] | None = None
    penalty: Annotated[float, Field(gt=0, le=10)] | None = None
    fairness: Annotated[float, Field(ge=0, le=1)] = 0.2
    filter_updates: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class AlertSettings(Section):
    """The false-alert budget: a share of normal rows or, given times, episodes a day for each room and task."""

    budget: Annotated[float, Field(gt=0, le=0.5)] = 0.01
    episodes_per_day: Annotated[float, Field(gt=0)] | None = None


class Level(Section):
    """A reading that must not stay above or below a value."""

    column: str  # a quantity, or words of a column's name
    task: str | None = None
    above: float | None = None
    below: float | None = None
    minutes: Annotated[float, Field(ge=0, le=40_320)] = 0
    readings: Annotated[int, Field(ge=1, le=100_000)] = 1
    severity: Severity = "today"

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("give each level either `above` or `below`")
        return self


class Problem(Section):
    """What staff are told of an odd reading. A text may be a table by language."""

    columns: tuple[str, ...] = ()  # quantities, or words of a column's name
    direction: Literal["high", "low"] | None = None
    name: str | dict[Literal["en", "zh"], str] = ""
    action: str | dict[Literal["en", "zh"], str] = ""
    severity: Severity = "today"
    harmless: Bounds | None = None  # an odd reading within these is only a note
    shared: bool = False  # one episode for all of the room's devices


class Route(Section):
    """Which episodes go to the addresses in HOMEROOM_NOTIFY_<to>. An empty list stands for all."""

    to: Annotated[str, AfterValidator(_variable)]
    tasks: tuple[str, ...] = ()
    kinds: tuple[EpisodeKind, ...] = ()
    problems: tuple[str, ...] = ()
    severities: tuple[Literal["today", "urgent"], ...] = ()
    rooms: tuple[str, ...] = ()
    digest: bool = True  # whether what is not urgent waits for the daily digest


class EpisodeSettings(Section):
    language: Literal["en", "zh"] = "en"
    digest_hour: Annotated[int, Field(ge=0, le=23)] = 7
    levels: tuple[Level, ...] = ()
    problems: dict[str, Problem] = {}
    routes: tuple[Route, ...] = ()


class TopicSettings(Section):
    """Whose readings a topic carries. What is not given here may come from the topic's own levels."""

    task: Annotated[str, AfterValidator(folder_name)]
    room: str | None = None
    device: Annotated[str, BeforeValidator(_spelt)] | None = None
    person: Annotated[str, BeforeValidator(_spelt)] | None = None
    column: str | None = None


class LiveSettings(Section):
    topics: Annotated[dict[str, TopicSettings], AfterValidator(_patterns)] = {}
    episodes_per_day: Annotated[float, Field(gt=0, le=24)] = 0.1  # for a whole room
    silent_minutes: dict[str, Annotated[float, Field(ge=0, le=40_320)]] = {}  # by task

    @model_validator(mode="after")
    def _known_tasks(self) -> Self:
        if unknown := self.silent_minutes.keys() - {topic.task for topic in self.topics.values()}:
            raise ValueError(f"`silent_minutes` names {min(unknown)!r}, which is the task of no topic; correct it")
        return self


class UpkeepSettings(Section):
    hour: Annotated[int, Field(ge=0, le=23)] = 3  # of the nightly work
    retention_days: Annotated[int, Field(ge=7, le=36_500)] | None = None
    silent_edge_minutes: Annotated[float, Field(gt=0, le=10_080)] = 10  # at the coordinator


class Settings(Section):
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Encoding | None = None
    missing: tuple[Annotated[str, BeforeValidator(_spelt)], ...] = ()
    holidays: tuple[datetime.date, ...] = ()
    privacy: PrivacySettings = PrivacySettings()
    training: TrainingSettings = TrainingSettings()
    alerts: AlertSettings = AlertSettings()
    episodes: EpisodeSettings = EpisodeSettings()
    tasks: dict[str, TaskSettings] = {}
    live: LiveSettings = Field(default=LiveSettings(), exclude=True)  # topics may name pupils, so no run keeps them
    upkeep: UpkeepSettings = Field(default=UpkeepSettings(), exclude=True)  # each machine's own

    def under(self, declared: TaskSettings) -> Settings:
        """With the task's own encoding, decimal mark and order of dates, where it declares them."""
        own = {fact: told for fact in ("encoding", "decimal", "date_order") if (told := getattr(declared, fact))}
        return self.model_copy(update=own) if own else self


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)[0].decode()
    check_size(path, "characters of settings", len(text))
    # The parser's time grows with the square of a dotted key's depth.
    too_deep = HomeroomError(f"{path} is nested far more deeply than any setting. Remove the nested part.")
    if re.search(r"""(?m)^[\[ \t]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){50}""", text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise HomeroomError(f'{path} is not valid TOML: {error}. Write each line as key = "value".') from None


def parse_settings(mapping: Mapping[str, Any], source: str) -> Settings:
    """Validate settings that came from `source`, which messages name."""
    try:
        return Settings.model_validate(mapping)
    except ValidationError as error:
        problem = error.errors()[0]
    path = [part for part in problem["loc"] if isinstance(part, str)]
    name, said = ".".join(path), problem["msg"].removeprefix("Value error, ").replace("Input", "it")
    if problem["type"] == "extra_forbidden":
        keys = list(_section(path[:-1]).model_fields)
        mend = suggestion(path[-1], keys) or f" The settings here are {', '.join(keys)}."
        raise HomeroomError(f"{source}: unknown setting `{name}`.{mend}")
    if problem["type"] == "literal_error":
        said += "." + suggestion(str(problem["input"]), said.split("'")[1::2])
    elif problem["type"] == "tuple_type":
        said = "it should be a list, in square brackets"
    elif problem["type"] in ("model_type", "dict_type"):
        said = f"it should be a table, under the heading [{name}]"
    value = "" if isinstance(problem["input"], Mapping) else f" = {reprlib.repr(problem['input'])}"
    raise HomeroomError(f"{source}: `{name}`{value}: {said}{'' if said[-1] in '.?' else '.'}")


def _section(path: list[str]) -> Any:
    """The class of the table at this path of keys."""
    section: Any = Settings
    for part in path:
        section = get_args(section)[1] if get_args(section) else section.model_fields[part].annotation
        section = get_args(section)[0] if get_origin(section) is tuple else section
    return section
