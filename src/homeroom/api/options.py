"""How a call's options, a campus's settings and a run's settings combine."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from homeroom.campus.loading import Source, find_settings
from homeroom.campus.settings import Settings, parse_settings

Given = Settings | Mapping[str, Any] | str | Path | None


def overridden(settings: Settings, **sections: Mapping[str, Any]) -> Settings:
    """`settings`, with each option that is not None put into its section."""
    changed = {
        name: dict(getattr(settings, name)) | {key: value for key, value in options.items() if value is not None}
        for name, options in sections.items()
    }
    parsed = parse_settings(changed, "The options")
    return settings.model_copy(update={name: getattr(parsed, name) for name in sections})


def settings_for(trained: Settings, campus: Source, given: Given) -> Settings:
    """A run's settings under those of the files at hand. How the run was trained cannot change."""
    found = find_settings(campus, given)
    update = {name: getattr(found, name) for name in found.model_fields_set - {"training", "privacy"}}
    return trained.model_copy(update=update | {"tasks": trained.tasks | found.tasks})
