"""`run.json`: what a run is. It holds nothing that was computed from rows without passing the gate."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime

from homeroom.campus.schema import Schema, Task
from homeroom.campus.settings import Section, Settings
from homeroom.errors import HomeroomError
from homeroom.federation.recipe import Recipe
from homeroom.privacy.ledger import Standing
from homeroom.privacy.plan import Plan
from homeroom.runs import migrations
from homeroom.storage import write_file

FILE_NAME = "run.json"
FORMAT = 5

Protection = Literal["private", "none", "alone"]


class Guarantee(Section):
    epsilon: float
    delta: float
    shared_noise: bool


def guarantee_of(plan: Plan) -> Guarantee:
    """The plan's ε, also for a run that spent less: whether it stops early depends on the data."""
    assert plan.privacy is not None
    return Guarantee(epsilon=plan.privacy.epsilon, delta=plan.privacy.delta, shared_noise=plan.shared_noise)


class Manifest(Section):
    format: int = FORMAT
    id: str
    started: AwareDatetime
    protection: Protection  # `alone` where nothing left any room
    guarantee: Guarantee | None = None  # once a private run has finished
    settings: Settings
    campus: Schema
    together: tuple[str, ...] = ()  # the tasks that have a shared model
    below_noise_floor: tuple[str, ...] = ()  # those that had too few units to be learnt together
    kept: tuple[str, ...] = ()  # those that sent nothing
    deployed: bool | None = None  # whether each room's rows were read only on its own edge; None if unknown
    ledger: Standing | None = None  # once a private run has finished

    def write(self, folder: Path) -> None:
        write_file(folder / FILE_NAME, self.model_copy(update={"format": FORMAT}).model_dump_json(indent=1).encode())


def outcome(recipe: Recipe, tasks: Mapping[str, Task], shared: Collection[str]) -> dict[str, Any]:
    """The manifest's fields for what became of each task."""
    return {
        "together": tuple(shared),
        "below_noise_floor": tuple(name for name, task in tasks.items() if recipe.shares(task) and name not in shared),
        "kept": tuple(name for name, task in tasks.items() if not recipe.may_send(task)),
    }


def read_manifest(folder: Path) -> Manifest:
    path = folder / FILE_NAME
    try:
        found = json.loads(path.read_bytes())
        if found["format"] > FORMAT:
            raise HomeroomError(f"{path} has format {found['format']}, from a later release. Upgrade Homeroom.")
        migrations.manifest(found)
        return Manifest.model_validate(found)
    except OSError as error:
        raise HomeroomError(
            f"Cannot read {path}: {error.strerror}. Name the folder that `homeroom train` wrote."
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise HomeroomError(f"{path} is damaged. Restore the run from a backup, or train again.") from error
