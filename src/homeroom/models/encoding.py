"""From a row's own values to standardised ones and their linear pieces. Nothing here looks at a second row."""

from dataclasses import dataclass
from functools import cache

import numpy as np

PIECES = 12
REACH = 4.0  # how far past the outer knots the inputs can tell values apart
CONSTANT = 0.5  # the last input
_KNOTS = np.linspace(1, 63, PIECES + 1).round().astype(int)  # positions in `bins.LEVELS`
_HEIGHT = (6 / PIECES) ** 0.5
_MIDDLES = (np.arange(PIECES, dtype=np.float32) + 0.5) / PIECES  # of the pieces, as ranks
_BEND = 3.0  # standardised values are linear up to about here, and logarithmic beyond


@dataclass(frozen=True)
class Encoding:
    centre: np.ndarray  # (columns,)
    scale: np.ndarray  # (columns,)
    located: np.ndarray  # (columns,)
    knots: np.ndarray  # (columns, PIECES + 1) standardised quantiles
    bend: np.ndarray | float = _BEND  # for each column, or for all

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns), NaN where missing, and 0 in a column that was never located."""
        return np.where(self.located, compress(values, self.centre, self.scale, self.bend), 0)


def from_quantiles(quantiles: np.ndarray, located: np.ndarray, least: np.ndarray | float = 0.0) -> Encoding:
    """From (columns, `bins.LEVELS`). No column gets a scale under `least`."""
    centre = quantiles[:, 32]
    # The inner range suits most columns; the outer one, a column that is nearly always one value.
    scale = np.maximum((quantiles[:, 58] - quantiles[:, 6]) / 2.64, (quantiles[:, 63] - quantiles[:, 1]) / 8)
    scale = np.maximum(scale, np.maximum(least, 1e-9 * np.abs(centre) + 1e-9))
    return Encoding(centre, scale, located, compress(quantiles[:, _KNOTS].T, centre, scale).T)


def compress(values: np.ndarray, centre: np.ndarray, scale: np.ndarray, bend: np.ndarray | float = _BEND) -> np.ndarray:
    """Standardise, and bend the tails so that they keep growing yet no finite value overflows."""
    offsets = (values.clip(-1e100, 1e100) - centre) / (scale * bend)
    # This is arcsinh, for which NumPy takes twice as long unless the processor has AVX-512.
    found = np.abs(offsets)
    found += np.sqrt(np.square(np.minimum(found, 1e150)) + 1)
    return bend * np.copysign(np.log(found, out=found), offsets, out=found)


def expand(z: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Undo `compress`."""
    return centre + scale * _BEND * np.sinh(z / _BEND)


def width(columns: int, slots: int) -> int:
    return columns * (PIECES + 2) + slots + 1


def inputs(knots: np.ndarray, z: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """(rows, width), from (rows, columns) standardised values and (rows, slots) one-hot categories.

    Each column gives how far it has climbed each piece between two knots, how far it lies beyond the last, and whether
    it is missing. A row's norm is about 1 whatever the number of columns.
    """
    (rows, columns), share = z.shape, max(z.shape[1], 1) ** -0.5
    # Rows lie along the last axis until the end, since NumPy is slow along a short one.
    missing, found = np.isnan(z.T), np.empty((width(columns, marks.shape[1]), rows), np.float32)
    z, knots, height = np.where(missing, 0, z.T).astype(np.float32), knots.astype(np.float32), _HEIGHT * share
    pieces = np.subtract(z[:, None], knots[:, :-1, None], out=found[: columns * PIECES].reshape(columns, PIECES, rows))
    pieces *= (height / np.diff(knots).clip(0.02))[:, :, None]
    pieces.clip(0, height, out=pieces)
    pieces -= height * (1 - _MIDDLES[:, None])
    if missing.any():
        pieces *= ~missing[:, None]
    lowest, highest = knots[:, :1], knots[:, -1:]
    within = z.clip(lowest, highest)
    beyond = (z - within).clip(-REACH, REACH) / 2
    found[columns * PIECES : -1], found[-1] = np.vstack([beyond, missing, marks.T]) * share, CONSTANT
    return found.T


def smoothed(x: np.ndarray, columns: int) -> np.ndarray:
    """The same (rows, width) inputs in a smooth basis: the constant, the marks, cosines of each rank, and the rest.

    The cosines of one column are uncorrelated. They come in the order of their frequency k and have size k^-0.8, so
    that noise and penalties wipe out the wiggles of a function before its trend.
    """
    pieces, rest = x.T[: columns * PIECES].reshape(columns, PIECES, len(x)), x.T[columns * PIECES : -1]
    cosines = (_cosines() @ pieces).swapaxes(0, 1).reshape(columns * PIECES, len(x))
    constant = x.T[-1:] * (max(columns, 1) ** -0.5 / CONSTANT)
    return np.vstack([constant, rest[2 * columns :], cosines, rest[: 2 * columns]]).T


@cache
def _cosines() -> np.ndarray:
    """(frequencies, PIECES) how much √2 cos(kπu) k^-0.8 rises along each piece."""
    frequencies = np.arange(1, PIECES + 1)[:, None]
    rises = np.diff(np.cos(np.pi * frequencies * np.linspace(0, 1, PIECES + 1)))
    return (2**0.5 * rises / frequencies**0.8 / _HEIGHT).astype(np.float32)
