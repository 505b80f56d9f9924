"""Stored values whose types only their expert knows."""

from typing import Any, Literal

from pydantic import AfterValidator, ValidationInfo


def by_expert(role: Literal["state", "judge"]) -> AfterValidator:
    """For a dictionary by expert. Whoever reads it gives pydantic, as its context, a function of role, name, value."""

    def restore(values: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        assert info.context is not None
        return {name: info.context(role, name, value) for name, value in values.items()}

    return AfterValidator(restore)
