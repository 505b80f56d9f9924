"""From what earlier releases stored to today's formats. No other module knows an earlier one.

A document comes as JSON gives it, and is changed in place. An archive's also holds its arrays. Archives bear no format,
and a run that was refreshed may have some of each, so those before format 5 are known by their fields.
"""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from homeroom.campus.inference import unit_of
from homeroom.campus.names import IMPERSONAL, key, named_for, usual_role
from homeroom.campus.quantities import QUANTITIES, named_quantity
from homeroom.campus.schema import Task
from homeroom.campus.settings import TaskSettings, TrainingSettings
from homeroom.errors import HomeroomError
from homeroom.models.encoding import from_quantiles

Document = dict[str, Any]
_CLOCKS = ("time", "hour", "time_of_day", "clock", "时间", "小时", "时刻")

# By the format that each leads from: the statements that bring a room's episode database to the next.
EPISODE_STORE = {
    1: """
    CREATE TABLE IF NOT EXISTS actions (
        episode TEXT, time REAL, who TEXT, what TEXT, text TEXT, seen REAL, severity TEXT
    );
    CREATE TABLE IF NOT EXISTS filed (episode TEXT PRIMARY KEY, task TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS filings (task TEXT PRIMARY KEY, version TEXT, last REAL);
    """
}


def manifest(found: Document) -> None:
    """A task keeps the unit that it was trained with: its person, else the row."""
    if "drowned" in found:
        found["below_noise_floor"] = found.pop("drowned")
    for task in found["campus"]["tasks"].values() if found["format"] < 4 else ():
        _task(task)


def public_schema(found: Document) -> None:
    """Of a schema's file or a kit, in format 1. It is for runs to come, so each task gets today's unit."""
    for name, task in found["tasks"].items():
        _task(task)
        ids = [column for column in named_for("id", task["ids"]) if usual_role(column)[1] != IMPERSONAL]
        people = named_for("person", task["ids"]) + ids * (not task["device"])
        if not task["person"] and people:
            task["person"], task["ids"] = people[0], [column for column in task["ids"] if column != people[0]]
        drafted, declared = (
            Task.model_validate(task),
            TaskSettings.model_validate(found["settings"]["tasks"].get(name, {})),
        )
        task["unit"] = unit_of(drafted, drafted.feature_names, declared)[0]
    found["format"] = 2


def resumable(training: TrainingSettings, begun: int) -> TrainingSettings:
    """The settings with which a run that was `begun` in this format goes on. Format 1 had no shared trees."""
    experts = tuple(name for name in training.experts if name != "trees" or begun > 1)
    return training.model_copy(update={"experts": experts})


def shared(found: Document) -> None:
    found["models"] = {task: _shared_model(one) if "bins" in one else one for task, one in found["models"].items()}


def checkpoint(found: Document) -> None:
    """A private run that had paid for a model ends with it. Any other goes on from its bins, with what is left."""
    old = [model for model in found["public"]["models"].values() if "bins" in model]
    if not old:
        return
    private, rounds = old[0]["bins"]["class_noise"] > 0, (found["iterate"] or {}).get("rounds", 0)
    shared(found["public"])
    found["public"]["tasks"] = None
    if private and (rounds >= 10 or all(model["mixtures"] and not model["task"]["label"] for model in old)):
        found |= {"done": 10**9, "learnt": ["mixtures"] + ["network"] * (rounds >= 10)}
        return
    found |= {"done": old[0]["bins"]["zooms"] + private, "iterate": None, "history": []}
    for model in found["public"]["models"].values():
        model["states"] = {}


def cell(found: Document) -> None:
    """All of a room's experts become its own judges, and its blend stays as it was."""
    if not (model := found["model"]) or "experts" not in model:
        return
    old = {name: one for name, one in model["experts"].items() if one}
    model["panel"] = {"own": {name: _judge(name, one) for name, one in old.items() if name != "context"}, "shared": {}}
    odd = {name.replace("-lead", "/toward"): rarity for name, rarity in model["blend"]["odd"].items()}
    model["blend"] |= {"odd": odd, "beside": 0.1}
    model["usual"] = model.get("usual") or old.get("neighbours")
    if "context" in old:
        model["memories"] = {"context": _time_context(old["context"], model)}


def live_files(folder: Path) -> list[Path]:
    """What `watch` kept of episodes and marks before they had a database. Its journal is as it was."""
    return [path for kind in ("*.episode", "*.rows", "*.mark", "open.json") for path in sorted(folder.glob(kind))]


def live_episodes(files: list[Path]) -> tuple[list[Document], dict[str, list[str]], dict[str, Document]]:
    """The episodes in those files, and by episode its rows' keys and its mark. What was open ends at its last alert."""
    episodes, rows, marks, lasts = {}, {}, {}, {}
    for path in files:
        try:
            if path.suffix == ".rows":
                rows[path.stem] = path.read_text().split()
            elif path.suffix == ".mark":
                found = json.loads(path.read_bytes())
                marks[path.stem] = {"task": str(found["task"]), "true": bool(found["true"])}
            elif path.suffix == ".episode":
                episodes[path.stem] = _episode(json.loads(path.read_bytes()))
            else:
                lasts = {
                    one["episode"]["id"]: _episode(one["episode"], one["last"])
                    for one in json.loads(path.read_bytes()).values()
                }
        except ValueError, KeyError, TypeError, AttributeError:
            raise HomeroomError(f"{path} is damaged. Remove it.") from None
    return list((episodes | lasts).values()), rows, marks


