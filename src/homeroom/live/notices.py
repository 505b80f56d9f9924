"""Warnings that would otherwise come again with every message."""

import logging

_log = logging.getLogger("homeroom.live")


class Notices:
    """One task's warnings, each logged once. Their text must hold nothing from a message or its topic."""

    def __init__(self, task: str) -> None:
        self._task, self._given = task, set[str]()

    def give(self, text: str) -> None:
        if text not in self._given:
            self._given.add(text)
            _log.warning("%s: %s", self._task, text)
