"""What looks wrong with a room's rows, beside the shared model.

This is worked out in the room and stays there. Acting on it in a release, as by holding back a doubtful column, would
let one person's rows decide what becomes of everyone's.
"""

import numpy as np

from homeroom.campus.names import listing
from homeroom.campus.table import Table
from homeroom.models.encoder import Encoder
from homeroom.models.quantiles import quantiles
from homeroom.scoring.judges import Judging, thinned

DOUBT = "check the data"
_FEWEST, _MOST = 30, 2048  # rows


def faults(shared: Encoder, table: Table, judge: Judging | None) -> list[str]:
    """A sentence for each kind of fault. The shared bins hold this room's rows too, so only their middle is trusted."""
    if len(table) < _FEWEST:
        return []
    table, found = thinned(table, _MOST), dict[str, list[str]]()
    numbers = table.narrowed(shared.task).numbers
    for column, number in enumerate(shared.task.numbers):
        usual = shared.bins.quantiles[column] if shared.bins.located[column] and number.type == "number" else None
        if fault := _column_fault(numbers[:, column], usual):
            found.setdefault(fault, []).append(number.name)
    texts = [f"{fault}: {listing(names)}" for fault, names in found.items()]
    return [f"{DOUBT}: {text}" for text in texts or _label_faults(judge, table)]


def _column_fault(values: np.ndarray, usual: np.ndarray | None) -> str | None:
    present = values[~np.isnan(values)]
    if len(present) < 0.05 * len(values):
        return "these columns are empty, or nearly"
    if usual is None:
        return None
    low, middle, high = usual[[13, 32, 51]]  # the middle 60%
    if np.ptp(present) == 0:
        # The bins cannot resolve a column that is nearly always one value, but they put that value near their middle.
        varies = high - low > 0.1 * max(abs(low), abs(high)) and high - low > 1e-6
        # A count may rest at its least: no errors, or one hop where other rooms' routes take one or two.
        resting = present[0] == 0 or (present[0] == 1 and 0.5 < low < 2.5)
        return "these columns never change, though they do elsewhere" if varies and not resting else None
    own_low, own, own_high = quantiles(present, np.array([0.05, 0.5, 0.95]))
    apart = own_low > high or own_high < low
    far = abs(own - middle) > 4 * (high - low) > 1e-6
    shrunk = 0 < 30 * max(abs(own_low), abs(own_high)) < low
    return "these columns lie far from other rooms', as in another unit" if (apart and far) or shrunk else None


def _label_faults(judge: Judging | None, table: Table) -> list[str]:
    """Labels are doubted if the shared model would agree with them far more often under other names."""
    classes, known = table.task.classes, np.flatnonzero(~np.isnan(table.labels))
    if not classes or judge is None or len(known) < _FEWEST:
        return []
    said = np.sum(list(judge(table.take(known)).values()), axis=0).argmax(axis=1)
    confusion = np.zeros((len(classes), len(classes)))
    np.add.at(confusion, (table.labels[known].astype(int), said), 1 / len(known))
    agreed = np.trace(confusion)
    if confusion.max(axis=1).sum() < (enough := 1.2 * agreed + 0.05):
        return []
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    if (renamed := confusion[linear_sum_assignment(confusion, maximize=True)].sum()) < enough:
        return []
    return [f"the labels may be swapped: the shared model agrees with {agreed:.0%}, but with {renamed:.0%} if renamed"]
