"""Who is behind an episode, as far as a viewer may know. Whoever shows the result must log it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from homeroom.campus.cells import person_id
from homeroom.campus.files import read_sheet
from homeroom.campus.layout import ROSTER
from homeroom.campus.names import named_for
from homeroom.campus.people import Consent, People
from homeroom.campus.settings import Settings
from homeroom.console.roles import Viewer
from homeroom.console.site import Site
from homeroom.episodes import areas
from homeroom.episodes.episode import digest
from homeroom.episodes.readings import Wearer
from homeroom.errors import HomeroomError
from homeroom.reporting.overview import Case
from homeroom.storage import stamp


class Named(NamedTuple):
    devices: list[str]
    pupils: list[str]
    looked_at: list[str]  # the pupils whom either list identifies


def named(case: Case, wearers: Sequence[Wearer], viewer: Viewer, consent: Consent) -> Named:
    episode, own = case.episode, _behind(case, wearers)
    if not areas.is_personal(case.task):
        return Named(sorted({one.device for one in own if one.device}), [], [])
    own = [one for one in own if _has_consent(one, consent)]
    concerned = areas.of_episode(case.task, episode.kind, episode.column)
    if viewer.areas(episode.room, "names") & concerned:
        pupils = sorted({name for one in own if (name := one.person or one.device)})
        return Named(sorted({one.device for one in own if one.device and one.person}), pupils, pupils)
    if viewer.areas(episode.room, "devices") & concerned:
        own = [one for one in own if one.device]
        return Named(sorted({_masked(one) for one in own}), [], sorted({one.person or one.device or "" for one in own}))
    return Named([], [], [])


def with_name(site: Site, pupil: str) -> str:
    """With the name that the roster gives beside the id, if it has a column of names."""
    names = _names(site.campus / ROSTER, stamp(site.campus / ROSTER), site.setup().settings.encoding)
    return f"{name} ({pupil})" if (name := names.get(person_id(pupil))) else pupil


def _behind(case: Case, wearers: Sequence[Wearer]) -> list[Wearer]:
    """A device may pass from pupil to pupil: the one that the episode tells of, else who had it then, else before."""
    episode, found = case.episode, []
    for source in episode.sources:
        own = [one for one in wearers if one.source == source]
        told = [one for one in own if one.person and episode.place.endswith(digest(person_id(one.person) or ""))]
        earlier = [one for one in own if (one.first or 0) <= episode.last]
        found += told or [one for one in earlier if (one.last or 0) >= episode.first] or earlier[-1:]
    return found


def _has_consent(wearer: Wearer, consent: Consent) -> bool:
    """The index follows a changed list only after a while."""

    def is_among(people: People) -> bool:
        return bool(people.named(wearer.person) if wearer.person else people.mentioned(wearer.device or ""))

    return not is_among(consent.refused) and (consent.agreed is None or is_among(consent.agreed))


def _masked(wearer: Wearer) -> str:
    """A device's id without the pupil's, which may be a part of it."""
    pupil = r"[\W_]*".join(map(re.escape, re.findall(r"[^\W_]+", wearer.person or "")))
    return re.sub(rf"(?i){pupil}", "…", wearer.device or "") if pupil else wearer.device or ""


@lru_cache(maxsize=1)
def _names(path: Path, version: object, encoding: str | None) -> dict[str | None, str]:
    try:
        sheet = read_sheet(path, Settings(encoding=encoding))
    except HomeroomError:  # there is none, or training will say what is wrong with it
        return {}
    names = next(
        (sheet.columns[one] for one in ("name", "full_name", "full name", "姓名") if one in sheet.columns), None
    )
    ids = next(
        (sheet.get(one) for one in named_for("person", sheet.names) if names is not None and one != names.name), None
    )
    if names is None or ids is None:
        return {}
    return {
        person_id(str(one)): " ".join(str(name).split()) for one, name in zip(ids, names, strict=True) if one and name
    }
