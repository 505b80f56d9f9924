"""`train`, and `preview` of what it would do."""

import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from threadpoolctl import threadpool_limits

from homeroom.api.options import Given, overridden
from homeroom.api.rooms import fit_rooms
from homeroom.api.stages import Observer, unobserved
from homeroom.campus.loading import Campus, Source, find_settings, load_campus
from homeroom.campus.table import Note
from homeroom.errors import HomeroomError
from homeroom.federation.driver import begin, drive, seeded
from homeroom.federation.progress import Progress
from homeroom.federation.recipe import Recipe
from homeroom.federation.rows import gather_campus
from homeroom.federation.transport import SideBySide
from homeroom.privacy import ledger as ledgers
from homeroom.privacy.accounting import epsilon_of
from homeroom.privacy.gate import Gate
from homeroom.privacy.ledger import Ledger
from homeroom.privacy.noise import Generator
from homeroom.privacy.plan import Plan
from homeroom.privacy.units import share_out
from homeroom.runs.manifest import Guarantee, Manifest, Protection
from homeroom.runs.run import Run, Shared
from homeroom.runs.workshop import Workshop
from homeroom.storage import is_taken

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


def preview(
    campus: Source,
    out: str | Path,
    *,
    settings: Given = None,
    method: str | None = None,
    topology: str | None = None,
    epsilon: float | None = None,
    privacy: bool = True,
    experts: Sequence[str] | None = None,
    rounds: int | None = None,
    seed: int | None = None,
    ledger: str | Path | None = None,
) -> Preview:
    """Read the campus and plan a run, as `train` would with these options, which override the settings.

    The ledger lies in the campus's folder or, for frames, beside `out`, unless `ledger` names another file.
    """
    if epsilon is not None and not privacy:
        raise HomeroomError("--epsilon and --no-privacy contradict each other. Give one of them.")
    training = {"method": method, "topology": topology, "experts": experts, "rounds": rounds, "seed": seed}
    chosen = overridden(find_settings(campus, settings), training=training, privacy={"epsilon": epsilon})
    apart = chosen.training.method == "alone" or not {"network", "mixtures"} & set(chosen.training.experts)
    protection: Protection = "private" if privacy else "none"
    recipe = Recipe(chosen.training, chosen.privacy if privacy else None)
    if apart and chosen.training.method != "pooled":
        protection, recipe = "alone", Recipe(chosen.training, None)
    loaded = load_campus(campus, chosen)
    plan = recipe.plan(loaded.schema.tasks.values(), len(loaded.tables))
    path = Path(ledger) if ledger else (loaded.folder or Path(out).resolve().parent) / ledgers.FILE_NAME
    return Preview(loaded, recipe, plan, protection, Ledger(path))


def train(
    campus: Source,
    out: str | Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    generator: Generator | None = None,
    observe: Observer = unobserved,
    **options: object,
) -> Run:
    """Train every room of `campus` and write the run to `out`. For `options`, see `preview`.

    A `generator` of one's own makes the noise repeatable, for tests. The run then has no guarantee, and says so.
    """
    workshop = Workshop(Path(out))
    workshop.check(resume=resume, overwrite=overwrite)
    if resume and not overwrite and is_taken(workshop.out) and not is_taken(workshop.folder):
        return Run(out)
    job = preview(campus, out, **options)  # type: ignore[arg-type]
    wanted = Manifest(
        id=uuid.uuid4().hex,
        started=datetime.now(UTC),
        protection="none" if generator and job.protection == "private" else job.protection,
        settings=job.campus.settings,
        campus=job.campus.schema,
    )
    with nullcontext() if wanted.protection == "alone" else job.ledger.held():
        if wanted.protection == "private" and not (resume and is_taken(workshop.folder)):
            job.ledger.require_room_for(job.plan.budget, wanted.settings.privacy)
        manifest, progress = workshop.open(wanted, resume=resume)
        run, notes = Run(workshop.folder, manifest), list(job.campus.notes)
        try:
            if manifest.protection != "alone":
                notes += _train_together(job, run, workshop, progress, generator, observe)
        except HomeroomError:
            if not job.ledger.spent_by(manifest.id):
                workshop.discard()  # nothing that it holds cost any privacy
            raise
        fit_rooms(run, job.campus, notes, observe)
        workshop.finish(run.manifest)
    return Run(out)


def _train_together(
    job: Preview,
    run: Run,
    workshop: Workshop,
    progress: Progress | None,
    generator: Generator | None,
    observe: Observer,
) -> Iterable[Note]:
    manifest, recipe, plan, tasks = run.manifest, job.recipe, job.plan, job.campus.schema.tasks
    private = manifest.protection == "private"
    if private:
        job.ledger.require_room_for(plan.budget - job.ledger.spent_by(manifest.id), job.campus.settings.privacy)
    else:
        job.ledger.charge(manifest.id, "unprotected run", 0.0)
    shares = share_out(job.campus.tables, job.campus.roster) if plan.privacy else None
    gate = Gate(plan, job.ledger if private else None, manifest.id, generator)
    transport = SideBySide(gather_campus(job.campus.tables, shares), gate)
    schedule, saved = recipe.schedule(tasks.values()), time.monotonic()
    progress = progress or begin(recipe, seeded(recipe, tasks.values()), plan.rooms)
    with threadpool_limits(1, "blas"):
        for progress in drive(progress, schedule, recipe, plan, transport):  # noqa: B020
            if private or time.monotonic() > saved + _PATIENCE:
                workshop.checkpoint(progress)
                saved = time.monotonic()
            observe("Learning together", progress.done, len(schedule))
    observe("Learning together", len(schedule), len(schedule))

    models, delta = progress.models, manifest.settings.privacy.delta
    spent = (
        Guarantee(
            epsilon=epsilon_of(job.ledger.spent_by(manifest.id), delta), delta=delta, shared_noise=plan.shared_noise
        )
        if private
        else None
    )
    outcome = {
        "guarantee": spent,
        "together": tuple(models),
        "drowned": tuple(task for task in tasks if task not in models),
    }
    run.manifest = manifest.model_copy(update=outcome)
    run.save_shared(Shared(models, progress.history))
    return shares.notes if shares else []
