"""The campus's rows and network as the engine wants them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from homeroom.cores import side_by_side
from homeroom.federation.engine import Lesson, stored
from homeroom.federation.public import Public
from homeroom.federation.releases import TRUNK, key, sampled, weighed_batch
from homeroom.federation.rows import Rows
from homeroom.models import encoding, network
from homeroom.models.network import Batch, Layers, Shape
from homeroom.privacy.gate import Clipper


@dataclass(frozen=True)
class _Backward:
    shape: Shape

    def __call__(self, layers: list[Any], knots: Any, batch: Batch) -> tuple[Layers, Layers]:
        return network.backward(self.shape, Layers(*layers), encoding.inputs(knots, batch.z, batch.categories), batch)


def lessons(public: Public, names: list[str], rows: Mapping[str, Rows], steps: range, clip: Clipper) -> list[Lesson]:
    """What `contribution` would sum for each room at each step's draw. `names` are the layers', in their order."""

    def of_task(task: str) -> Lesson:
        model, rooms = public.models[task], np.arange(len(public.rooms[task].ratios))
        parts, spans, held = [], [], 0
        for step in steps:
            drawn = replace(public, draw=public.draw + step)
            chosen = sampled(drawn, task, rows[task])
            parts.append(weighed_batch(drawn, task, chosen, clip))
            spans.append(held + np.searchsorted(chosen.rooms, rooms[:, None] + [0, 1]))
            held += len(chosen)
        batches, clips, gains = zip(*parts, strict=True)
        return Lesson(
            _Backward(model.shape),
            tuple(names.index(key(task, name)) for name in Layers._fields),
            np.array([gains[0] if name == TRUNK else 1 for name in Layers._fields], np.float32),
            model.encoding.knots,
            Batch(*map(np.concatenate, zip(*batches, strict=True))),
            clips[0]._replace(shares=np.concatenate([one.shares for one in clips])),
            np.stack(spans, axis=1),
        )

    return stored(list(side_by_side(of_task, list(public.models))))
