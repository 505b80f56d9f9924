"""Each method's training settings: the winners of `benchmarks/tuning.py`, on a validation campus."""

from typing import Any

_ONE = {"rounds": 200, "local_steps": 1}
_SEVERAL = {"rounds": 20, "local_steps": 5}

FORMS: dict[str, dict[str, dict[str, Any]]] = {
    "best": {
        "p-admm": _ONE | {"step_size": 0.04},
        "admm": _ONE | {"step_size": 0.04},
        "fedavg": _ONE | {"step_size": 0.04},
        "fedavgm": _ONE | {"step_size": 0.04},
        "ditto": _ONE | {"step_size": 0.02, "penalty": 0.0003},
        "tmc": _SEVERAL | {"rounds": 40, "step_size": 3.0, "penalty": 0.00003},
    },
    # The paper's own form, and the only one in which ADMM is more than momentum. It is cut to half the rounds.
    "several": {
        "p-admm": _SEVERAL | {"step_size": 8.0, "penalty": 0.0025},
        "admm": _SEVERAL | {"step_size": 8.0, "penalty": 0.0025},
        "fedavg": _SEVERAL | {"step_size": 8.0},
        "fedavgm": _SEVERAL | {"step_size": 8.0},
    },
}
