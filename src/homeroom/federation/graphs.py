"""Which rooms are neighbours."""

from typing import Any

import numpy as np

from homeroom.campus.settings import Topology


def edges(topology: Topology, rooms: int) -> np.ndarray:
    """(edges, 2) pairs of rooms. A tree is binary; a mesh joins rooms 1, 2, 4, ... places apart on a ring."""
    if topology == "star":
        pairs = [(0, room) for room in range(1, rooms)]
    elif topology == "tree":
        pairs = [((room - 1) // 2, room) for room in range(1, rooms)]
    else:
        reach = [1] if topology == "ring" else [2**power for power in range((rooms // 2).bit_length())]
        pairs = [(room, (room + apart) % rooms) for room in range(rooms) for apart in reach]
    return np.array(sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}), dtype=int).reshape(-1, 2)


def incidence(pairs: np.ndarray, rooms: int) -> Any:
    """Sparse (edges, rooms), +1 at an edge's first room and -1 at its second."""
    from scipy import sparse  # the default method never needs it

    identity = sparse.eye_array(rooms, dtype=np.float32, format="csr")
    return identity[pairs[:, 0]] - identity[pairs[:, 1]]
