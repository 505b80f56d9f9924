"""A room's edge server. It decides for itself what leaves the room, whatever the coordinator asks."""

import hashlib
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from homeroom.api.rooms import fit_rooms
from homeroom.api.stages import unobserved
from homeroom.campus.schema import Task
from homeroom.cores import one_blas_thread
from homeroom.deploy import inspection
from homeroom.deploy.edge_data import EdgeData
from homeroom.deploy.kit import COORDINATOR, Kit
from homeroom.deploy.messages import (
    REFUSALS,
    Code,
    Link,
    Post,
    Reply,
    Request,
    Terms,
    allowed_names,
    deployable,
    names_in,
)
from homeroom.errors import HomeroomError
from homeroom.federation.progress import Milestone
from homeroom.federation.recipe import Recipe
from homeroom.federation.transport import contribution
from homeroom.privacy import masks
from homeroom.privacy.accounting import cost_of, epsilon_of
from homeroom.privacy.gate import BudgetSpent, Gate
from homeroom.privacy.noise import Generator
from homeroom.privacy.plan import Plan
from homeroom.reporting.summary import worded
from homeroom.runs import archive
from homeroom.runs.manifest import FORMAT, Manifest, guarantee_of, outcome, read_manifest
from homeroom.runs.run import Run, Shared
from homeroom.runs.staging import Staging
from homeroom.storage import changing, is_taken, writing

HEARTBEAT = 1.0  # seconds
_PATIENCE = 30.0  # for the ledger, which the edges of one campus folder take in turn
_NIGHTLY = 3600.0  # for the run, which the nightly work or a backup may hold


class Refusal(Exception):
    def __init__(self, code: Code) -> None:
        self.code = code


