"""From a row's own values to what the shared models see. Nothing here looks at a second row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from homeroom.models.bins import Bins

PIECES = 12
REACH = 4.0  # how far past the outer knots the network can see
CONSTANT = 0.5  # the last input
_KNOTS = np.linspace(1, 63, PIECES + 1).round().astype(int)  # positions in `bins.LEVELS`
_HEIGHT = (6 / PIECES) ** 0.5
_USUAL = 1 - (np.arange(PIECES, dtype=np.float32)[:, None] + 0.5) / PIECES  # how far each piece is climbed, on average
_BEND = 3.0  # standardised values are linear up to about here, and logarithmic beyond


@dataclass(frozen=True)
class Encoding:
    centre: np.ndarray  # (columns,)
    scale: np.ndarray  # (columns,)
    located: np.ndarray  # (columns,)
    knots: np.ndarray  # (columns, PIECES + 1) standardised quantiles

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns), NaN where missing, and 0 in a column that was never located."""
        return np.where(self.located, compress(values, self.centre, self.scale), 0)


def from_bins(bins: Bins, columns: slice) -> Encoding:
    quantiles = bins.quantiles[columns]
    centre = quantiles[:, 32]
    # The inner range suits most columns; the outer one, a column that is nearly always one value.
    scale = np.maximum((quantiles[:, 58] - quantiles[:, 6]) / 2.64, (quantiles[:, 63] - quantiles[:, 1]) / 8)
    scale = np.maximum(scale, 1e-9 * np.abs(centre) + 1e-9)
    return Encoding(centre, scale, bins.located[columns], compress(quantiles[:, _KNOTS].T, centre, scale).T)


def compress(values: np.ndarray, centre: np.ndarray | float, scale: np.ndarray | float) -> np.ndarray:
    """Standardise, and bend the tails so that they keep growing yet no finite value overflows."""
    return _BEND * np.arcsinh((values.clip(-1e100, 1e100) - centre) / (scale * _BEND))


def expand(z: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Undo `compress`."""
    return centre + scale * _BEND * np.sinh(z / _BEND)


def width(columns: int, slots: int) -> int:
    return columns * (PIECES + 2) + slots + 1


def inputs(knots: Any, z: Any, categories: Any) -> Any:
    """(rows, width) for the network, from (rows, columns) standardised values and (rows, slots) one-hot categories.

    Each column gives how far it has climbed each piece between two knots, how far it lies beyond the last, and whether
    it is missing. A row's norm is about 1 whatever the number of columns. Works on NumPy and JAX arrays.
    """
    xp = z.__array_namespace__()
    (rows, columns), share = z.shape, max(z.shape[1], 1) ** -0.5
    # Rows lie along the last axis until the end, since NumPy is slow along a short one.
    missing = xp.isnan(z.T)
    z, knots, height = xp.where(missing, 0, z.T).astype(xp.float32), knots.astype(xp.float32), _HEIGHT * share
    pieces = z[:, None] - knots[:, :-1, None]
    pieces *= (height / (knots[:, 1:] - knots[:, :-1]).clip(0.02))[:, :, None]
    pieces = pieces.clip(0, height)
    pieces -= height * _USUAL
    if xp is not np or missing.any():
        pieces *= (~missing[:, None]).astype(xp.float32)
    beyond = (z - z.clip(knots[:, :1], knots[:, -1:])).clip(-REACH, REACH) / 2
    rest = xp.concat([beyond, missing, categories.T]) * share
    return xp.concat([pieces.reshape(columns * PIECES, rows), rest, xp.full((1, rows), CONSTANT, dtype=xp.float32)]).T
