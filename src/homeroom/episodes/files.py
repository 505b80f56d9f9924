"""The episodes of a campus's scored files, through the engine that a feed uses."""

import math
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.campus.table import DEVICE, PERSON, Table
from homeroom.episodes import budget, kept
from homeroom.episodes.air import Tally
from homeroom.episodes.engine import Engine, is_worn
from homeroom.episodes.episode import GAP, UNTIMED, Episode, Sign, digest
from homeroom.episodes.gathering import Gathering
from homeroom.episodes.memory import Memory
from homeroom.episodes.rhythm import GIVEN_UP
from homeroom.episodes.rows import SECONDS
from homeroom.runs.run import Run
from homeroom.scoring.timeline import DAY, SERIES

Period = tuple[float, float]
Place = tuple[str, str]  # a room and a task
_STRAY = 2 * DAY


@dataclass
class Outcome:
    """Of one room and task."""

    room: str
    task: Task
    episodes: list[Episode] = field(default_factory=list)  # in the order of their starts
    tallies: list[Tally] = field(default_factory=list)
    devices: dict[str, str] = field(default_factory=dict)  # by source
    people: dict[str, list[str]] = field(default_factory=dict)  # by episode
    rows: dict[str, list[int]] = field(default_factory=dict)  # by episode: those of the table that raised it
    going_on: set[str] = field(default_factory=set)  # the episodes that last until the readings end
    last: float | None = None  # the time of its last row; 0 if its rows have none, and None without rows
    memories: tuple[Memory, Memory] | None = None  # before and after

    def devices_of(self, episode: Episode) -> list[str]:
        return sorted(filter(None, map(self.devices.get, episode.sources)))


def outcomes(
    run: Run,
    tables: Mapping[str, Mapping[str, Table]],
    frames: Mapping[str, Mapping[str, pl.DataFrame]],
    settings: Settings,
) -> list[Outcome]:
    """For each room and task that has rows, or that the run knows."""
    schema, found = run.manifest.campus, []
    periods = {(room, name): period_of(rows) for room, own in tables.items() for name, rows in own.items()}
    for (room, name), period in covered(periods, run.places).items():
        table, frame = tables.get(room, {}).get(name), frames.get(room, {}).get(name)
        task = table.task if table else schema.task_of(room, name)
        gathering = Gathering(room, name, settings.timezone, run.manifest.id.encode())
        found.append(outcome_of(run, room, task, table, frame, period, settings, gathering))
    return found


def covered(periods: Mapping[Place, Period | None], expected: Iterable[Place]) -> dict[Place, Period | None]:
    """The time in which each place should have had readings, from the `periods` of those that have rows."""
    places, dated = sorted({*expected, *periods}), [(name, one) for (_, name), one in periods.items() if one]
    common = {
        task: _common([one for name, one in dated if name == task], [one for _, one in dated])
        for task in {name for _, name in places}
    }
    found = {}
    for place in places:
        period, own = common[place[1]], periods.get(place)
        if period and own:
            period = min(period[0], own[0]), max(period[1], own[1])
        found[place] = None if place in periods and not own else period
    return found


def remember(run: Run, outcome: Outcome, table: Table) -> None:
    if outcome.memories and (outcome.room, outcome.task.name) in run.places:
        before, after = outcome.memories
        run.save_memories(outcome.room, table.task.name, kept.to_keep(table, after, before))


def period_of(table: Table) -> Period | None:
    """Without a stray date or two at either end."""
    times = np.sort(table.frame.select(SECONDS.drop_nulls()).to_series().to_numpy())
    if len(times) < 10:
        return (float(times[0]), float(times[-1])) if len(times) else None
    inside = times[(times > times[2] - _STRAY) & (times < times[-3] + _STRAY)]
    return float(inside[0]), float(inside[-1])


def _common(own: list[Period], every: list[Period]) -> Period | None:
    """What the export covers, as any room or task shows it whose dates are of the same month as this task's."""
    if not every:
        return None
    (first, last), (firsts, lasts) = np.median(own or every, axis=0), np.transpose(every)
    return float(firsts[firsts >= first - GIVEN_UP].min(initial=first)), float(
        lasts[lasts <= last + GIVEN_UP].max(initial=last)
    )


def outcome_of(
    run: Run | None,
    room: str,
    task: Task,
    table: Table | None,
    frame: pl.DataFrame | None,
    period: Period | None,
    settings: Settings,
    gathering: Gathering,
) -> Outcome:
    """`frame` has the model's verdicts on `table`. Silence counts within `period`."""
    period = period if table or task.time else None
    before = kept.recall(run, room, task, period[0]) if run and period else Memory()
    engine = Engine(task.name, settings, deepcopy(before), is_worn=is_worn(task))
    outcome, signs = Outcome(room, task, memories=(before, engine.memory) if period else None), list[Sign]()
    if table:
        judged, outcome.last = None, (period_of(table) or (UNTIMED, UNTIMED))[1]
        if run and frame is not None and (model := run.cell(room, task.name).model) and model.normal:
            judged = budget.judged(frame, model.normal, settings, run.manifest.campus, room)
        checked = engine.take(table, judged, since=period[0] if period else None)
        signs = checked.signs
        outcome.tallies = [one for one in checked.tallies if not any(void.covers(one) for void in checked.void)]
    if period:
        heard = {source: max(device.last, period[0]) for source, device in engine.memory.devices.items()}
        signs += engine.unheard(heard, period[1])
    if not table and not engine.memory.devices and _was_due(engine, period):
        first, last = period or (UNTIMED, UNTIMED)
        signs.append(engine.silence("", last, first, last))

    rows = outcome.rows
    for sign in sorted(signs, key=lambda sign: sign.known):
        rows.setdefault(gathering.add(sign, sign.known).id, []).extend(sign.rows)
    gathering.expire(math.inf, math.inf, lambda _: False)
    outcome.episodes = sorted(
        (one for one in gathering.changed.values() if not one.replaced), key=lambda one: one.first
    )
    outcome.going_on = {one.id for one in outcome.episodes if period and period[1] - one.last < GAP}
    outcome.devices = {source: device.name for source, device in before.devices.items() if device.name}
    if table and outcome.episodes and task.identity:
        _name(outcome, table, rows)
    return outcome


def _was_due(engine: Engine, period: Period | None) -> bool:
    """Whether devices of unknown rhythm should have sent something. What pupils carry need not on a day off."""
    if engine.rhythm.is_deaf or period is None or not engine.is_worn:
        return not engine.rhythm.is_deaf
    first, last = (int(engine.rhythm.clock(time) // DAY) for time in period)
    return not all(map(engine.rhythm.is_off, range(first, min(last, first + 366) + 1)))


def _name(outcome: Outcome, table: Table, rows: dict[str, list[int]]) -> None:
    """A device may pass from pupil to pupil, so an episode names those in its own rows, else the device's last."""
    wearers = {}
    for series, device, person in (
        table.frame.group_by(SERIES).agg(pl.col(DEVICE).first(), pl.col(PERSON).last()).iter_rows()
    ):
        wearers[digest(series)] = person
        outcome.devices |= {digest(series): device} if device else {}
    people = table.frame[PERSON]
    for episode in outcome.episodes if table.task.person else ():
        named = people.gather(own).to_list() if (own := rows[episode.id]) else map(wearers.get, episode.sources)
        outcome.people[episode.id] = sorted({*filter(None, named)})
