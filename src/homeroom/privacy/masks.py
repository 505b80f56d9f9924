"""Pairwise masks over 64-bit integers. They cancel in the sum over a whole roster, and in no other."""

from collections.abc import Iterable, Mapping

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from homeroom.errors import HomeroomError
from homeroom.models.vectors import Sums
from homeroom.privacy.plan import Plan

STEP = 2.0**-24  # the precision of a fixed-point number
MOST_UNITS = 2**26  # in a room; each moves a number by at most 1
_MOST_DEVIATIONS = 9  # `SecretGenerator` draws nothing beyond 8.6
WORD = np.dtype("<u8")


class Keyring:
    """One party's private key, and the secrets that it shares with others. Public keys are in hexadecimal."""

    def __init__(self, private: bytes) -> None:
        self._private = X25519PrivateKey.from_private_bytes(private)
        self.public = self._private.public_key().public_bytes_raw().hex()
        self._secrets: dict[str, bytes] = {}

    def shared(self, other: str, purpose: bytes) -> bytes:
        """32 bytes that only this party and `other` can work out, and that serve only this purpose."""
        if other not in self._secrets:
            self._secrets[other] = self._private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(other)))
        return HKDF(SHA256(), 32, salt=None, info=b"homeroom " + purpose).derive(self._secrets[other])

    def masked(self, words: np.ndarray, roster: Iterable[str], context: bytes) -> np.ndarray:
        """Add a mask for each other key of the `roster`. Using a `context` twice voids the guarantee."""
        words, zeros = words.copy(), bytes(words.nbytes)
        for other in set(roster) - {self.public}:
            stream = Cipher(algorithms.ChaCha20(self.shared(other, b"mask " + context), bytes(16)), mode=None)
            mask = np.frombuffer(stream.encryptor().update(zeros), WORD)
            (np.add if self.public < other else np.subtract)(words, mask, out=words)
        return words


def require_no_overflow(plan: Plan) -> None:
    noise = _MOST_DEVIATIONS * max(map(plan.deviation, plan.releases))
    if plan.rooms * (MOST_UNITS + noise) >= 2**63 * STEP:
        raise HomeroomError(
            f"A masked sum over {plan.rooms:,} rooms could overflow. Provision fewer rooms together, "
            "raise privacy.epsilon, or lower training.rounds."
        )


def to_words(sums: Sums) -> np.ndarray:
    """All numbers in fixed point, in the order of their names."""
    numbers = np.concatenate([np.empty(0), *(sums[name].ravel() for name in sorted(sums))])
    if not np.all(np.abs(numbers) < 2**63 * STEP):
        raise OverflowError("a sum is not finite, or too large for fixed point")
    return np.rint(numbers / STEP).astype("<i8").view(WORD)


def from_words(words: np.ndarray, like: Mapping[str, np.ndarray]) -> Sums:
    names = sorted(like)
    parts = np.split(words.view("<i8") * STEP, np.cumsum([like[name].size for name in names], dtype=int))
    return {name: part.reshape(like[name].shape) for name, part in zip(names, parts, strict=False)}
