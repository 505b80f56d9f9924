"""How far a run has come."""

from dataclasses import dataclass

from homeroom.federation.public import Public
from homeroom.federation.solver import Iterate
from homeroom.models.task_model import TaskModel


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

    @property
    def models(self) -> dict[str, TaskModel]:
        """The shared models. A run that crashes cut short before its first round has none."""
        return {
            task: model for task, model in self.public.models.items() if model.mixtures or model.trees or self.iterate
        }
