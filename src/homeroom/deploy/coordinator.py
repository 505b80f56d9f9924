"""The coordinator: the one driver over real edges, then the model handed to every room."""

import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from homeroom.api.options import overridden
from homeroom.api.stages import Observer, unobserved
from homeroom.campus.schema import Schema, Task
from homeroom.cores import one_blas_thread
from homeroom.deploy.kit import Kit
from homeroom.deploy.liveness import Liveness
from homeroom.deploy.messages import REFUSALS, Code, Link, Request, Terms, deployable
from homeroom.deploy.rounds import Rounds
from homeroom.deploy.status import ORDER, Status, read_order
from homeroom.errors import HomeroomError
from homeroom.federation.driver import begin, drive
from homeroom.privacy.masks import require_no_overflow
from homeroom.runs.manifest import Manifest, guarantee_of, outcome, read_manifest
from homeroom.runs.run import Run, Shared
from homeroom.runs.staging import Staging
from homeroom.storage import is_taken

DEADLINE = 120.0  # seconds
FITTED = "has its model"


def _same_tasks(run: dict[str, Task], kit: dict[str, Task], finished: bool) -> bool:
    """A finished run is only handed over, for which its columns must fit."""
    one, other = (
        {name: task.feature_names if finished else task.layout for name, task in own.items()} for own in (run, kit)
    )
    return one == other


