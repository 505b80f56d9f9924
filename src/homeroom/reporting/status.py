"""What an edge's status reports hold, for the pages that list every way out of a room."""

import json
from contextlib import suppress
from pathlib import Path

from markupsafe import Markup

from homeroom.reporting.words import Words


def status_sent(run: Path, is_deployed: bool, say: Words) -> Markup | None:
    """By the kit that the run lies in. None for a machine that is no part of a deployment."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        reporting = json.loads((run.absolute().parent / "kit.json").read_bytes())["charter"].get("reporting")
        if reporting is None:
            return say("sent.liveness")
        ranked = [say("sent.ranked", tasks=say.listing(reporting["ranked"]))] if reporting["ranked"] else []
        return Markup(" ").join([say("sent.liveness"), say("sent.machine"), *ranked])
    return Markup(" ").join(say(f"sent.{part}") for part in ("liveness", "unknown")) if is_deployed else None
