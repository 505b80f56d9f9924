"""What the coordinator knows and tells the rooms. It comes from the schema and from releases alone."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from homeroom.federation.fairness import Weights
from homeroom.models.encoder import Encoder
from homeroom.models.typed import by_expert


@dataclass(frozen=True)
class SharedModel:
    """All that is learnt together about one task."""

    encoder: Encoder
    states: Annotated[dict[str, Any], by_expert("state")] = field(default_factory=dict)

    def with_state(self, expert: str, state: Any) -> SharedModel:
        return replace(self, states=self.states | {expert: state}) if expert else replace(self, encoder=state)


@dataclass(frozen=True)
class Public:
    models: dict[str, SharedModel]  # of the tasks still being learnt together
    rooms: dict[str, Weights]  # p, for each task
    groups: dict[str, Weights]  # F, for each task
    tasks: Weights | None = None  # α, over the tasks that have a network, once their losses are known
    draw: int = 0  # counts releases, so that each samples afresh
    bounds: dict[str, float] = field(default_factory=dict)  # on a person's vector, for each release that has been made
