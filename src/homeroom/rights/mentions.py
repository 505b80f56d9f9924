"""Searching files of any kind for ids that should have gone."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import polars as pl
import safetensors

from homeroom.campus.files import read_parquet
from homeroom.campus.limits import check_size
from homeroom.campus.people import is_distinctive
from homeroom.campus.text import read_bytes
from homeroom.errors import HomeroomError
from homeroom.rights.rewriting import decoded
from homeroom.runs import archive


def mentions(path: Path, ids: Iterable[str]) -> bool:
    """Whether the file's name or text spells one of the ids, in any encoding or packing that is read here."""
    if not (sought := list(filter(is_distinctive, ids))):
        return False
    either = "|".join("[ _]".join(map(re.escape, person.split(" "))) for person in sought)
    spelt = re.compile(rf"(?<![^\W_])(?<!\d\.)0*({either})(?![^\W_])", re.IGNORECASE)
    with suppress(
        HomeroomError, ValueError, zipfile.BadZipFile, pl.exceptions.PolarsError, safetensors.SafetensorError
    ):
        return any(_may_spell(text, sought) and spelt.search(text) for text in _texts(path))
    return False


def _may_spell(text: str, ids: list[str]) -> bool:
    """A plain search, which is many times as fast as the pattern and rules out nearly every file."""
    lower = text.casefold()
    return any(person.partition(" ")[0] in lower for person in ids)


def _texts(path: Path) -> Iterator[str]:
    yield f"{path.parent.name}/{path.name}"
    if path.suffix.lower() == ".parquet":
        from pyarrow import parquet, types  # type: ignore[import-untyped]  # slow to import

        frame = read_parquet(path, lambda field: not (types.is_floating(field.type) or types.is_temporal(field.type)))
        yield " ".join(parquet.read_schema(path).names)
        for column in frame:
            yield " ".join(map(str, (column if column.dtype.is_nested() else column.unique()).to_list()))
    elif path.suffix == ".safetensors":
        yield archive.text_in(path)
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as packed:
            check_size(path, "bytes when unpacked", sum(part.file_size for part in packed.infolist()))
            # Without its tags, where cells have names such as S17.
            yield from (re.sub(r"<[^>]*>", " ", decoded(packed.read(name))[0]) for name in packed.namelist())
    else:
        yield decoded(read_bytes(path))[0]