class Edge:
    """`say` is told what happens, and stays in the room. A `generator` of one's own voids the guarantee."""

    def __init__(
        self,
        kit: Kit,
        data: Path,
        *,
        out: Path | None = None,
        ledger: Path | None = None,
        say: Callable[[str], None] = print,
        generator: Generator | None = None,
    ) -> None:
        self._kit, self._data, self._say, self._generator = kit, data, say, generator
        self._room, self._charter = kit.card.name, kit.card.charter
        self._staging = Staging(out or kit.folder / "run")
        self._staging.check(resume=False, overwrite=True)
        deployable(self._charter.settings.training, self._charter.settings.privacy)  # its extensions are installed
        self._edge_data = self._read()
        self.ledger = self._edge_data.ledger(ledger)
        say(str(self.ledger.standing(self._edge_data.privacy)))
        self._terms: Terms | None = None

    def serve(self, link: Link, stop: threading.Event, *, once: bool = False) -> None:
        """Answer until `stop` is set or, with `once`, until the room has its model."""
        post = Post(self._kit, link)

        def tell(**answer: object) -> None:
            privacy = self._edge_data.privacy
            spent = epsilon_of(self.ledger.spent_this_year(), privacy.delta)
            reply = Reply(link.session, spent, privacy.yearly_cap, format=FORMAT, **answer)  # type: ignore[arg-type]
            post.send(COORDINATOR, archive.to_bytes(reply))

        def beat() -> None:
            while not stop.wait(HEARTBEAT):
                tell()

        with one_blas_thread():
            tell()
            heart = threading.Thread(target=beat, daemon=True)
            heart.start()
            try:
                while not stop.is_set():
                    if received := post.receive(Request, HEARTBEAT):
                        _, request, body = received
                        refusal, words = self.answer(request, body)
                        tell(nonce=request.nonce, refusal=refusal, words=words)
                        if once and request.shared and not refusal:
                            return
            finally:
                stop.set()
                heart.join()

    def answer(self, request: Request, body: bytes) -> tuple[Code | None, np.ndarray | None]:
        """A refusal, or else the words to send, if any. `body` is the request as it came."""
        try:
            recipe = self._recipe(request.terms)
            if request.shared:
                with writing(out := self._staging.out):
                    out.resolve().parent.mkdir(parents=True, exist_ok=True)
                with changing(run=out, patience=_NIGHTLY):
                    self._fit(request.terms, recipe, request.shared)
                return None, None
            self._join(request.terms, plan := self._plan(request, recipe))
            with self.ledger.held(_PATIENCE):
                self._require_room(request.terms, plan)
                return None, self._release(request, recipe, plan, body) if request.public else None
        except BudgetSpent:
            return "spent", None
        except Refusal as refusal:
            self._say(f"Refused a request: {REFUSALS[refusal.code]}.")
            return refusal.code, None
        except Exception as error:
            self._say(f"Error: {error}" if isinstance(error, HomeroomError) else traceback.format_exc())
            return "failed", None

    def _recipe(self, terms: Terms) -> Recipe:
        if terms.privacy is None or terms.privacy.colluding < self._edge_data.privacy.colluding:
            raise Refusal("unprotected")
        if not names_in(terms.training) <= allowed_names(self._kit):
            raise Refusal("extension")
        try:
            recipe = deployable(terms.training, terms.privacy)
        except HomeroomError as error:
            self._say(str(error))
            raise Refusal("unsupported") from None
        if terms.plan != recipe.digest(self._charter.tasks.values(), len(terms.rooms)):
            raise Refusal("release")
        return recipe

    def _plan(self, request: Request, recipe: Recipe) -> Plan:
        """The plan for this roster, whose size sets the room's share of the noise."""
        roster, terms = request.roster, request.terms
        if not roster.items() <= self._charter.rooms.items():
            raise Refusal("keys")
        if self._room not in roster or len(roster) < self._charter.fewest or not roster.keys() <= set(terms.rooms):
            raise Refusal("roster")
        plan = recipe.plan(self._charter.tasks.values(), len(roster))
        masks.require_no_overflow(plan)
        return plan

    def _require_room(self, terms: Terms, plan: Plan) -> None:
        own = self._edge_data.privacy
        try:
            self.ledger.require_room_for(plan.budget, own, terms.run)
        except HomeroomError as error:
            self._say(str(error))
            raise Refusal("cap") from None
        if plan.budget > cost_of(own.epsilon, own.delta) * (1 + 1e-9):
            self._say(
                f"This room allows a run ε = {own.epsilon:g}. Its owner can raise privacy.epsilon in homeroom.toml."
            )
            raise Refusal("epsilon")

    def _join(self, terms: Terms, plan: Plan) -> None:
        if terms != self._terms:
            self._edge_data = self._read()  # an edge runs for months, while its files grow
            if self._edge_data.campus.unidentified:
                raise Refusal("unit")
            with self.ledger.held(_PATIENCE):
                self._require_room(terms, plan)
            self._rows = self._edge_data.rows(terms.rooms.index(self._room))
            self._terms = terms
            self._say(f"Joined run {terms.run[:8]}.")

    def _release(self, request: Request, recipe: Recipe, plan: Plan, body: bytes) -> np.ndarray:
        release, public, rooms = request.release, request.public, len(request.terms.rooms)
        if self.ledger.has_answered(request.nonce):
            raise Refusal("repeated")
        if not (public and release in plan.releases and inspection.is_sound(public, recipe, self._sent(recipe), rooms)):
            raise Refusal("state")
        gate = Gate(plan, self.ledger, request.terms.run, self._generator, request.nonce)
        brought = contribution(recipe, release, public, self._rows)
        if recipe.turns[release].release.apart:
            return masks.to_words(gate.apart(release, [brought])[0])
        # Masks cancel only among rooms that were sent the very same terms, roster, nonce and state.
        words = masks.to_words(gate.summed(release, 1, brought))
        return self._kit.keyring.masked(words, request.roster.values(), hashlib.sha256(body).digest())

    def _fit(self, terms: Terms, recipe: Recipe, shared: Shared) -> None:
        """Write an ordinary run that holds this room alone."""
        out, tasks, privacy = self._staging.out, self._charter.tasks, terms.privacy
        if is_taken(out) and read_manifest(out).id == terms.run:
            return
        if privacy is None or not inspection.are_sound(shared.models, recipe, self._sent(recipe)):
            raise Refusal("state")
        data = self._edge_data = self._read()
        guarantee = guarantee_of(recipe.plan(tasks.values(), len(terms.rooms)))
        manifest = Manifest(
            id=terms.run,
            started=datetime.now(UTC),
            protection="none" if self._generator else "private",
            guarantee=None if self._generator else guarantee,
            settings=data.campus.settings.model_copy(update={"training": terms.training, "privacy": privacy}),
            campus=data.campus.schema,
            **outcome(recipe, tasks, shared.models),
            deployed=True,
            ledger=self.ledger.standing(data.privacy, terms.run),
        )
        self._staging.open(manifest, resume=False)
        run = Run(self._staging.folder, manifest)
        history = [_own(step, terms.rooms.index(self._room)) for step in shared.history if self._room in terms.rooms]
        run.save_shared(Shared(shared.models, tuple(history)))
        fit_rooms(run, data.campus, data.notes, unobserved)
        self._staging.finish(manifest)
        self._say(f"This room's model is in {out}. {manifest.ledger}")

    def _sent(self, recipe: Recipe) -> dict[str, Task]:
        """The only tasks that the coordinator may ask about."""
        return {name: task for name, task in self._charter.tasks.items() if recipe.shares(task)}

    def _read(self) -> EdgeData:
        data = EdgeData(self._kit, self._data)
        for line in worded([*data.warnings, *data.campus.unidentified]):
            self._say(f"{line}.")
        return data


def _own(milestone: Milestone, index: int) -> Milestone:
    return replace(
        milestone,
        rooms={task: weights[index : index + 1] for task, weights in milestone.rooms.items()},
        room_losses={task: losses[index : index + 1] for task, losses in milestone.room_losses.items()},
    )
