"""What one console serves. It goes whole to the process that does the background work."""

import time
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from homeroom.api.options import overridden, settings_for
from homeroom.campus.consent import list_paths, read_lists
from homeroom.campus.loading import find_settings
from homeroom.campus.people import Consent
from homeroom.campus.settings import FILE_NAME, Settings
from homeroom.console.address import Address
from homeroom.errors import HomeroomError
from homeroom.live.links import CONSOLE
from homeroom.operations.served import coordinator_among, kit_around
from homeroom.privacy import ledger
from homeroom.reporting.report import Sharing, measured
from homeroom.runs import manifest
from homeroom.runs.run import Run
from homeroom.storage import stamp


@dataclass(frozen=True)
class Clock:
    """The wall clock, or a demo's, which showed `shown` at the moment `began`."""

    began: float = 0.0
    shown: float = 0.0
    speed: float = 1.0

    def __call__(self) -> float:
        return self.shown + self.speed * (time.time() - self.began)


@dataclass(frozen=True)
class Setup:
    """The run and the settings as they now are."""

    run: Run | None  # None until one has been trained
    settings: Settings
    version: object


@dataclass(frozen=True)
class Site:
    run: Path
    campus: Path
    address: Address = field(default_factory=Address)
    mqtt: str | None = None
    metrics: str | None = None
    now: Clock = field(default_factory=Clock)
    is_demo: bool = False
    kits: tuple[Path, ...] = ()  # whose edge or coordinator this service runs

    @cached_property
    def coordinator(self) -> Path | None:
        """Its kit, where this is the district's console."""
        return coordinator_among(*self.kits, kit_around(self.run))

    @property
    def folder(self) -> Path:
        """Of the accounts, the log and the key that signs sessions."""
        return self.campus / CONSOLE

    @property
    def has_feed(self) -> bool:
        return bool(self.mqtt or self.is_demo)

    def setup(self) -> Setup:
        return _setup(self.run, self.campus, stamp(self.run / manifest.FILE_NAME), stamp(self.campus / FILE_NAME))

    def own_settings(self) -> Settings:
        """The run's terms of privacy, under those of the campus's file. A campus without a ledger takes the run's."""
        own, setup = find_settings(self.campus).privacy, self.setup()
        terms = {name: getattr(own, name) for name in own.model_fields_set}
        used = setup.run.manifest.ledger if setup.run else None
        if used and used.path.is_file() and not (self.campus / ledger.FILE_NAME).exists():
            terms.setdefault("ledger", used.path)
        return overridden(setup.settings, privacy=terms)

    def sharing(self) -> dict[str, Sharing]:
        """What sharing gained. It takes seconds in a large school, so the server asks before any page does."""
        return _sharing(self.run, stamp(self.run / manifest.FILE_NAME))

    def consent(self) -> Consent:
        return _consent(self, tuple((path, stamp(path)) for path in list_paths(self.campus)), self.setup().version)


@lru_cache(maxsize=1)
def _setup(folder: Path, campus: Path, run_version: object, settings_version: object) -> Setup:
    run = Run(folder) if run_version else None
    settings = settings_for(run.manifest.settings, campus, None) if run else find_settings(campus)
    return Setup(run, settings, (run_version, settings_version))


@lru_cache(maxsize=1)
def _consent(site: Site, *_versions: object) -> Consent:
    setup = site.setup()
    remembered = [task.consent for task in setup.run.manifest.campus.tasks.values()] if setup.run else []
    return read_lists(site.campus, setup.settings).consent(next(iter(remembered), Consent()), for_scoring=True)


@lru_cache(maxsize=1)
def _sharing(folder: Path, version: object) -> dict[str, Sharing]:
    try:
        return measured(Run(folder)) if version else {}
    except HomeroomError:  # a damaged model must not hide the ledger
        return {}
