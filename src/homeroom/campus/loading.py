"""From a campus folder, or frames, to typed tables."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from homeroom.campus.schema import Category, Number, Schema, Task
from homeroom.campus.settings import FILE_NAME, Settings, TaskSettings, parse_settings
from homeroom.campus.table import DEVICE, GROUP, LABEL, PERSON, TIME, Note, Table

Source = str | Path | Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Campus:
    settings: Settings
    schema: Schema
    tables: dict[str, dict[str, Table]]
    roster: dict[str, str] | None
    notes: list[Note]
    folder: Path | None


def find_settings(source: Source, given: Any = None, default: Settings | None = None) -> Settings:
    if given is None and not isinstance(source, Mapping) and (Path(source) / FILE_NAME).exists():
        given = Path(source) / FILE_NAME
    if isinstance(given, str | Path):
        return parse_settings(tomllib.loads(Path(given).read_text()), str(given))
    if isinstance(given, Mapping):
        return parse_settings(given, "settings")
    return given or default or Settings()


def _read(rows: Any) -> pl.DataFrame:
    if isinstance(rows, Path):
        return pl.read_parquet(rows) if rows.suffix == ".parquet" else pl.read_csv(rows, infer_schema_length=None)
    return rows if isinstance(rows, pl.DataFrame) else pl.from_pandas(rows)


def load_table(rows: Any, task: Task, settings: Settings) -> tuple[Table, list[Note]]:
    raw = _read(rows)

    def get(name: str | None) -> pl.Series:
        return raw[name] if name and name in raw.columns else pl.Series([None] * raw.height, dtype=pl.String)

    def index(name: str | None, values: tuple[str, ...]) -> pl.Series:
        return get(name).cast(pl.String).replace_strict(list(values), list(range(len(values))), default=None)

    label = task.label or "label"
    columns = {n.name: get(n.name).cast(pl.Float64) for n in task.numbers}
    columns |= {c.name: get(c.name).cast(pl.String) for c in task.categories}
    columns[LABEL] = (index(label, task.classes) if task.classes else get(label)).cast(pl.Float64)
    columns[TIME] = get(task.time).cast(pl.String).str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_zone="UTC")
    columns[PERSON], columns[DEVICE] = get(task.person).cast(pl.String), get(task.device).cast(pl.String)
    columns[GROUP] = index(task.group, task.groups or ("",)).cast(pl.Int32)
    carried = raw.select(n for n in (task.time, task.person, task.device) if n in raw.columns)
    return Table(task, "rows", pl.DataFrame(columns), carried), []


def load_campus(
    source: Source, settings: Settings, *, known: Schema | None = None, for_scoring: bool = False
) -> Campus:
    folder = None if isinstance(source, Mapping) else Path(source)
    rooms: Any = source
    if folder:
        rooms = {r.name: {f.stem: f for f in r.iterdir()} for r in folder.iterdir() if r.is_dir()}
    tasks = dict(known.tasks) if known else {}
    tables: dict[str, dict[str, Table]] = {}
    for room in sorted(rooms):
        for name in sorted(rooms[room]):
            raw = _read(rooms[room][name])
            if name not in tasks:
                s = settings.tasks.get(name, TaskSettings())
                plain = sorted(set(raw.columns) - {s.label, s.time, s.person, s.device, s.group, "label"})
                tasks[name] = Task(
                    name=name,
                    numbers=tuple(Number(name=c) for c in plain if raw[c].dtype.is_numeric()),
                    categories=tuple(Category(name=c) for c in plain if not raw[c].dtype.is_numeric()),
                    **s.model_dump(exclude={"ignore", "columns"}, exclude_none=True),
                )
            tables.setdefault(room, {})[name] = load_table(raw, tasks[name], settings)[0]
    schema = Schema(tasks=dict(sorted(tasks.items())), rooms={room: tuple(t) for room, t in tables.items()})
    return Campus(settings, schema, tables, None, [], folder)
