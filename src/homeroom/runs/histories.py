"""A history as its file holds it."""

import io
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from homeroom.campus.table import TIME, Table
from homeroom.errors import HomeroomError


@dataclass(frozen=True)
class Packed:
    """It goes to another process as it is, and is opened there."""

    path: Path
    content: bytes

    @classmethod
    def at(cls, path: Path) -> Packed | None:
        try:
            return cls(path, path.read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise _damaged(path) from error

    def opened(self, like: Table) -> Table:
        """In the task and time zone of the table given."""
        try:
            frame = pl.read_parquet(io.BytesIO(self.content))
        except (OSError, pl.exceptions.PolarsError) as error:
            raise _damaged(self.path) from error
        return in_terms_of(like, Table(like.task, str(self.path), frame, pl.DataFrame()))


def in_terms_of(like: Table, history: Table) -> Table:
    frame, dtype = history.frame, like.frame[TIME].dtype
    if frame[TIME].dtype != dtype:
        frame = frame.cast({TIME: dtype})
    elif history.task is like.task:
        return history
    return Table(like.task, history.source, frame, history.carried)


def to_bytes(history: Table) -> bytes:
    history.frame.write_parquet(content := io.BytesIO(), compression="lz4", statistics=False)  # twice as fast
    return content.getvalue()


def _damaged(path: Path) -> HomeroomError:
    return HomeroomError(f"{path} is damaged. Remove it, then run `homeroom refresh`.")
