"""For NumPy and JAX arrays alike. SciPy's takes a fifth of a second to import, which scoring cannot spare."""

from typing import Any


def log_softmax(logits: Any) -> Any:
    xp = logits.__array_namespace__()
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))
