"""`train`, and `preview` of what it would do."""

import math
import time
import uuid
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from homeroom.api.options import Given, overridden
from homeroom.api.rooms import fit_rooms, workers_for
from homeroom.api.stages import Observer, unobserved
from homeroom.campus.loading import Campus, Source, find_settings, load_campus
from homeroom.campus.schema import Unit
from homeroom.campus.settings import TrainingSettings
from homeroom.campus.table import Note, Tables
from homeroom.cores import one_blas_thread
from homeroom.episodes.marks import marked_tables
from homeroom.errors import HomeroomError
from homeroom.experts import recipe_for
from homeroom.federation.columns import units_needed
from homeroom.federation.driver import begin, drive
from homeroom.federation.progress import Progress
from homeroom.federation.recipe import Recipe
from homeroom.federation.rows import gather_batches
from homeroom.federation.transport import SideBySide
from homeroom.privacy.accounting import epsilon_of
from homeroom.privacy.gate import Gate
from homeroom.privacy.ledger import FILE_NAME, Ledger, ledger_of
from homeroom.privacy.noise import Generator
from homeroom.privacy.plan import Plan
from homeroom.privacy.units import Units, units_of
from homeroom.runs.manifest import Manifest, Protection, guarantee_of, outcome
from homeroom.runs.run import Run, Shared
from homeroom.runs.staging import Staging
from homeroom.storage import changing, is_taken, writing
from homeroom.workers import Workers

_PATIENCE = 2.0  # seconds between checkpoints where no privacy is at stake


@dataclass(frozen=True)
class Preview:
    """A campus that has been read and a plan for it. Nothing has been spent or written."""

    campus: Campus
    recipe: Recipe
    plan: Plan
    protection: Protection
    ledger: Ledger

    @property
    def epsilon_this_year(self) -> tuple[float, float]:
        """Over the last 365 days, before and after this run."""
        spent, delta = self.ledger.spent_this_year(), self.campus.settings.privacy.delta
        return epsilon_of(spent, delta), epsilon_of(spent + self.plan.budget, delta)

    @cached_property
    def tables(self) -> Tables:
        """What releases are computed from. Episodes that staff confirmed are known incidents in it."""
        return marked_tables(self.campus.public_tables, self.campus.tables, self.campus.folder)

    @cached_property
    def owners(self) -> Units | None:
        return units_of(self.tables, self.campus.roster) if self.plan.privacy else None

    @property
    def notes(self) -> list[Note]:
        return [*self.campus.notes, *(self.owners.notes if self.owners else ())]

    @property
    def lacking(self) -> dict[str, int]:
        """For each task that would send anything privately, about how many more units it needs to be shared."""
        if not (owners := self.owners):
            return {}
        sent, found = list(filter(self.recipe.shares, self.campus.schema.tasks.values())), {}
        for task in sent:
            units = (one[one >= 0] for cell in owners.of if cell[1] == task.name for one in [owners.of[cell]])
            count = sum(len(np.unique(one) if task.unit == "person" else one) for one in units)  # each has one home
            found[task.name] = max(math.ceil(units_needed(task, self.recipe.noise(task, sent, self.plan))) - count, 0)
        return found

    @property
    def units(self) -> dict[str, Unit]:
        """Each task's unit of privacy, or `kept` if it would send nothing."""
        return {
            name: "kept"
            if self.protection == "alone" or not self.recipe.shares(task)
            else "person"
            if task.unit == "person"
            else "row"
            for name, task in self.campus.schema.tasks.items()
        }


class Options(TypedDict, total=False):
    """What a call may set. Each overrides the settings, unless it is None."""

    settings: Given
    method: str | None
    topology: str | None
    epsilon: float | None
    privacy: bool  # True unless given
    experts: Sequence[str] | None
    rounds: int | None
    seed: int | None
    ledger: str | Path | None  # else `privacy.ledger`, else in the campus's folder or, for frames, beside `out`


