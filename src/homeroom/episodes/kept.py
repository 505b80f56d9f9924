"""What a run keeps of each room's fixed devices, so that the next file can show one to be silent or still broken."""

from pydantic import ValidationError

from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.campus.table import Table
from homeroom.episodes.engine import Engine, is_worn
from homeroom.episodes.episode import digest
from homeroom.episodes.memory import MEMORIES, Memory
from homeroom.episodes.rhythm import GIVEN_UP
from homeroom.errors import HomeroomError
from homeroom.runs.run import Run
from homeroom.scoring.timeline import SERIES


def recall(run: Run, room: str, task: Task, time: float) -> Memory:
    """As it was before `time`, so that rows give the same episodes after they have been remembered."""
    try:
        memories = MEMORIES.validate_json(run.memories(room, task.name) or b"[]")
    except ValidationError:
        path = run.memories_path(room, task.name)
        raise HomeroomError(f"{path} is damaged. Remove it, then run `homeroom refresh`.") from None
    earlier = [memory for memory in memories if memory.latest < time]
    memory = (earlier[-1] if earlier else memories[0] if memories else Memory()).before(time)
    for source, device in list(memory.devices.items()):
        if task.consent.refused.mentioned(device.name or ""):
            memory.forget(source)
    return memory


def to_keep(table: Table, memory: Memory, before: Memory | None = None) -> bytes | None:
    """Nothing is kept of what pupils carry."""
    if is_worn(table.task) or not memory.latest:
        return None
    for name in table.frame.select(SERIES.unique()).to_series():
        if device := memory.devices.get(digest(name)):
            device.name = name
    latest = memory.latest
    for source, device in list(memory.devices.items()):
        device.silent = None
        if latest - device.last > GIVEN_UP:
            memory.forget(source)
    memory.spells = {rule: spells for rule, spells in memory.spells.items() if spells}
    return MEMORIES.dump_json([before, memory] if before else [memory])


def learnt(table: Table, settings: Settings) -> bytes | None:
    """From the rows that the room is fitted on."""
    engine = Engine(table.task.name, settings, Memory(), is_worn=is_worn(table.task))
    if table.task.time and not engine.is_worn:
        engine.take(table, None)
    return to_keep(table, engine.memory)
