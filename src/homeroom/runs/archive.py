"""Nested dataclasses of arrays in one safetensors file. Reading one runs no code."""

import dataclasses
import datetime
import hashlib
import json
from collections.abc import Callable, Container
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, TypeAdapter

from homeroom import experts
from homeroom.errors import HomeroomError
from homeroom.storage import write_file

_ARRAY = "@array"


def save(path: Path, value: object) -> None:
    write_file(path, to_bytes(value))


def to_bytes(value: object) -> bytes:
    arrays: dict[str, np.ndarray] = {}

    def plain(node: Any) -> Any:
        if isinstance(node, np.ndarray):
            equal = (name for name, one in arrays.items() if node.size > 1000 and _same(one, node))
            arrays[name := next(equal, str(len(arrays)))] = np.asarray(node, order="C")
            return {_ARRAY: name}
        if isinstance(node, BaseModel):
            return node.model_dump(mode="json")
        if dataclasses.is_dataclass(node):
            return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        return node.isoformat() if isinstance(node, datetime.date) else node.item()

    tree = json.dumps(value, default=plain).encode()
    arrays["tree"] = np.frombuffer(tree, np.uint8)
    return safetensors.numpy.save(arrays | {"sha256": _digest(arrays)})


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    """Several experts may keep the room's rows, which are then stored once."""
    return (one.shape, one.dtype) == (other.shape, other.dtype) and np.array_equal(one, other)


def load[T](
    path: Path,
    kind: type[T],
    mend: str,
    migrate: Callable[[Any], None] | None = None,
    allowed: Container[str] | None = None,
) -> T:
    try:
        return from_bytes(path.read_bytes(), kind, migrate, allowed)
    except OSError as error:
        raise HomeroomError(f"Cannot read {path}: {error.strerror}. {mend}") from error
    except ValueError as error:
        raise HomeroomError(f"{path} is damaged. {mend}") from error


def text_in(path: Path) -> str:
    """All that an archive holds besides its arrays of numbers."""
    with safetensors.safe_open(path, "numpy") as file:
        return json.dumps(json.loads(file.get_tensor("tree").tobytes()), ensure_ascii=False)


def from_bytes[T](
    content: bytes, kind: type[T], migrate: Callable[[Any], None] | None = None, allowed: Container[str] | None = None
) -> T:
    """Raises ValueError for anything but a whole archive of this `kind`.

    The state of an expert that is not `allowed` comes as None, and its code is not loaded.
    """
    try:
        arrays = safetensors.numpy.load(content)
        if not np.array_equal(arrays.pop("sha256"), _digest(arrays)):
            raise ValueError("its checksum is wrong")
        tree = json.loads(arrays["tree"].tobytes(), object_hook=lambda node: arrays.get(node.get(_ARRAY, ""), node))
        if migrate:
            migrate(tree)
        return _validated(kind, tree, allowed)
    except (safetensors.SafetensorError, KeyError, TypeError, IndexError, RecursionError) as error:
        raise ValueError("it is not an archive") from error


def _validated(kind: Any, tree: Any, allowed: Container[str] | None) -> Any:
    def of_expert(role: str, name: str, value: Any) -> Any:
        if allowed is not None and name not in allowed:
            return None
        expert = experts.find(name)
        return _validated(expert.sharing.state if role == "state" and expert.sharing else expert.judge, value, allowed)

    return _adapter(kind).validate_python([tree], context=of_expert)[0]


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)


@cache
def _adapter(kind: Any) -> TypeAdapter:
    # pydantic takes a configuration for a container, though not for a dataclass itself.
    return TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))
