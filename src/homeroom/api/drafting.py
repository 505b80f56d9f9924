"""`init`: draft a campus's settings."""

from pathlib import Path

from homeroom.campus.draft import Draft, draft_settings
from homeroom.campus.settings import FILE_NAME
from homeroom.errors import HomeroomError
from homeroom.storage import changing, write_file


def init(campus: str | Path, *, overwrite: bool = False) -> Draft:
    """Write `homeroom.toml` into the campus's folder. With `overwrite`, an earlier file's values are kept."""
    path = Path(campus) / FILE_NAME
    if path.exists() and not overwrite:
        raise HomeroomError(
            f"{path} already exists. Add --overwrite to draft it again; its values stay, its comments go."
        )
    with changing(campus=campus):
        draft = draft_settings(Path(campus))
        write_file(path, draft.text.encode())
    return draft
