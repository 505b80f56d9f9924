"""The sum of weighted row gradients. It works on NumPy and JAX arrays alike."""

from collections.abc import Callable, Sequence
from typing import Any

from homeroom.models.sums import Weigh

SCALE = 2.5  # the norm of an ordinary row's gradient


def summed(
    seen: Sequence[Any], errors: Sequence[Any], weigh: Weigh, turned: Callable[[Any], Any] = lambda rows: rows.T
) -> list[Any]:
    """Σ weight · gradient / SCALE for each layer, from the (rows, any) that went into it and the error that came back.

    A row's gradient for a layer is the outer product of those two. So its norm is the product of their norms, and no
    row's gradient is ever formed. `turned` transposes, in whichever way suits the caller's matrix product.
    """
    xp, pairs = seen[0].__array_namespace__(), list(zip(seen, errors, strict=True))
    squares = sum(xp.einsum("ri,ri->r", a, a) * xp.einsum("ri,ri->r", e, e) for a, e in pairs if e.size)
    weights = (weigh(xp.sqrt(squares) / SCALE) / SCALE).astype(xp.float32)[:, None]
    return [turned(a) @ (e * weights) for a, e in pairs]
