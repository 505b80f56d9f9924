"""The one error that users are meant to see."""


class HomeroomError(Exception):
    """A problem that the user can mend. The message names the file, row or setting, and the mend."""
