"""The `band` and `watch` tasks: a pupil's pulse and movement."""

import numpy as np

from homeroom.simulation.room import Room

# Each regime is a Gaussian cluster: steps a minute, wrist motion in milli-g, and beats a minute above rest.
MOVES = {
    "seated": (0, 15, 4),
    "writing": (0, 45, 8),
    "standing": (12, 80, 16),
    "walking": (95, 220, 34),
    "running": (155, 700, 82),
}
FAILED_READINGS = 0.005
SYNCS = 0.06  # share of reports during which stored data is uploaded


def read_wearables(room: Room, task: str, lessons: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each reading, (pupils, reports) like `lessons`."""
    shape, watch = lessons.shape, task == "watch"
    body = room.rng("bodies").normal(size=(len(room.pupils), 4)).clip(-2.5, 2.5).T[..., None]
    resting = 73 + 3 * (room.groups == "F")[:, None] + 6 * body[0]
    steps, motion, rise = np.moveaxis(
        np.array(list(MOVES.values()), float)[room.draw_regimes(task, "moves", lessons, rng)], -1, 0
    )
    effort = rng.normal(1, 0.1, shape)
    pulse = resting + rise * effort * (1 + 0.08 * body[1]) + rng.normal(0, 3 if watch else 4, shape)
    syncing = rng.random(shape) < SYNCS
    traffic = (8 if watch else 1.5) * (1 + motion / 400) * np.where(syncing, 15, 1)
    readings = {
        "heart_rate_bpm": np.where(rng.random(shape) < FAILED_READINGS, np.nan, pulse),
        "steps_per_min": (steps * effort + rng.normal(0, 1 + np.sqrt(steps) / 3)).clip(0),
        "motion_mg": motion * effort * rng.lognormal(0, 0.15, shape),
        "skin_temp_c": 33 + 0.35 * body[2] + 0.008 * rise + rng.normal(0, 0.2, shape),
        "cpu_pct": (6 + motion / 80 + 14 * syncing) * rng.lognormal(0, 0.15, shape),
        "connections": 1.0 + rng.poisson(0.5 + watch + 2 * syncing),
        "down_kbps": 0.3 * traffic * rng.lognormal(0, 0.3, shape),
        "up_kbps": traffic * rng.lognormal(0, 0.25, shape),
    }
    if watch:
        readings["oxygen_pct"] = np.minimum(97.6 + 0.4 * body[3] - 0.01 * rise + rng.normal(0, 0.6, shape), 100)
    return readings
