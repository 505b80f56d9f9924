"""What an edge says of itself for the district's page. None of it comes from a task about people."""

import shutil
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

Amount = Annotated[float, Field(ge=0, le=1e9)]
Count = Annotated[int, Field(ge=0, le=10**9)]
ADDRESS = r"^https?://[^\s\"'<>\\@]{1,200}$"


class Facts(BaseModel):
    """Fields of later releases are ignored, so that the page works while a district is being upgraded."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Spent(Facts):
    cost: Amount  # μ², over the ledger's whole life, so it never goes down
    epsilon: Amount  # in the last 365 days


class Sensors(Facts):
    """Over the last seven days, in the tasks that the owner named."""

    hours: Amount  # with a reading of CO2
    above_1000: Amount
    above_1500: Amount
    known: Count  # sensors
    faulty: Count  # those that are silent, dead, stuck or implausible now
    latest: AwareDatetime | None  # reading


class Report(Facts):
    version: Annotated[str, Field(pattern=r"^[\w.+!-]{1,40}$")]
    clock: AwareDatetime
    # Coarse, since a disk fills with pupils' readings too.
    free_gb: Count
    free_percent: Count
    expires: AwareDatetime  # its certificate
    trained: AwareDatetime | None = None  # when it got its model
    spent: Spent | None = None  # None while it cannot read its files
    refreshed: AwareDatetime | None = None  # by the nightly work
    is_kept_up: bool = True  # False if the nightly work failed or is overdue
    is_listening: bool | None = None  # to its broker; None if it has none
    console: Annotated[str, Field(pattern=ADDRESS)] | None = None
    sensors: Sensors | None = None


def machine_report(folder: Path, expires: datetime) -> Report:
    """Of this machine, and the disk that `folder` lies on."""
    disk = shutil.disk_usage(folder)
    return Report(
        version=version("homeroom"),
        clock=datetime.now(UTC),
        free_gb=disk.free // 10**9,
        free_percent=100 * disk.free // max(disk.used + disk.free, 1),
        expires=expires,
    )
