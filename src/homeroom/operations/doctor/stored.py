"""Checks of what is stored: settings, files, the run, the ledger, episodes, and the nightly work's record."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta

from homeroom.campus.layout import NoRooms
from homeroom.campus.loading import find_settings, load_campus
from homeroom.campus.names import listing
from homeroom.campus.schema import Schema
from homeroom.campus.settings import FILE_NAME
from homeroom.episodes.store import FOLDER
from homeroom.errors import HomeroomError
from homeroom.live.links import CONSOLE
from homeroom.operations import upkeep
from homeroom.operations.doctor.finding import UNSETTLED, Finding, Subject, broken, ok, warning
from homeroom.operations.records import privacy_of, whole_ledger
from homeroom.privacy.accounting import cost_of, epsilon_of
from homeroom.privacy.ledger import YEAR, costliest
from homeroom.reporting.summary import worded
from homeroom.rights.register import read_register
from homeroom.runs.run import Run, unfinished


def settings(subject: Subject) -> Iterator[Finding]:
    path, found = subject.campus / FILE_NAME, find_settings(subject.campus)
    yield ok(f"{path} is valid." if path.exists() else f"There is no {path}, so the defaults hold.")
    if subject.mqtt and not found.live.topics:
        yield broken("No topic is watched.", f"Add [live.topics] to {path}.")
    holidays = subject.settings.holidays if subject.settings else ()
    if subject.watched and holidays and max(holidays) < subject.now.date():
        yield warning("Every holiday is past, so the next will look like silence.", "Add this year's `holidays`.")


def files(subject: Subject) -> Iterator[Finding]:
    if not subject.settings:
        yield UNSETTLED
        return
    read_register(subject.campus)
    known = Schema(tasks=edge.card.charter.tasks, rooms={}) if (edge := subject.kits.get("edge")) else None
    known = subject.run.manifest.campus if subject.run else known
    try:
        campus = load_campus(subject.campus, subject.settings, known=known)
    except NoRooms:
        if subject.is_only_coordinator:
            return
        if not (subject.watched or subject.mqtt or subject.kits):
            raise
        yield warning("No reading has been recorded yet.", "Check that devices publish on the topics in [live.topics].")
        return
    rows = sum(len(table) for tables in campus.tables.values() for table in tables.values())
    yield ok(f"{rows:,} rows of {_count(len(campus.tables), 'room')} can be read.")
    for line in worded([*campus.withheld, *campus.unidentified]):
        yield warning(f"{line}.")
    for room, task in subject.run.places if subject.run else ():
        if task not in campus.tables.get(room, {}):
            yield warning(f"{room} has no usable reading for {task}.", "Check its sensors and its files.")
    written = [path for room in subject.watched for path in (room, *room.glob("*/"), *room.glob("*/*"))]
    if locked := [path for path in written if path.exists() and not os.access(path, os.W_OK)]:
        yield broken(f"{locked[0]} cannot be written.", f"Give {subject.campus} to the service's user, with chown -R.")


def run(subject: Subject) -> Iterator[Finding]:
    folder = subject.run_folder
    if unfinished(folder).exists():
        yield warning("A run is unfinished.", "Run `homeroom train --resume`, or see `homeroom status`.")
    if not folder.exists() and (subject.kits or subject.watched):
        record = upkeep.read_record(subject.campus)
        if not (record and "refresh" in record.worked):
            yield warning(
                f"There is no run at {folder} yet, so only levels and broken sensors raise alerts.",
                "Run `homeroom new-term` at the coordinator." if subject.kits else "Run `homeroom train`.",
            )
            return
    opened = Run(folder)
    shared, cells = opened.shared.models, {place: opened.cell(*place) for place in opened.places}
    for room, task in cells:
        if (history := opened.history_path(room, task)).exists() and not _is_parquet(history.read_bytes()):
            yield broken(f"{history} is damaged.", "Remove it, then run `homeroom refresh`.")
    own = sum(cell.model is not None for cell in cells.values())
    began = f"{opened.manifest.started:%Y-%m-%d}"
    yield ok(f"{folder}, trained on {began}, has {_count(len(shared), 'shared model')} and {own:,} of the rooms' own.")
    if lacking := [f"{task} in {room}" for (room, task), cell in cells.items() if cell.model is None]:
        yield warning(f"There is no model for {listing(lacking)}.", "`homeroom refresh` says why.")


def ledger(subject: Subject) -> Iterator[Finding]:
    if subject.is_only_coordinator:
        return
    whole, edge = whole_ledger(subject.run_folder, subject.campus), subject.kits.get("edge")
    if not subject.settings or (subject.run_folder.exists() and not subject.run):
        yield Finding("unchecked", f"{whole.path} can be read.", "To compare it, mend the settings and the run.")
        return
    if (named := find_settings(subject.campus).privacy.ledger) and not named.parent.is_dir():
        raise HomeroomError(f"The ledger's folder, {named.parent}, does not exist. Check privacy.ledger.")
    privacy = privacy_of(subject.run_folder, subject.campus, edge.folder if edge else None)
    spent = whole.spent_this_year()
    if subject.run and (then := (manifest := subject.run.manifest).ledger):
        since = manifest.started - YEAR - timedelta(days=1)
        held = sum(entry.cost for entry in costliest(one for one in whole.entries if one.time > since))
        if epsilon_of(held, manifest.settings.privacy.delta) < then.epsilon - 1e-3:
            yield broken(
                f"{whole.path} holds less than the ε = {then.epsilon:.2f} that {then.path} did after the run.",
                "Restore it from a backup, name that one as privacy.ledger, or run `homeroom charge`.",
            )
            return
    if whole.path.exists() and not os.access(whole.path, os.W_OK):
        yield broken(f"{whole.path} cannot be written.", "Give it to the user who trains.")
    year = f"ε = {epsilon_of(spent, privacy.delta):.2f} of at most {privacy.yearly_cap:g}"
    yield ok(f"The last 365 days come to {year}, in {whole.path}.")
    if spent + cost_of(privacy.epsilon, privacy.delta) > cost_of(privacy.yearly_cap, privacy.delta) + 1e-9:
        yield warning(f"Another run of ε = {privacy.epsilon:g} would pass the cap.", "Wait, or train with a smaller ε.")


def episodes(subject: Subject) -> Iterator[Finding]:
    paths = [*sorted(subject.campus.glob(f"*/{FOLDER}/*.sqlite")), *subject.campus.glob(f"{CONSOLE}/*.sqlite*")]
    whole = 0
    for path in (paths := [path for path in paths if "-" not in path.suffix]):
        try:
            with closing(sqlite3.connect(path, timeout=30)) as database:
                (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.Error as error:
            verdict = str(error)
        whole += verdict == "ok"
        if verdict != "ok":
            yield broken(f"{path} is damaged: {verdict.splitlines()[-1]}.", "Run `homeroom restore --overwrite`.")
    if paths and whole == len(paths):
        yield ok(f"{_count(whole, 'database')} passed SQLite's check.")


def nightly_work(subject: Subject) -> Iterator[Finding]:
    if not subject.settings or subject.is_only_coordinator:
        return
    standing = upkeep.standing(subject.campus, subject.now, subject.run_folder)
    again = f"`homeroom upkeep {subject.run_folder} --campus {subject.campus}`"
    if not standing.record:
        if subject.watched:
            yield warning("It has never been scheduled.", f"Use `homeroom serve`, or run {again} each night.")
    elif standing.record.failed:
        yield broken(f"The last {' and '.join(standing.record.failed)} failed.", f"Run {again} to see why.")
    elif standing.is_overdue:
        yield warning("A night was missed.", f"Start the service. If it is running, check the date, and run {again}.")
    else:
        worked = [
            f"The {step} last worked at {time:%Y-%m-%d %H:%M} UTC." for step, time in standing.record.worked.items()
        ]
        yield ok(" ".join(worked) or f"It is next due at {standing.next:%Y-%m-%d %H:%M} UTC.")
    if subject.watched and not standing.retention_days:
        yield warning("Readings are kept for ever.", f"Set `retention_days` under [upkeep] in {FILE_NAME}.")


def _is_parquet(content: bytes) -> bool:
    return content[:4] == content[-4:] == b"PAR1"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
