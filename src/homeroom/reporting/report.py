"""The report's page."""

import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from markupsafe import Markup

from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.campus.table import TIME, Note, Table
from homeroom.episodes.air import ranking
from homeroom.episodes.files import Outcome
from homeroom.episodes.readings import series
from homeroom.reporting import charts, comparisons, figures, pages, summary
from homeroom.reporting.findings import Checked, Finding
from homeroom.reporting.listing import Wording
from homeroom.reporting.overview import Air, Case, Room, overview, previous_school_day
from homeroom.reporting.words import Words
from homeroom.runs.manifest import Manifest
from homeroom.runs.run import Run

_RANKED = 10  # rooms, by their air
_PLOTTED = 12  # problems
_LISTED = 2000  # episodes, and as many notes


class Sharing(NamedTuple):
    """One task's mean figure on the rooms' held-out rows."""

    alone: float
    together: float
    better: int  # rooms
    n: int


def page(
    run: Run,
    findings: list[Finding],
    checked: Checked | None,
    alone: list[Finding],
    notes: Sequence[Note],
    say: Words,
    *,
    simulated: bool = False,
) -> str:
    """`alone` has the findings of models that each room trained by itself."""
    manifest = run.manifest
    tasks = comparisons.by_task(findings)
    rooms: dict[str, dict[str, Finding]] = {}
    for finding in findings:
        rooms.setdefault(finding.room, {})[finding.task.name] = finding
    compared = comparisons.gains(findings, alone)
    history = run.shared.history
    return pages.render(
        "report.html",
        **frame(run, say),
        **_overview(findings, checked, say),
        simulated=simulated,
        checked=checked,
        findings=findings,
        tasks=tasks,
        rooms=rooms,
        gained=gains(manifest, measured(run), say),
        unmeasured=sorted({*manifest.together} & {*tasks} - {gain.task for gain in compared}),
        gains=compared,
        gain_plot=compared
        and figures.strips({one.task: list(one.gains) for one in compared}, say.plain("gain.axis"), say, zero=True),
        **_fairness(tasks, say),
        groups=[
            group for task in manifest.campus.tasks.values() if checked for group in comparisons.groups(task, checked)
        ],
        convergence=history and figures.convergence(history, say),
        notes=summary.grouped([*summary.notes_of(run), *notes]),
    )


def frame(run: Run, say: Words) -> dict[str, Any]:
    """What every page about a run needs."""
    zone = ZoneInfo(run.manifest.settings.timezone)
    return {
        "lang": say.lang,
        "say": say,
        "manifest": run.manifest,
        "summary": summary,
        "zone": zone,
        "today": datetime.now(zone),
    }


def period_of(tables: Sequence[Table]) -> tuple[datetime, datetime] | None:
    """The times of the first and last rows, by the campus's clocks."""
    ends: list[Any] = [end for table in tables for end in (table.frame[TIME].min(), table.frame[TIME].max()) if end]
    return (min(ends).replace(tzinfo=None), max(ends).replace(tzinfo=None)) if ends else None


def measured(run: Run) -> dict[str, Sharing]:
    """For each task whose rooms compared the shared model with their own. It loads every room's models."""
    found = {task: run.comparisons(task) for task in run.manifest.together}
    return {
        task: Sharing(
            fmean(one.alone for one in rooms),
            fmean(one.together for one in rooms),
            sum(one.together > one.alone for one in rooms),
            len(rooms),
        )
        for task, rooms in found.items()
        if rooms
    }


def gains(manifest: Manifest, figures: Mapping[str, Sharing], say: Words) -> dict[str, Markup]:
    """For each task, a sentence on what sharing gained. The report and the console's privacy page both show it."""

    def sentence(task: Task) -> Markup:
        if own := figures.get(task.name):
            return say("gain.measured", task=say.task(task.name), what=say(f"gain.{task.kind}"), **own._asdict())
        why = (
            "together"
            if task.name in manifest.together
            else "few"
            if task.name in manifest.below_noise_floor
            else "apart"
        )
        return say(f"gain.{why}", tasks=say.task(task.name))

    return {name: sentence(task) for name, task in manifest.campus.tasks.items()}


