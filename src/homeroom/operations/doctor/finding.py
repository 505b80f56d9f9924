"""What is examined, and what a check says of it."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple

from homeroom.api.options import settings_for
from homeroom.campus.loading import find_settings
from homeroom.campus.settings import Settings
from homeroom.deploy.kit import Kit, open_kit
from homeroom.episodes.store import FOLDER
from homeroom.errors import HomeroomError
from homeroom.runs.run import Run


class Finding(NamedTuple):
    state: Literal["ok", "warning", "broken", "unchecked"]
    text: str
    mend: str = ""  # empty where the text holds it


ok, warning, broken = partial(Finding, "ok"), partial(Finding, "warning"), partial(Finding, "broken")
UNSETTLED = Finding("unchecked", "This needs the settings.", "Mend those first.")


@dataclass
class Subject:
    """What cannot be opened is None, or left out. The check that is about it says why."""

    run_folder: Path
    campus: Path
    mqtt: str | None
    kit_folders: tuple[Path, ...]
    cert: Path | None  # the console's
    test_alert: bool
    now: datetime = field(default_factory=lambda: datetime.now(UTC))

    @cached_property
    def run(self) -> Run | None:
        with suppress(HomeroomError):
            return Run(self.run_folder)
        return None

    @cached_property
    def kits(self) -> dict[str, Kit]:
        """By role."""
        found = {}
        for folder in self.kit_folders:
            with suppress(HomeroomError):
                kit = open_kit(folder)
                found[kit.role] = kit
        return found

    @cached_property
    def settings(self) -> Settings | None:
        with suppress(HomeroomError):
            return (
                settings_for(self.run.manifest.settings, self.campus, None) if self.run else find_settings(self.campus)
            )
        return None

    @cached_property
    def watched(self) -> list[Path]:
        """The folders of the rooms that have been."""
        return [path.parent.parent for path in sorted(self.campus.glob(f"[!.]*/{FOLDER}/session.json"))]

    @property
    def is_only_coordinator(self) -> bool:
        return list(self.kits) == ["coordinator"]
