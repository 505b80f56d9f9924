"""`report`: a run, and what it makes of new rows, as one page."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from homeroom.api.options import Given, overridden, settings_for
from homeroom.api.scoring import score
from homeroom.api.stages import Observer, unobserved
from homeroom.campus.loading import Source, find_settings, load_campus
from homeroom.campus.settings import TrainingSettings
from homeroom.campus.table import Note
from homeroom.errors import HomeroomError
from homeroom.privacy.ledger import ledger_of
from homeroom.reporting import assessment as assessments
from homeroom.reporting import pages
from homeroom.reporting import report as reports
from homeroom.reporting.findings import Checked, Finding, findings
from homeroom.reporting.words import Words
from homeroom.runs.manifest import Manifest
from homeroom.runs.run import Run
from homeroom.storage import write_file, writing


@dataclass(frozen=True)
class Report:
    path: Path
    findings: list[Finding]  # one for each room and task; none for an assessment


def report(
    run: Run | str | Path,
    out: str | Path,
    *,
    test: Source | None = None,
    campus: Source | None = None,
    settings: Given = None,
    lang: str = "en",
    show_ids: bool = False,
    assessment: bool = False,
    ledger: str | Path | None = None,
    simulated: bool = False,
    observe: Observer = unobserved,
) -> Report:
    """Write the report, or with `assessment` a draft impact assessment, to the HTML file `out`.

    `test` has new rows, with or without labels. `campus` is what the run was trained on, and `ledger` its ledger where
    that is not in the usual place. `simulated` says on the page that the data is made up. No privacy is spent.
    """
    run, out, say = (
        run if isinstance(run, Run) else Run(run),
        Path(out),
        Words(lang, show_ids=show_ids and not assessment),
    )
    _check_out(out, run)
    found: list[Finding] = []
    if assessment:
        if campus is None or test is not None:
            raise HomeroomError("The assessment reads the campus and its ledger. Give --campus, and no --test.")
        if ledger and not Path(ledger).is_file():
            raise HomeroomError(f"{ledger} is not a file. Give --ledger the ledger that training wrote.")
        page = _assessment(run, campus, settings, ledger, say)
    else:
        checked, notes = (None, []) if test is None else _check(run, test, settings, observe)
        found, alone = findings(run, checked), []
        places = [(one.room, one.task.name) for one in found if one.quality is not None]
        places = [place for place in places if place[1] in run.manifest.together]
        if places and campus is not None and test is not None:
            alone = _alone(run, places, campus, test, settings, observe)
        page = reports.page(run, found, checked, alone, notes, say, simulated=simulated)
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
    write_file(out, page.encode(errors="replace"))
    return Report(out, found)


def _check_out(out: Path, run: Run) -> None:
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise HomeroomError(f"{out} is not an HTML file. Give --out a name such as report.html.")
    if out.resolve().is_relative_to(run.folder.resolve() / "shared"):
        raise HomeroomError(
            f"{out} would put a sensitive page in a folder that may be published. Choose another --out."
        )
    if out.exists() and not pages.is_page(out):
        raise HomeroomError(f"{out} exists and is not a page of Homeroom's. Choose another --out, or remove it first.")


def _check(run: Run, test: Source, settings: Given, observe: Observer) -> tuple[Checked, list[Note]]:
    scored = score(run, test, settings=settings, observe=observe)
    frames = {room: {task: pl.DataFrame(rows) for task, rows in own.items()} for room, own in scored.frames.items()}
    return Checked(scored.tables, frames, scored.settings, scored.outcomes), scored.notes


def _alone(
    run: Run, places: list[tuple[str, str]], campus: Source, test: Source, settings: Given, observe: Observer
) -> list[Finding]:
    """The findings in these `places` of scratch models, fitted as `train --method alone` fits them."""
    from homeroom.api.rooms import fit_rooms

    manifest = run.manifest
    loaded = load_campus(campus, settings_for(manifest.settings, campus, settings), known=manifest.campus)
    rooms = {
        room: tasks for room, own in loaded.tables.items() if (tasks := tuple(t for t in own if (room, t) in places))
    }
    if not rooms:
        raise HomeroomError(
            f"{loaded.folder or 'The campus'} has none of the rooms and tasks that the run learnt together. "
            "Give --campus the folder that it was trained on."
        )
    schema, together = loaded.schema.model_copy(update={"rooms": rooms}), manifest.settings.training
    # The rounds and step size that suit all rooms together would be unfair to one room.
    training = TrainingSettings(method="alone", experts=together.experts, seed=together.seed)
    chosen = manifest.settings.model_copy(update={"training": training})
    apart = Manifest(id=manifest.id, started=manifest.started, protection="alone", settings=chosen, campus=schema)
    with tempfile.TemporaryDirectory(prefix="homeroom-") as scratch:
        alone = Run(scratch, apart)
        fit_rooms(alone, replace(loaded, schema=schema), [], lambda _, *steps: observe("Training alone", *steps))
        return findings(alone, _check(alone, test, settings, unobserved)[0])


def _assessment(run: Run, campus: Source, settings: Given, ledger: str | Path | None, say: Words) -> str:
    from homeroom.api.training import preview
    from homeroom.experts import recipe_for

    manifest, live = run.manifest, find_settings(campus, settings)
    if isinstance(campus, Mapping) or len(manifest.campus.rooms) > 1 or manifest.deployed is False:
        job = preview(campus, run.folder, settings=live, privacy=live.training.method != "pooled", ledger=ledger)
        return assessments.page(run, job.campus, job.ledger, job.plan if job.protection == "private" else None, say)
    # An edge server's tasks and plans come from the coordinator.
    chosen = settings_for(manifest.settings, campus, live)
    chosen = overridden(chosen, privacy=live.privacy.model_dump(exclude_unset=True))
    loaded = load_campus(campus, chosen, known=manifest.campus)
    plan = (
        recipe_for(chosen.training, chosen.privacy).plan(loaded.schema.tasks.values(), 1)
        if manifest.guarantee
        else None
    )
    return assessments.page(run, loaded, ledger_of(Path(campus), ledger or live.privacy.ledger), plan, say)
