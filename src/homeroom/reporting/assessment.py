"""A draft impact assessment, from a campus's present settings and its ledger."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from homeroom.campus.consent import is_about_people
from homeroom.campus.loading import Campus
from homeroom.campus.quantities import is_of_a_body
from homeroom.campus.schema import Task
from homeroom.campus.settings import PrivacySettings
from homeroom.campus.table import PERSON
from homeroom.privacy.accounting import cost_of, epsilon_of
from homeroom.privacy.ledger import Entry, Ledger, costliest
from homeroom.privacy.plan import Plan
from homeroom.reporting import pages
from homeroom.reporting.report import frame, period_of
from homeroom.reporting.status import status_sent
from homeroom.reporting.words import Words, phrases
from homeroom.runs.run import Run


@dataclass(frozen=True)
class Holding:
    """What the rooms hold for one task."""

    task: Task
    rooms: int
    rows: int
    people: int
    period: tuple[datetime, datetime] | None
    features: list[str]  # of any room
    sensitive: str | None  # as `health` or as `children`'s data


@dataclass(frozen=True)
class Spending:
    """One run's releases, or those of one kind, added up."""

    name: str
    times: int
    cost: float  # μ²
    first: datetime | None = None  # None for what is only planned


def page(run: Run, campus: Campus, ledger: Ledger, plan: Plan | None, say: Words) -> str:
    """`plan` is what the settings give the next run, or None if they make no private releases."""
    return pages.render(
        "assessment.html",
        **frame(run, say),
        **spending(ledger, campus.settings.privacy),
        settings=campus.settings,
        holdings=[holding for task in campus.schema.tasks.values() if (holding := _holding(task, campus))],
        consent=campus.consent,
        services=services(),
        status=status_sent(run.folder, bool(run.manifest.deployed), say),
        upcoming=plan and [Spending(name, one.times, one.times * one.cost) for name, one in plan.releases.items()],
    )


def spending(ledger: Ledger, privacy: PrivacySettings) -> dict[str, Any]:
    """What `ledger.html` needs."""
    entries, spent = costliest(ledger.entries), ledger.spent_this_year()
    runs, charged = _added(entries, lambda entry: entry.run), [entry for entry in entries if entry.cost]
    return {
        "runs": runs,
        "releases": {
            one.name: _added((entry for entry in charged if entry.run == one.name), lambda entry: entry.release)
            for one in runs
        },
        "described": phrases()["releases"],
        "spent": spent,
        "left": cost_of(privacy.yearly_cap, privacy.delta) - spent,
        "epsilon": lambda cost: epsilon_of(cost, privacy.delta),
    }


def services() -> list[str]:
    """Only the kind of each notification service, since the rest of its address holds its secrets."""
    addresses = " ".join(urls for name, urls in os.environ.items() if name.startswith("HOMEROOM_NOTIFY"))
    return sorted(set(re.findall(r"(?<!\S)(\w+)://", addresses)))


def _holding(task: Task, campus: Campus) -> Holding | None:
    tables = [own[task.name] for own in campus.tables.values() if task.name in own]
    if not tables:
        return None
    people = pl.concat(table.frame[PERSON] for table in tables).drop_nulls().n_unique()
    features = list(dict.fromkeys(name for table in tables for name in table.task.feature_names))
    sensitive = "health" if any(map(is_of_a_body, features)) else "children" if is_about_people(task) else None
    return Holding(task, len(tables), sum(map(len, tables)), people, period_of(tables), features, sensitive)


def _added(entries: Iterable[Entry], name: Callable[[Entry], str]) -> list[Spending]:
    alike: dict[str, list[Entry]] = {}
    for entry in entries:
        alike.setdefault(name(entry), []).append(entry)
    return [Spending(key, len(own), sum(entry.cost for entry in own), own[0].time) for key, own in alike.items()]
