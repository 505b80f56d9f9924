"""Gaussian noise from a cryptographic generator keyed by the operating system."""

import os
from typing import Protocol

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from homeroom.cores import side_by_side

_CHUNK = 1 << 15  # numbers whose work fits in the processor's cache
_STRETCH = 4 * _CHUNK  # numbers that are worth a thread
_ONE = np.float64(1).view(np.uint64)


class Generator(Protocol):
    def standard_normal(self, size: int, /) -> np.ndarray: ...


class SecretGenerator:
    """ChaCha20 under a fresh key for every draw, so that no state can be saved, copied or replayed."""

    def standard_normal(self, size: int, /) -> np.ndarray:
        numbers = np.empty(size + size % 2)
        list(side_by_side(_draw, np.array_split(numbers.reshape(-1, 2), max(size // _STRETCH, 1))))
        return numbers[:size]


def _draw(pairs: np.ndarray) -> None:
    stream, numbers = Cipher(algorithms.ChaCha20(os.urandom(32), bytes(16)), mode=None).encryptor(), pairs.reshape(-1)
    for first in range(0, len(numbers), _CHUNK):
        part = numbers[first : first + _CHUNK].reshape(2, -1)
        part[0], part[1] = normal(np.frombuffer(stream.update(bytes(part.nbytes)), np.uint64).reshape(2, -1))


def normal(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two normal numbers from each column of (2, any) random 64-bit words, by Box and Muller's method."""
    # 52 bits make the fraction of a number from 1 to 2, and then the middle of one of 2⁵² equal parts of (0, 1).
    distance, turn = (words >> np.uint64(12) | _ONE).view(np.float64) - (1 - 2.0**-53)
    # The tangent of half the angle gives both its cosine and its sine, in a fraction of their time.
    tangent = np.tan(np.pi * (turn - 0.5))
    square = tangent * tangent
    radius = np.sqrt(-2 * np.log(distance)) / (1 + square)
    return radius * (1 - square), 2 * radius * tangent
