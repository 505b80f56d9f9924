"""The `phone` and `tablet` tasks: the app in front, and what it asks of the device."""

import numpy as np

from homeroom.simulation.room import Room

# Each regime is a Gaussian cluster in logarithms: kbit/s down, kbit/s up, touches a minute, CPU %, connections.
APPS = {
    "idle": (6, 3, 0, 4, 3),
    "reading": (250, 25, 8, 14, 12),
    "quiz": (90, 40, 22, 18, 6),
    "video": (3500, 80, 1, 28, 7),
    "call": (1400, 1100, 2, 48, 5),
    "chat": (60, 35, 55, 16, 5),
    "game": (180, 90, 90, 62, 8),
    "backup": (110, 4500, 0, 22, 5),
}


def read_handhelds(room: Room, task: str, lessons: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each reading, (pupils, reports) like `lessons`."""
    shape, regimes = lessons.shape, room.draw_regimes(task, task, lessons, rng)
    down, up, touches, cpu, connections = np.moveaxis(np.array(list(APPS.values()), float)[regimes], -1, 0)
    habit = room.rng(f"habits {task}").lognormal(0, 0.1, (len(room.pupils), 2)).T[..., None]
    intensity = rng.lognormal(0, 0.3, shape) * habit[0]
    traffic = intensity * (1.3 if task == "tablet" else 1)
    return {
        "app": np.array(list(APPS))[regimes],
        "touches_per_min": rng.poisson(touches * intensity).astype(float),
        "cpu_pct": np.minimum(cpu * intensity**0.3 * habit[1] * rng.lognormal(0, 0.1, shape), 100),
        "connections": 1.0 + rng.poisson((connections - 1) * intensity**0.5),
        "down_kbps": down * traffic * rng.lognormal(0, 0.2, shape),
        "up_kbps": up * traffic * rng.lognormal(0, 0.2, shape),
    }