class Coordinator:
    """Goes on with the run at `out` if there is one, unless told to `overwrite` it, or given another run's `name`."""

    def __init__(
        self,
        kit: Kit,
        *,
        out: Path | None = None,
        epsilon: float | None = None,
        rounds: int | None = None,
        deadline: float = DEADLINE,
        overwrite: bool = False,
        name: str | None = None,
        say: Callable[[str], None] = print,
    ) -> None:
        if not 0 < deadline <= 86_400:
            raise HomeroomError(f"--deadline is {deadline:g}. Give a number of seconds above 0, up to 86,400.")
        self._staging = staging = Staging(out or kit.folder / "run")
        staging.check(resume=True, overwrite=overwrite or bool(name))
        charter = kit.card.charter
        begun = [read_manifest(folder) for folder in (staging.folder, staging.out) if is_taken(folder)]
        overwrite = overwrite or bool(name and begun and begun[0].id != name)
        self._kit, self._deadline, self._overwrite, self._say = kit, deadline, overwrite, say
        earlier = begun[0] if begun and not overwrite else None
        self._finished = earlier is not None and not is_taken(staging.folder)
        before = earlier.settings if earlier else charter.settings
        settings = overridden(before, training={"rounds": rounds}, privacy={"epsilon": epsilon})
        if earlier and (settings != before or not _same_tasks(earlier.campus.tasks, charter.tasks, self._finished)):
            raise HomeroomError(
                f"The run at {staging.out} began with other options or another schema. "
                "Give the same ones, or train again with --overwrite or `homeroom new-term`."
            )
        self._manifest = earlier or Manifest(
            id=name or secrets.token_hex(16),
            started=datetime.now(UTC),
            protection="private",
            settings=settings,
            campus=Schema(tasks=charter.tasks, rooms=dict.fromkeys(charter.rooms, ())),
            deployed=True,
        )
        rooms = tuple(self._manifest.campus.rooms)
        self._recipe = deployable(settings.training, settings.privacy)
        digest = self._recipe.digest(charter.tasks.values(), len(rooms))
        self._terms = Terms(self._manifest.id, rooms, settings.training, settings.privacy, digest)
        self._plan = self._recipe.plan(charter.tasks.values(), len(self._terms.rooms))
        require_no_overflow(self._plan)

    def serve(
        self, link: Link, *, observe: Observer = unobserved, watch: Callable[[Status], None] = lambda status: None
    ) -> Run:
        """Train, and hand the model over."""
        liveness = Liveness(self._kit, link, watch)
        try:
            return self.lead(liveness, stay=False, observe=observe)
        finally:
            liveness.publish(running=False)

    def lead(self, liveness: Liveness, *, stay: bool, observe: Observer) -> Run:
        """With `stay`, go on handing the model to rooms that return, until another run is ordered."""
        liveness.run, liveness.is_unfinished, liveness.is_settled = self._manifest.id, not self._finished, False
        liveness.stage, liveness.problem = "Waiting for the rooms", ""
        if self._finished:
            self._say(f"The run in {self._staging.out} has finished. To train again, run `homeroom new-term`.")
        else:
            self._train(liveness, observe)
        self._strike_order()
        liveness.is_unfinished, run = False, Run(self._staging.out)
        self._hand_over(run.shared, liveness, observe, stay)
        return run

    def _strike_order(self) -> None:
        if (order := read_order(self._kit.folder)) and order.run == self._manifest.id:
            (self._kit.folder / ORDER).unlink()

    def _train(self, liveness: Liveness, observe: Observer) -> None:
        recipe, plan, staging, tasks = self._recipe, self._plan, self._staging, self._manifest.campus.tasks
        manifest, progress = staging.open(self._manifest, resume=not self._overwrite)
        self._strike_order()
        schedule = recipe.schedule(tasks.values())
        self._say(f"Resuming after step {progress.done} of {len(schedule)}." if progress else "Waiting for the rooms.")
        transport = Rounds(self._kit.card.charter, self._terms, liveness, self._deadline, self._say)
        with one_blas_thread():
            for progress in drive(recipe, tasks.values(), plan, transport, progress):  # noqa: B020
                staging.checkpoint(progress)
                liveness.stage = f"Training: step {progress.done} of {len(schedule)}, {schedule[progress.done - 1]}"
                observe("Learning together", progress.done, len(schedule))
        progress = progress or begin({}, plan.rooms)
        if progress.done < len(schedule) and progress.public.models:
            self._say(f"Redone steps used up the budget, so the run ends after {progress.done} of {len(schedule)}.")
        models = progress.models
        manifest = manifest.model_copy(update={"guarantee": guarantee_of(plan)} | outcome(recipe, tasks, models))
        if few := ", ".join(manifest.below_noise_floor):
            self._say(f"Left to each room alone, since they have too few units for the noise: {few}.")
        Run(staging.folder, manifest).save_shared(Shared(models, progress.history))
        staging.finish(manifest)
        self._say(f"The shared model is in {staging.out}.")

    def _hand_over(self, shared: Shared, liveness: Liveness, observe: Observer, stay: bool) -> None:
        """A room may take as long as it needs to fit its own part. An absent one is waited for until the deadline."""
        rooms, request = self._kit.card.charter.rooms, Request(self._terms, secrets.token_hex(16), {}, shared=shared)
        sent: dict[str, str] = {}
        answered: dict[str, str] = {}
        end = time.monotonic() + self._deadline
        liveness.stage = "Trained, and handing over the model"
        liveness.notes.clear()

        def settle(room: str, refusal: Code | None) -> None:
            answered[room] = liveness.notes[room] = REFUSALS[refusal] if refusal else FITTED
            self._say(f"{room}: {answered[room]}.")
            observe("Fitting each room", len(answered), len(rooms))

        while True:
            sessions = liveness.sessions()
            if due := {room: session for room, session in sessions.items() if sent.get(room) != session}:
                # An older edge would not refuse, and would keep whatever part of the model it can read.
                for room in (others := list(filter(liveness.has_other_release, due))):
                    settle(room, "release")
                liveness.send(due.keys() - others, request)
                sent |= due
            if (heard := liveness.listen()) and heard[1].nonce == request.nonce:
                settle(heard[0], heard[1].refusal)
            if sessions.keys() - answered.keys():
                end = time.monotonic() + self._deadline
            is_served = stay and answered and sessions.keys() <= answered.keys()  # the rest get it when they return
            if is_served or len(answered) == len(rooms) or time.monotonic() > end:
                liveness.stage, liveness.is_settled = "Finished", True
            if read_order(self._kit.folder) if stay else liveness.is_settled:
                break
        if not stay and (lacking := [room for room in rooms if answered.get(room) != FITTED]):
            self._say(f"Without the model so far: {', '.join(lacking)}. Start the coordinator again to hand it over.")
