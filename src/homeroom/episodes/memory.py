"""What a room remembers of one task's devices from one batch to the next."""

from copy import deepcopy
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from homeroom.episodes.spells import Spell
from homeroom.scoring.timeline import DAY


@dataclass
class Device:
    last: float = 0.0  # the time of its latest reading
    hours: dict[int, int] = field(default_factory=dict)  # by day since 1970: a bit for each hour that had a reading
    steps: list[float] = field(default_factory=list)  # the last few intervals between readings
    columns: list[str] = field(default_factory=list)  # those that it has given a reading of
    silent: float | None = None  # since when
    name: str | None = None  # its id, where the memory lies in a run
    last_co2: float = 0.0  # the time of its latest reading of CO2


@dataclass
class Memory:
    devices: dict[str, Device] = field(default_factory=dict)  # by source
    spells: dict[str, dict[str, Spell]] = field(default_factory=dict)  # by column and rule, then source

    @property
    def latest(self) -> float:
        return max((device.last for device in self.devices.values()), default=0.0)

    def forget(self, source: str) -> None:
        self.devices.pop(source, None)
        for spells in self.spells.values():
            spells.pop(source, None)

    def before(self, time: float) -> Memory:
        """A copy for rows that begin at `time`, without what only those rows or later ones have shown."""
        if self.latest < time:
            return deepcopy(self)
        copy = Memory()
        for source, device in self.devices.items():
            if hours := {day: bits for day, bits in device.hours.items() if day < time // DAY}:
                copy.devices[source] = Device(
                    min(device.last, time), hours, [*device.steps], [*device.columns], None, device.name
                )
        copy.spells = {
            rule: {source: deepcopy(spell) for source, spell in spells.items() if spell.start < time}
            for rule, spells in self.spells.items()
        }
        return copy


MEMORY, MEMORIES = TypeAdapter(Memory), TypeAdapter(list[Memory])
