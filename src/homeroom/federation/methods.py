"""The methods, each a line of one table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from homeroom.federation import graphs
from homeroom.federation.admm import GraphAdmm, MeanAdmm, StarAdmm
from homeroom.federation.baselines import Coupled, FedAvg, MeanFedAvg
from homeroom.federation.solver import LocalSteps, ServerStep, Solver

if TYPE_CHECKING:
    from homeroom.federation.recipe import Recipe


@dataclass(frozen=True)
class Method:
    """How rooms minimise the network's loss together."""

    local: Callable[[LocalSteps, Recipe], Solver]  # the solver where rooms take steps of their own
    server: Callable[[ServerStep], Solver] | None = None  # where they send gradients at the common model, if they can
    momentum: bool = False  # at the server
    fair: bool = False  # losses move the weights α, p and F
    graphs: bool = False  # it runs on other topologies than the star
    filters: bool = False  # it takes `filter_updates`
    linear: bool = False  # its network has no hidden layers
    pull: float | None = None  # each room goes on training by itself, held to the common model so strongly
    shares: bool = True  # anything leaves the rooms
    pools: bool = False  # every room's own experts get all rooms' rows


def admm_penalty(steps: LocalSteps, recipe: Recipe) -> float:
    """ρ. On the star, 1 − `drag` is about the momentum. A graph has none, and needs more to hold together."""
    drag = 0.2 if recipe.privacy else 0.1 if recipe.training.topology == "star" else 0.5
    return recipe.training.penalty or drag / (steps.count * steps.size)


def _admm(steps: LocalSteps, recipe: Recipe) -> Solver:
    topology, penalty = recipe.training.topology, admm_penalty(steps, recipe)
    if topology == "star":
        return StarAdmm(steps, penalty)
    edges = graphs.edges(topology, steps.rooms)
    return GraphAdmm(steps, edges, penalty * steps.rooms / max(4 * len(edges), 1))


_ADMM = Method(_admm, MeanAdmm, momentum=True)
_FEDAVG = Method(lambda steps, recipe: FedAvg(steps, recipe.momentum, recipe.training.filter_updates), MeanFedAvg)

METHODS = {
    "p-admm": replace(_ADMM, graphs=True, fair=True),
    "admm": replace(_ADMM, graphs=True),
    "fedavg": _FEDAVG,
    "fedavgm": replace(_FEDAVG, momentum=True),
    "ditto": replace(_FEDAVG, filters=True, pull=0.03),
    "tmc": Method(lambda steps, recipe: Coupled(steps, recipe.pull), linear=True, pull=0.0003),
    "alone": replace(_ADMM, shares=False),
    "pooled": replace(_ADMM, pools=True),
}
