"""The parts that reasons are made of."""

from typing import NamedTuple

import numpy as np

CLEAR = 2.0  # deviations by which a reading must depart to be named
_MOST_NAMED = 3


class Account(NamedTuple):
    """One way to explain rows."""

    sizes: np.ndarray  # (rows, columns) of each reading's departure, in deviations
    expected: np.ndarray  # (rows, columns)
    words: np.ndarray  # (rows, columns, 2) once broadcast: for a reading below what was expected, and one above

    def how(self, row: int, column: int, value: float) -> str:
        words = self.words  # which may have one row, or one column, for all
        pair = words[row % len(words), column % words.shape[1]] if words.ndim == 3 else words
        return pair[int(value > self.expected[row, column])]


def named(sizes: np.ndarray, least: float) -> list[int]:
    each = sizes.tolist()
    least = max(max(each, default=0) / 2, least)
    return sorted((at for at, size in enumerate(each) if size >= least), key=lambda at: -each[at])[:_MOST_NAMED]


def departure(name: str, verb: str, value: float, expected: float) -> str:
    return f"{name} {verb} {value:.6g} (expected about {rounded(expected, value)})"


def rounded(value: float, other: float) -> str:
    """To four digits, or as many more as tell it from the other."""
    digits = next((count for count in range(4, 7) if f"{value:.{count}g}" != f"{other:.{count}g}"), 7)
    return f"{float(f'{value:.{digits}g}'):.7g}"