def _overview(findings: list[Finding], checked: Checked | None, say: Words) -> dict[str, Any]:
    """What `overview.html` needs, and every episode, the gravest first."""
    settings, rooms = checked.settings if checked else Settings(), dict[str, list[Outcome]]()
    for finding in findings:
        rooms.setdefault(finding.room, []).append(finding.outcome)
    cases = {
        room: [Case(replace(one, is_open=one.id in own.going_on), own.task) for own in outcomes for one in own.episodes]
        for room, outcomes in rooms.items()
    }
    every = sorted(chain(*cases.values()), key=lambda case: case.episode.gravity, reverse=True)
    end = max((finding.outcome.last or 0 for finding in findings), default=0) or time.time()
    facts = [
        Room(
            room,
            {own.task.name: own.last for own in outcomes},
            [case for case in cases[room] if case.episode.severity != "note"],
            Air.of(tally for own in outcomes for tally in own.tallies),
        )
        for room, outcomes in rooms.items()
    ]
    is_watched = any(one.pressing or (one.rows and one.expected) for one in findings)
    view, clock = overview(facts, previous_school_day(end, settings)), partial(_clock, ZoneInfo(settings.timezone))
    air = ranking((finding.room, tally) for finding in findings for tally in finding.outcome.tallies)
    return {
        "view": view if is_watched else None,
        "drawn": {
            (job.problem, job.severity): drawn
            for job in view.jobs[:_PLOTTED]
            if checked and (drawn := _drawn(next(iter(job.rooms.values()))[0], checked, say))
        },
        "pressing": [case for case in every if case.episode.severity != "note"],
        "slight": [case for case in every if case.episode.severity == "note"],
        "changes": [case for case in every if case.episode.kind == "changed"],
        "most": _LISTED,
        "outcomes": {(finding.room, finding.task.name): finding.outcome for finding in findings},
        "wording": Wording(settings, say),
        "clock": clock,
        "year": clock(end).year,
        "link": lambda *_, **__: "",
        "air": air.filter(air["hours_above_1000"] > 0).head(_RANKED).rows(),
        "period": period_of([table for own in checked.tables.values() for table in own.values()] if checked else []),
    }


def _clock(zone: ZoneInfo, seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, zone)


def _drawn(case: Case, checked: Checked, say: Words) -> tuple[object, ...] | None:
    """The arguments of the macro `chart`."""
    table = checked.tables.get(case.episode.room, {}).get(case.episode.task)
    if not (table and (chart := charts.around(case.episode, table.task))):
        return None
    rows = series(table)
    drawings = (charts.draw(chart, rows, checked.settings, say, narrow=narrow) for narrow in (False, True))
    images = [f"data:image/svg+xml;base64,{b64encode(drawing).decode()}" for drawing in drawings]
    lines = [say.plain("chart.device", n=number) for number, _ in enumerate(chart.sources, 1)]
    lines = lines if len(lines) != 1 else [""]
    return chart, case.episode.room, *images, lines, chart.limits(checked.settings)


def _fairness(tasks: dict[str, list[Finding]], say: Words) -> dict[str, Any]:
    """Rooms compared by quality where there are labels, else by the false alerts that each should expect."""
    rated = {task: [one for one in own if one.quality is not None] for task, own in tasks.items()}
    qualities = {task: [one.quality or 0.0 for one in own] for task, own in rated.items() if own}
    expected = {task: [one.expected for one in own if one.expected] for task, own in tasks.items()}
    rates = {} if qualities else {task: own for task, own in expected.items() if own}
    return {
        "rated": {task: sorted(own, key=lambda one: one.quality or 0.0) for task, own in rated.items() if own},
        "quality_plot": qualities and figures.strips(qualities, say.plain("fairness.quality_axis"), say),
        "rate_plot": rates and figures.strips(rates, say.plain("fairness.rate_axis"), say, percent=True),
    }
