"""One file or frame as named columns, before they have types or roles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import polars as pl

from homeroom.campus.cells import MISSING, clean, parse_number
from homeroom.campus.limits import check_shape, check_size
from homeroom.campus.names import key
from homeroom.campus.settings import Settings
from homeroom.errors import HomeroomError

# Numbers that can be read in one way only, by their decimal mark.
_PROOF = {
    mark: rf"^\s*[-+−]?((\d{{4,}}|0|\d+([{other}\s]\d{{3}})+)[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}})"
    rf"|\d{{1,3}}([{other}]\d{{3}}){{2,}})\s*$"
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers."""

    values: pl.Series  # Float64, null where a cell is missing or a word
    words: dict[str, int]  # the cells that are neither numbers nor missing, and how often each occurs


@dataclass
class Sheet:
    source: str
    columns: dict[str, pl.Series]  # by key; a series has the name that the file spelt
    rows: Sequence[Any]  # what messages call each row: its number in the file
    settings: Settings
    notes: list[str] = field(default_factory=list)
    times: pl.Series | None = None  # this and the next two are for pivoted tables
    series: str | None = None  # the column that separates interleaved series
    held: dict[str, pl.Series] = field(default_factory=dict)
    guessed: bool = False  # the names are a row of a file that was taken for its header
    _numbers: dict[str, Numbers] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns.values()]

    def get(self, name: str | None) -> pl.Series | None:
        return None if name is None else self.columns.get(key(name))

    def refuse(self, column: pl.Series, wrong: pl.Series, problem: str) -> NoReturn:
        """Stop at the first cell of `column` where `wrong` is true."""
        at = wrong.arg_true()[0]
        cell = str(column[at])[:60]
        raise HomeroomError(f"{self.source}, row {self.rows[at]}, column {column.name!r}: {cell!r} {problem}")

    @cached_property
    def missing(self) -> frozenset[str]:
        return MISSING | {clean(text).lower() for text in self.settings.missing}

    @cached_property
    def _plain(self) -> dict[str, pl.Series]:
        """The text columns cast to Float64. That is the whole work for clean ones."""
        texts = {name: column for name, column in self.columns.items() if column.dtype == pl.String}
        return {name: column.cast(pl.Float64, strict=False) for name, column in texts.items()}

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark, or None where the file has commas in numbers and proves neither mark, or both."""
        if self.settings.decimal:
            return self.settings.decimal
        texts = [self.columns[name] for name in self._plain]
        odd = [text for text in texts if self._plain[key(text.name)].null_count() > text.null_count()]
        if not any(text.str.contains(",", literal=True).any() for text in odd):
            return "."
        proven = [mark for mark in _PROOF if any(text.str.contains(_PROOF[mark]).any() for text in texts)]
        return proven[0] if len(proven) == 1 else None

    def numbers(self, column: pl.Series) -> Numbers:
        if (dtype := column.dtype).is_numeric() or dtype in (pl.Boolean, pl.Null):
            return Numbers(column if dtype == pl.Float64 else column.cast(pl.Float64), {})
        if column.name not in self._numbers:
            self._numbers[column.name] = self._parse(column)
        return self._numbers[column.name]

    def _parse(self, column: pl.Series) -> Numbers:
        text, values = column, self._plain.get(key(column.name))
        if values is not None and values.null_count() == text.null_count() and self._decimal != ",":
            return Numbers(values, {})
        text = column.cast(pl.String)
        usual = text.str.replace_many({".": "?", ",": "."}) if self._decimal == "," else text
        values = usual.str.strip_chars().cast(pl.Float64, strict=False)
        numbers, words = {}, {}
        for cell, count in text.filter(values.is_null()).drop_nulls().alias("cell").value_counts().iter_rows():
            if (number := parse_number(cell, self._decimal)) is not None:
                numbers[cell] = number
            elif clean(cell).lower() not in self.missing:
                words[cell] = count
        if words and all(parse_number(word, ",") is not None for word in words):
            problem = 'may be a fraction or thousands. Set decimal = "," or decimal = "." in homeroom.toml.'
            self.refuse(text, text.is_in(list(words)), problem)
        if numbers:
            values = values.fill_null(text.replace_strict(numbers, default=None, return_dtype=pl.Float64))
        return Numbers(values, words)


def by_key(columns: Iterable[pl.Series], source: str) -> dict[str, pl.Series]:
    found: dict[str, pl.Series] = {}
    for column in columns:
        if key(column.name) in found:
            raise HomeroomError(f"{source} has two columns called {column.name!r}. Rename or remove one.")
        found[key(column.name)] = column
    return found


def frame_sheet(frame: Any, source: str, settings: Settings) -> Sheet:
    """The sheet of a polars or pandas frame, whose rows are counted from 1."""
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
    elif hasattr(frame, "reset_index") and hasattr(frame, "columns"):
        columns = _pandas_columns(frame)
    else:
        raise HomeroomError(f"{source} is a {type(frame).__name__}. Pass a polars or pandas DataFrame, or a path.")
    check_shape(source, len(frame), len(columns))
    return Sheet(
        source, by_key((_flat(column, source) for column in columns), source), range(1, len(frame) + 1), settings
    )


def index_is_data(frame: Any) -> bool:
    """Whether a pandas frame's index is one more column."""
    index = frame.index
    return (any(index.names) or index.dtype.kind == "M") and not set(index.names) & set(frame.columns)


def _pandas_columns(frame: Any) -> list[pl.Series]:
    if index_is_data(frame):
        frame = frame.reset_index()
    # A column of objects may mix text and numbers, as a file's may.
    return [
        pl.Series(str(name), column.astype("string") if column.dtype in (object, complex) else column)
        for name, column in frame.items()
    ]


def _flat(column: pl.Series, source: str) -> pl.Series:
    """A column of text, numbers, truths or times, without spaces around its name."""
    dtype, name = column.dtype, column.name.strip() or "row"
    if dtype.is_numeric():
        pass
    elif dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    elif dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
        longest = max(map(len, filter(None, column.to_list())), default=0) if len(column) < 64 else _longest(column)
        check_size(f"{source}, column {name!r},", "characters in one cell", longest)
    elif not (dtype.is_temporal() or dtype in (pl.Boolean, pl.Null)):
        raise HomeroomError(f"{source}, column {name!r} holds {dtype}. Give each cell one number or text, or drop it.")
    return column if name == column.name else column.alias(name)


def _longest(column: pl.Series) -> int:
    return column.str.len_chars().max() or 0  # type: ignore[return-value]
