"""What an expert is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from homeroom.federation.release import Sharing
from homeroom.models.encoder import Encoder
from homeroom.models.features import Features
from homeroom.scoring.judges import Room

FromShared = Callable[[Encoder, Any, Room], Any]  # of the task's encoder, the expert's shared state, and a room


@dataclass(frozen=True)
class Expert:
    """A way to judge rows. A room may have it twice: as learnt from its own rows, and as learnt with the others.

    `fit` and `adapt` give a `judge`, or None where the expert has nothing to say. They are called once for each fold,
    and can share work among the folds through `Room.once`.
    """

    judge: type  # a dataclass of arrays and plain values, which is a `Judge` or a `Memory`
    fit: Callable[[Room], Any] | None = None  # from the room's rows alone
    sharing: Sharing | None = None
    adapt: FromShared | None = None  # from the shared state too
    personalise: FromShared | None = None  # gives the state to adapt, where that is too slow to redo for each fold
    losses: Callable[[Encoder, Any, Features], np.ndarray] | None = None  # of the shared state, for a sharper audit
    last_resort: bool = False  # `fit` is called only where no other expert has a judge
