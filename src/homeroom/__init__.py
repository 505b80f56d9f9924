"""Private federated multi-task learning for classrooms."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from homeroom.errors import HomeroomError

if TYPE_CHECKING:
    from homeroom.api.demo import demo
    from homeroom.api.drafting import init
    from homeroom.api.evaluation import evaluate
    from homeroom.api.report import report
    from homeroom.api.rooms import refresh
    from homeroom.api.scoring import score, score_rows
    from homeroom.api.training import preview, train
    from homeroom.reporting.summary import summarise
    from homeroom.runs.run import Run

__all__ = [
    "HomeroomError",
    "Run",
    "demo",
    "evaluate",
    "init",
    "preview",
    "refresh",
    "report",
    "score",
    "score_rows",
    "summarise",
    "train",
]

# Each name is imported when first used, so that a command pays only for what it needs.
_HOMES = {
    "Run": "runs.run",
    "demo": "api.demo",
    "evaluate": "api.evaluation",
    "init": "api.drafting",
    "preview": "api.training",
    "refresh": "api.rooms",
    "report": "api.report",
    "score": "api.scoring",
    "score_rows": "api.scoring",
    "summarise": "reporting.summary",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'homeroom' has no attribute {name!r}")
    return getattr(import_module(f"homeroom.{_HOMES[name]}"), name)