def preview(campus: Source, out: str | Path, **options: Unpack[Options]) -> Preview:
    """Read the campus and plan a run, as `train` would."""
    if unknown := sorted(options.keys() - Options.__annotations__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    private, epsilon = options.get("privacy", True), options.get("epsilon")
    if epsilon is not None and not private:
        raise HomeroomError("--epsilon and --no-privacy contradict each other. Give one of them.")
    training = {name: value for name, value in options.items() if name in TrainingSettings.model_fields}
    chosen = overridden(find_settings(campus, options.get("settings")), training=training, privacy={"epsilon": epsilon})
    recipe, loaded = recipe_for(chosen.training, chosen.privacy if private else None), load_campus(campus, chosen)
    protection: Protection = "private" if private else "none"
    method, tasks = recipe.method, loaded.schema.tasks.values()
    if not method.shares or not (method.pools or any(map(recipe.shares, tasks))):
        protection, recipe = "alone", recipe_for(chosen.training, None)
    named = options.get("ledger") or chosen.privacy.ledger
    beside = Path(named or Path(out).resolve().parent / FILE_NAME)
    ledger = ledger_of(loaded.folder, named) if loaded.folder else Ledger(beside)
    return Preview(loaded, recipe, recipe.plan(tasks, len(loaded.tables)), protection, ledger)


def train(
    campus: Source,
    out: str | Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    generator: Generator | None = None,
    observe: Observer = unobserved,
    **options: Unpack[Options],
) -> Run:
    """Train every room of `campus` and write the run to `out`.

    A `generator` of one's own makes the noise repeatable, for tests. The run then has no guarantee, and says so.
    """
    staging = Staging(Path(out))
    staging.check(resume=resume, overwrite=overwrite)
    with writing(staging.out):
        staging.folder.parent.mkdir(parents=True, exist_ok=True)
    with changing(run=staging.out, campus=campus), workers_for(campus) as workers:
        staging.check(resume=resume, overwrite=overwrite)  # again, since another command may just have finished
        _train(preview(campus, out, **options), staging, resume, overwrite, generator, observe, workers)
    return Run(out)


def _train(
    job: Preview,
    staging: Staging,
    resume: bool,
    overwrite: bool,
    generator: Generator | None,
    observe: Observer,
    workers: Workers,
) -> None:
    wanted = Manifest(
        id=uuid.uuid4().hex,
        started=datetime.now(UTC),
        protection="none" if generator and job.protection == "private" else job.protection,
        settings=job.campus.settings,
        campus=job.campus.schema,
        kept=tuple(name for name, task in job.campus.schema.tasks.items() if not job.recipe.may_send(task)),
        deployed=False,
    )
    if resume and not overwrite and staging.is_finished(wanted):
        return
    with nullcontext() if wanted.protection == "alone" else job.ledger.held():
        if wanted.protection == "private" and not (resume and is_taken(staging.folder)):
            job.ledger.require_room_for(job.plan.budget, wanted.settings.privacy)
        manifest, progress = staging.open(wanted, resume=resume)
        run = Run(staging.folder, manifest)
        try:
            if manifest.protection != "alone":
                _train_together(job, run, staging, progress, generator, observe)
        except HomeroomError:
            if not job.ledger.spent_by(manifest.id):
                staging.discard()  # nothing that it holds cost any privacy
            raise
        fit_rooms(run, job.campus, job.notes, observe, workers)
        staging.finish(run.manifest)


def _train_together(
    job: Preview,
    run: Run,
    staging: Staging,
    progress: Progress | None,
    generator: Generator | None,
    observe: Observer,
) -> None:
    manifest, recipe, plan, tasks = run.manifest, job.recipe, job.plan, job.campus.schema.tasks
    private = manifest.protection == "private"
    if private:
        job.ledger.require_room_for(plan.budget, job.campus.settings.privacy, manifest.id)
    else:
        job.ledger.charge(manifest.id, "unprotected run", 0.0)
    gate = Gate(plan, job.ledger if private else None, manifest.id, generator)
    transport = SideBySide(recipe, gather_batches(job.tables, job.owners), gate)
    schedule, saved = recipe.schedule(tasks.values()), time.monotonic()
    with one_blas_thread(), staging.checkpoints() as checkpoint:
        for progress in drive(recipe, tasks.values(), plan, transport, progress):  # noqa: B020
            if private or time.monotonic() > saved + _PATIENCE:
                checkpoint(progress)
                saved = time.monotonic()
            observe("Learning together", progress.done, len(schedule))
    observe("Learning together", len(schedule), len(schedule))

    progress = progress or begin({}, plan.rooms)
    models = progress.models
    spent = {
        "guarantee": guarantee_of(plan) if private else None,
        "ledger": job.ledger.standing(job.campus.settings.privacy, manifest.id) if private else None,
    }
    run.manifest = manifest.model_copy(update=spent | outcome(recipe, tasks, models))
    run.save_shared(Shared(models, progress.history))
