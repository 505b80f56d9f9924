"""Values from an address. One that makes no sense counts as not given."""

from collections.abc import Mapping
from datetime import date


def day_in(query: Mapping[str, str], name: str) -> date | None:
    try:
        day = date.fromisoformat(query.get(name, ""))
    except ValueError:
        return None
    return day if 1971 <= day.year <= 2200 else None
