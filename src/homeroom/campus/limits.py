"""How large one file may be."""

from homeroom.errors import HomeroomError

LIMITS = {
    "columns": 1_000,
    "rows": 10_000_000,
    "cells": 100_000_000,
    "characters in one cell": 10_000,
    "bytes when unpacked": 2**29,
    "characters of settings": 4_000_000,
}


def check_size(source: object, what: str, count: int) -> None:
    if count > LIMITS[what]:
        mend = {
            "columns": "Keep the columns that matter",
            "characters in one cell": "Shorten the cell, or close its quotation marks",
            "characters of settings": "Check that it is a file of settings",
        }.get(what, "Split it into a folder of smaller files")
        raise HomeroomError(f"{source} is over the limit of {LIMITS[what]:,} {what}. {mend}.")


def check_shape(source: object, rows: int, columns: int) -> None:
    for what, count in (("columns", columns), ("rows", rows), ("cells", rows * columns)):
        check_size(source, what, count)
