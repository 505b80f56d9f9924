"""The report's page."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from homeroom.campus.table import TIME, Note, Table
from homeroom.episodes.air import ranking
from homeroom.episodes.episode import Episode
from homeroom.reporting import comparisons, figures, pages, summary
from homeroom.reporting.findings import Checked, Finding
from homeroom.reporting.listing import Wording
from homeroom.reporting.words import Words
from homeroom.runs.manifest import Manifest
from homeroom.runs.run import Run

_RANKED = 5  # rooms, by their air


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
    gains = comparisons.gains(findings, alone)
    history = run.shared.history
    return pages.render(
        "report.html",
        **frame(run, say),
        **_alerts(findings, checked, say),
        simulated=simulated,
        checked=checked,
        findings=findings,
        tasks=tasks,
        rooms=rooms,
        ungained=_ungained(manifest, set(tasks) - {gain.task for gain in gains}, say),
        gains=gains,
        gain_plot=gains
        and figures.strips({gain.task: list(gain.gains) for gain in gains}, say.plain("gain.axis"), say, zero=True),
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


def _alerts(findings: list[Finding], checked: Checked | None, say: Words) -> dict[str, Any]:
    """Episodes, gravest first; the problems that need attention; and when they all happened."""
    episodes = sorted((one for own in findings for one in own.episodes), key=lambda one: one.gravity, reverse=True)
    pressing, problems = [one for one in episodes if one.severity != "note"], dict[tuple[str, str], list[Episode]]()
    for episode in pressing:
        problems.setdefault((episode.problem, episode.severity), []).append(episode)
    period = period_of([table for own in checked.tables.values() for table in own.values()] if checked else [])
    timed = [episode for episode in pressing if episode.start]
    air = ranking((finding.room, tally) for finding in findings for tally in finding.outcome.tallies)
    return {
        "episodes": episodes,
        "pressing": pressing,
        "problems": list(problems.values()),
        "changes": [one for one in episodes if one.kind == "changed"],
        "marked": sorted({one.room for one in pressing}),
        "outcomes": {(finding.room, finding.task.name): finding.outcome for finding in findings},
        "wording": checked and Wording(checked.settings, say),
        "air": air.filter(air["hours_above_1000"] > 0).head(_RANKED).rows(),
        "period": period,
        "timelines": figures.timelines(timed, sorted({one.task for one in timed}), period, say) if period else [],
    }


def _ungained(manifest: Manifest, tasks: set[str], say: Words) -> dict[str, list[str]]:
    """These tasks, by the reason that they have no measured gain."""
    reasons: dict[str, list[str]] = {}
    for task in sorted(tasks):
        why = "how" if task in manifest.together else "drowned" if task in manifest.drowned else "apart"
        reasons.setdefault(why, []).append(say.task(task))
    return reasons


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
