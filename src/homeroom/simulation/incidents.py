"""Dealing episodes of faults into a fleet until they hold their share of its rows."""

import numpy as np

from homeroom.simulation.faults import FAULTS
from homeroom.simulation.fleet import Fleet

ENOUGH, MOST = 0.043, 0.05  # shares of the rows
ATTEMPTS = 200


def add_incidents(fleet: Fleet) -> tuple[Fleet, np.ndarray]:
    """The fleet with faults, and for each report the kind of its incident or "".

    A report is an incident exactly where it differs materially from the same report, noise and all, without the fault.
    """
    rng = fleet.room.rng(f"incidents {fleet.task}", fleet.dates[0])
    incidents = np.full(fleet.times.shape, "", dtype="U16")
    touched = np.zeros(fleet.times.shape, bool)
    rows = fleet.present.sum()
    turns = {kind: 0 for kind, fault in FAULTS.items() if fleet.task in fault.tasks}
    for _ in range(ATTEMPTS + rows // 20):
        labelled = np.count_nonzero(incidents)
        if labelled >= ENOUGH * rows:
            break
        kind = min(turns, key=turns.__getitem__)  # the kind that has had the fewest rows
        changes = FAULTS[kind].draw(fleet, rng)
        faulty = fleet.changed(changes)
        material = FAULTS[kind].is_material(fleet.readings, faulty.readings) & fleet.present
        reached = np.zeros_like(touched)
        for name, values in changes.items():
            reached |= abs(values - fleet.state[name]) > 0
        fits = material.any() and labelled + material.sum() <= max(MOST * rows, 1) and not (reached & touched).any()
        if fits:
            fleet, incidents[material], touched = faulty, kind, touched | reached
        turns[kind] += material.sum() if fits else 1
        if kind == "jamming":  # a room has one jammer a week
            del turns[kind]
    return fleet, incidents