def event(found: Document) -> Document:
    """A line of the journal that may have waited through the upgrade."""
    return {"severity": "today", "problem": found["kind"], "count": 1, "replaced": False} | found


def _encoder(model: Document) -> Document:
    return {"task": model["task"], "bins": model["bins"], "noise": model["bins"]["class_noise"] / 4}


def _network(model: Document) -> Document:
    layers = dict(zip(("adapter", "trunk", "heads", "skip"), model["layers"], strict=True))
    return {
        "name": "paper",
        "parameters": {name: layer for name, layer in layers.items() if layer.size},
        "regimes": model["regimes"][0],
        "offsets": np.zeros(len(model["bins"]["classes"]) or int(model["task"]["kind"] == "regression")),
        "clocked": model.get("clocked", False),
        "whitener": None,
    }


def _trees(model: Document) -> Document:
    return {"forest": model["trees"], "boosted": model.get("boosted")}


def _shared_model(model: Document) -> Document:
    states, bins = {}, model["bins"]
    if model["layers"]:
        states["network"] = _network(model)
        if bins["class_noise"] and model["task"]["classes"]:  # rooms used to restore the class weights themselves
            states["network"]["offsets"] = -0.5 * np.log(np.maximum(bins["classes"], 1 + bins["class_noise"]))
    if model["mixtures"]:
        single = len(model["mixtures"][0]["weights"]) == 1
        states["mixtures"] = {
            "gaussian": model["mixtures"][0] if single else model["whole"],
            "mixtures": [] if single else model["mixtures"],
            "incidents": model.get("lead") or model["incidents"] or model["whole"] | {"evidence": np.zeros(1)},
        }
    return {"encoder": _encoder(model), "states": states | ({"trees": _trees(model)} if model.get("trees") else {})}


def _judge(name: str, old: Document) -> Document:
    if name == "neighbours":
        return {"shares": (0.5, 0.5), "rows": old} | old
    if name == "forest":
        return {"scale": old["scale"], "trees": old, "weights": {}}
    model = old["model"]
    if name == "trees":
        return {"encoder": _encoder(model), "trees": _trees(model), "out_of_bag": False}
    if name == "network":
        return {
            "encoder": _encoder(model),
            "state": _network(model),
            "complete": (),
            "timed": False,
            "blind": False,
        } | old
    return {
        "task": model["task"],
        "encoding": from_quantiles(model["bins"]["quantiles"], model["bins"]["located"]),
        "normal": model["mixtures"],
        "incidents": model["incidents"],
        "shifted": bool(model.get("lead")),
        "weights": {},
    }


def _time_context(context: Document, model: Document) -> Document:
    """Before format 4 a room did not follow its readings. What that needs is estimated from what it did keep."""
    if not context.get("bearings"):
        level = context["tails"]["shift"] = context["tails"]["level"]
        context["bearings"] = {
            "met": np.ones(len(context["profile"]), bool),
            "phase": 0.0,
            "offset": None,
            "spellings": (),
            "wander": level[2],
            "change": level[3],
            "grain": 0 * level[0],
            "stillness": 0 * level[0],
        }
    quantiles = np.quantile(model["normal"]["rows"], [0.5, 0.8, 0.95]).tolist()
    estimated = dict(zip(("middle", "shoulder", "high"), quantiles, strict=True))
    return {"context": context, "following": model.get("following") or estimated}


def _episode(found: Document, last: float | None = None) -> Document:
    start = datetime.fromisoformat(found["start"]).timestamp()
    end = last or datetime.fromisoformat(found["end"] or found["start"]).timestamp()
    kept = {name: found[name] for name in ("id", "room", "task", "kind", "reason", "readings", "sources")}
    offset = datetime.fromisoformat(found["start"]).utcoffset()
    return kept | {
        "problem": found["kind"],
        "severity": "today",
        "zone": offset.total_seconds() if offset else 0.0,
        "spans": [(start, end)],
        "is_open": last is not None,
    }


def _task(task: Document) -> None:
    for number in task["numbers"]:
        known = [name for name, one in QUANTITIES.items() if number["failed"] and {*number["failed"]} <= {*one.failed}]
        quantity = known[0] if len(known) == 1 else named_quantity(number["name"])
        if quantity in known and number["limits"]:
            scale = "°C" if quantity == "temperature" and 85 in number["failed"] else None
            number |= {"quantity": quantity, "scale": scale}
    # The time of day stood among the ids, or was itself the task's time.
    columns = [name for name in (task["time"], *task["ids"]) if name]
    clock = next((name for name in columns if key(name) in _CLOCKS), None)
    dates = [name for name in columns if name != clock and usual_role(name) != ("time", 0)]
    date = next((name for name in dates if name == task["time"] or usual_role(name)[0] == "time"), None)
    if task["time"] and clock and date and task["time"] in (clock, date):
        task |= {"time": date, "time_of_day": clock, "ids": [name for name in task["ids"] if name not in (date, clock)]}
