"""The experts. Each is a module or folder, and a line of this registry."""

from collections.abc import Iterable
from functools import partial

from homeroom import extensions
from homeroom.campus.settings import PrivacySettings, TrainingSettings
from homeroom.experts import additive, neighbours
from homeroom.experts.context.memory import CONTEXT
from homeroom.experts.contract import Expert
from homeroom.experts.mixtures.judge import MIXTURES
from homeroom.experts.network.judge import NETWORK
from homeroom.experts.trees.forests import FOREST, TREES
from homeroom.federation.columns import clearance
from homeroom.federation.public import SharedModel
from homeroom.federation.recipe import Recipe
from homeroom.scoring.fitting import Candidates, Fit
from homeroom.scoring.judges import Room

EXPERTS = {
    "mixtures": MIXTURES,
    "trees": TREES,
    "network": NETWORK,
    "neighbours": neighbours.NEIGHBOURS,
    "forest": FOREST,
    "additive": additive.ADDITIVE,
    "context": CONTEXT,
}
_GROUPS = {"own": ("neighbours", "forest", "additive")}


def find(name: str) -> Expert:
    return extensions.find(name, EXPERTS, Expert)


def chosen(names: Iterable[str]) -> dict[str, Expert]:
    """In the registry's order, and then by name."""
    wanted = {one for name in names for one in _GROUPS.get(name, [name])}
    return {name: find(name) for name in (*EXPERTS, *sorted(wanted)) if name in wanted}


def recipe_for(training: TrainingSettings, privacy: PrivacySettings | None) -> Recipe:
    return Recipe(
        training, privacy, {name: one.sharing for name, one in chosen(training.experts).items() if one.sharing}
    )


def candidates(room: Room, shared: SharedModel | None) -> Candidates:
    """The ways in which this room can come by a judge."""
    experts, adapted = chosen(room.settings.training.experts), dict[str, Fit]()
    for name, expert in experts.items():
        if shared and expert.adapt and (state := shared.states.get(name)) is not None:
            state = expert.personalise(shared.encoder, state, room) if expert.personalise else state
            adapted[name] = partial(expert.adapt, shared.encoder, state)
    own = {name: one.fit for name, one in experts.items() if one.fit and not one.last_resort}
    last_resorts = {name: one.fit for name, one in experts.items() if one.fit and one.last_resort}
    return Candidates(own, adapted, last_resorts, clearance(shared.encoder) if shared else 0.0)
