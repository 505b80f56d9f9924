"""What the text of one cell means: a number, a truth, a date, an id, or nothing."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

import polars as pl

# These are never a name. The words after them can be: a pupil called Nan, a column of sodium.
BLANKS = frozenset(
    {"", "-", "--", "—", "–", "?", "/", "n/a", "n.a.", "null", "<na>", "\\n", "unavailable"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
MISSING = BLANKS | {"na", "nan", "nat", "none", "unknown", "未知", "缺失"}
TRUTHS = dict.fromkeys(("true", "yes", "y", "on", "是"), 1.0) | dict.fromkeys(("false", "no", "n", "off", "否"), 0.0)

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?![\d.])|\d{{2,4}}年\d\d?月|\d{{8}}[T ]\d\d"
    rf"|({WEEKDAY},? )?(\d\d?\w{{0,2}}[-. /]+{MONTH}[-., /]+|{MONTH}\.? \d\d?\w{{0,2}},? )\d\d",
    re.IGNORECASE,
)

AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # a fraction, or thousands
# One unit for each quantity, so that dropping it cannot mix scales.
_NUMBER = re.compile(r"([-+]?)([\d.,][\d.,' ]*?)(e[-+]?\d+)?(-?) ?(?:%|°c|ppm|bpm|hpa|dbm?|lux|lx)?", re.ASCII)
_GROUPED = re.compile(r"([1-9]\d{0,2}([.,' ])\d{3}(?:\2\d{3})*)(?!\2)([.,]\d*)?")
_WHOLE = re.compile(r"[-+]?\d{1,40}(\.0*)?|\d\.\d{1,30}[eE]\+?\d\d?", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}((,\d{3})+|( \d{3})+|(\.\d{3}){2,})", re.ASCII)


def clean(text: str) -> str:
    """Without surrounding spaces, invisible marks and full-width forms."""
    return re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFKC", text)).strip()


def parse_number(text: str, decimal: str) -> float | None:
    """The number that `text` spells, or None. `decimal` is the file's decimal mark, which only `1,234` needs."""
    text = re.sub(r"^\((.*)\)$", r"-\1", clean(text).lower().replace("−", "-").replace("’", "'"))
    if not (match := _NUMBER.fullmatch(text)):
        return None
    sign, digits, exponent, minus = match.groups("")
    if AMBIGUOUS.fullmatch(digits) and not exponent:
        digits = digits.replace("." if decimal == "," else ",", "")
    elif not exponent and (grouped := _GROUPED.fullmatch(digits)):
        digits = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    try:
        return float(sign + minus + digits.replace(",", ".") + exponent)
    except ValueError:
        return None


@lru_cache(maxsize=8192)  # every file of a room names the same people and devices
def identifier(text: str) -> str | None:
    """One spelling for an id or a category, so that 17, 17.0 and " 017" are the same."""
    text = " ".join(clean(text).split())
    if _THOUSANDS.fullmatch(text) and text.count(".") != 3:  # three points make a network address
        return re.sub(r"\D", "", text)
    if _WHOLE.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    return None if text.lower() in BLANKS else text


def person_id(text: str) -> str | None:
    """A person's id as tables and the roster hold it. Case is dropped too: splitting a person would weaken privacy."""
    return identifier(text.casefold())


def as_text(column: pl.Series) -> pl.Series:
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


def distinct(column: pl.Series) -> list[str]:
    """The texts of its cells, once each."""
    return [cell for cell in as_text(column).unique().to_list() if cell is not None]


def translate(column: pl.Series, meaning: Callable[[str], Any], dtype: Any = pl.String) -> pl.Series:
    """Apply `meaning` to the text of every cell that has one, once for each distinct text."""
    text = as_text(column)
    if len(text) <= 64:
        return pl.Series(column.name, [None if cell is None else meaning(cell) for cell in text.to_list()], dtype)
    meanings = list(map(meaning, cells := distinct(text)))
    if dtype == pl.String and meanings == cells:
        return text
    return text.replace_strict(
        pl.Series(cells, dtype=pl.String), pl.Series(meanings, dtype=dtype), default=None, return_dtype=dtype
    )
