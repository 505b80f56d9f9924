"""How far a run has come."""

from dataclasses import dataclass

from homeroom.federation.public import Public, SharedModel
from homeroom.federation.solver import Iterate


@dataclass(frozen=True)
class Milestone:
    """The losses that were released after a round, and the weights that followed from them."""

    round: int
    losses: dict[str, float]
    tasks: dict[str, float]  # α
    rooms: dict[str, list[float]]  # p
    room_losses: dict[str, list[float]]


@dataclass(frozen=True)
class Progress:
    """All that a run needs to go on. None of it is secret from the coordinator."""

    public: Public  # its network is the average of the last iterates
    done: int = 0  # steps of the schedule
    iterate: Iterate | None = None
    history: tuple[Milestone, ...] = ()
    learnt: tuple[str, ...] = ()  # the experts whose states are of use by now

    @property
    def models(self) -> dict[str, SharedModel]:
        """The shared models. A run that crashes cut short may have none."""
        return {
            task: SharedModel(model.encoder, states)
            for task, model in self.public.models.items()
            if (states := {name: state for name, state in model.states.items() if name in self.learnt})
        }
