"""Gaussian noise from a cryptographic generator keyed by the operating system."""

import os
from typing import Protocol

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from scipy.special import ndtri


class Generator(Protocol):
    def standard_normal(self, size: int, /) -> np.ndarray: ...


class SecretGenerator:
    """ChaCha20 under a fresh key for every draw, so that no state can be saved, copied or replayed."""

    def standard_normal(self, size: int, /) -> np.ndarray:
        stream = Cipher(algorithms.ChaCha20(os.urandom(32), bytes(16)), mode=None).encryptor()
        words = np.frombuffer(stream.update(bytes(8 * size)), dtype=np.uint64)
        return ndtri(((words >> np.uint64(12)) + 0.5) / 2.0**52)
