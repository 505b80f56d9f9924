"""Experts, networks and methods from other packages, by name."""

from collections.abc import Mapping

from homeroom.campus.names import suggestion
from homeroom.errors import HomeroomError

GROUP = "homeroom.extensions"  # of entry points
_registered: dict[str, object] = {}


def register(name: str, extension: object) -> None:
    """Make an `Expert`, `Network` or `Method` known in this process, as an entry point does for every process."""
    _registered[name] = extension


def are_loaded() -> bool:
    """Another process might not find them."""
    return bool(_registered)


def find[T](name: str, built_in: Mapping[str, T], kind: type[T]) -> T:
    """An entry point's code is imported only when its name is asked for."""
    if name in built_in:
        return built_in[name]
    from importlib.metadata import entry_points  # slow to import

    for entry in () if name in _registered else entry_points(group=GROUP, name=name):
        try:
            register(name, entry.load())
        except (ImportError, AttributeError) as error:
            raise HomeroomError(f"The extension {name!r} cannot be loaded: {error}. Install it again.") from error
    if isinstance(found := _registered.get(name), kind):
        return found
    raise HomeroomError(
        f"There is no {kind.__name__.lower()} called {name!r}.{suggestion(name, built_in)} "
        f"Choose from {', '.join(built_in)}, or install the package that has it."
    )
