"""One file or frame as named columns, before they have types or roles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import polars as pl

from homeroom.campus.cells import MISSING, clean, parse_number
from homeroom.campus.limits import check_shape, check_size
from homeroom.campus.names import key, listing
from homeroom.campus.settings import FILE_NAME, UNDECLARED, Settings, TaskSettings
from homeroom.errors import HomeroomError

Dialect = dict[str, Any]  # the facts that only a whole file can prove, each under the setting that declares it

# By decimal mark: numbers that can be read in one way only, and those that may be a fraction or thousands.
_PROOF = {
    mark: rf"^\D*((\d{{4,}}|0|\d+([{other}\s]\d{{3}})+)[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}})"
    rf"|\d{{1,3}}([{other}]\d{{3}}){{2,}})\D*$"
    for mark, other in (".,", ",.")
}
_AMBIGUOUS = {mark: rf"^\D*[1-9１-９]\d{{0,2}}[{mark}]\d{{3}}\D*$" for mark in ".,"}
_SET_DECIMAL = f'Set decimal = "," or decimal = "." in {FILE_NAME}.'


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers."""

    values: pl.Series  # Float64, null where a cell is missing or a word
    words: dict[str, int]  # the cells that are neither numbers nor missing, and how often each occurs
    plain: bool = True  # whether every cell is spelt as Python spells a number


@dataclass
class Sheet:
    source: str
    columns: dict[str, pl.Series]  # by key; a series has the name that the file spelt
    rows: Sequence[Any]  # what messages call each row: its number in the file
    settings: Settings
    notes: list[str] = field(default_factory=list)
    dialect: Dialect = field(default_factory=dict)
    times: pl.Series | None = None  # this and the next are for pivoted tables
    held: dict[str, pl.Series] = field(default_factory=dict)
    guessed: bool = False  # the names are a row of a file that was taken for its header
    room: str = ""
    owner: str | None = None  # whom the file is named after, if it is one of a folder's
    failed: dict[str, pl.Series] = field(default_factory=dict, init=False)  # by feature: the rows with a failure's code
    _numbers: dict[tuple[str, str], Numbers] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns.values()]

    def get(self, name: str | None) -> pl.Series | None:
        return None if name is None else self.columns.get(key(name))

    def without(self, rows: pl.Series, note: str) -> Sheet:
        columns = {name: column.filter(~rows) for name, column in self.columns.items()}
        kept = pl.Series(self.rows).filter(~rows).to_numpy()
        return replace(self, columns=columns, rows=kept, notes=[*self.notes, f"{note}: {rows.sum():,}"])  # type: ignore[arg-type]

    def cell(self, column: pl.Series, where: pl.Series) -> str:
        """The place and text of the first cell of `column` where that is true."""
        at = where.arg_true()[0]
        return f"row {self.rows[at]}, column {column.name!r}: {str(column[at])[:60]!r}"

    def refuse(self, column: pl.Series, wrong: pl.Series, problem: str) -> NoReturn:
        raise HomeroomError(f"{self.source}, {self.cell(column, wrong)} {problem}")

    @cached_property
    def missing(self) -> frozenset[str]:
        return MISSING | {clean(text).lower() for text in self.settings.missing}

    def settle_decimal(self, columns: Iterable[pl.Series]) -> None:
        """Find the decimal mark of these columns of numbers, which only a cell such as `1,250` needs.

        A cell can prove the mark or stop the reading. It can never change how another cell would have been read.
        """
        if not (texts := [column for column in columns if column.dtype == pl.String]):
            return
        if self.settings.decimal:
            self.dialect["decimal"] = self.settings.decimal
            return
        # Semicolons are the separator where the comma is the decimal mark. Elsewhere `1.250` is taken as it stands.
        presumed = self.dialect.get("separator") != ";"
        if presumed and all(self.numbers(column).plain for column in texts):
            self.dialect["decimal"] = "."
            return
        doubts, proofs = (self._first_cells(texts, patterns) for patterns in (_AMBIGUOUS, _PROOF))
        point = proofs.get(".") or (doubts.get(".") if presumed else None)
        if doubts and point and "," in proofs:
            raise HomeroomError(
                f"{self.source} disagrees on its decimal mark: {proofs[',']} has a comma, and {point} a point. "
                f"Correct one of them, or say how {next(iter(doubts.values()))} is meant. {_SET_DECIMAL}"
            )
        if not proofs and (doubt := doubts.get(",") or (None if presumed else doubts.get("."))):
            raise HomeroomError(f"{self.source}, {doubt} may be a fraction or thousands. {_SET_DECIMAL}")
        if len(proofs) == 1 or doubts:
            self.dialect["decimal"] = next(iter(proofs), ".")

    def _first_cells(self, texts: list[pl.Series], patterns: dict[str, str]) -> dict[str, str]:
        found = {}
        for mark, pattern in patterns.items():
            for text in texts:
                if (fits := text.str.contains(pattern)).any():
                    found[mark] = self.cell(text, fits)
                    break
        return found

    def numbers(self, column: pl.Series) -> Numbers:
        if (dtype := column.dtype).is_numeric() or dtype in (pl.Boolean, pl.Null):
            return Numbers(column if dtype == pl.Float64 else column.cast(pl.Float64), {})
        decimal = self.settings.decimal or self.dialect.get("decimal", ".")
        if (column.name, decimal) not in self._numbers:
            self._numbers[column.name, decimal] = self._parse(column.cast(pl.String), decimal)
        return self._numbers[column.name, decimal]

    def _parse(self, text: pl.Series, decimal: str) -> Numbers:
        values = text.cast(pl.Float64, strict=False)
        plain = values.null_count() == text.null_count()
        if plain and decimal == ".":
            return Numbers(values, {})
        thousands = rf"^([-+]?[1-9]\d{{0,2}})[{'.' if decimal == ',' else ','}](\d{{3}})$"
        usual = text.str.strip_chars().str.replace(thousands, "${1}${2}").str.replace(",", ".", literal=True)
        values, numbers, words = usual.cast(pl.Float64, strict=False), {}, {}
        for cell, count in text.filter(values.is_null()).drop_nulls().alias("cell").value_counts().iter_rows():
            if (number := parse_number(cell, decimal)) is not None:
                numbers[cell] = number
            elif clean(cell).lower() not in self.missing:
                words[cell] = count
        if numbers:
            values = values.fill_null(text.replace_strict(numbers, default=None, return_dtype=pl.Float64))
        return Numbers(values, words, plain)


def by_key(columns: Iterable[pl.Series], source: str) -> dict[str, pl.Series]:
    found: dict[str, pl.Series] = {}
    for column in columns:
        if (name := key(column.name)) in found:
            raise HomeroomError(f"{source} has two columns called {column.name!r}. Rename or remove one.")
        found[name] = column
    return found


def frame_sheet(frame: Any, source: str, settings: Settings, declared: TaskSettings = UNDECLARED) -> Sheet:
    """The sheet of a polars or pandas frame, whose rows are counted from 1."""
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
    elif hasattr(frame, "reset_index") and hasattr(frame, "columns"):
        columns = _pandas_columns(frame)
    else:
        raise HomeroomError(f"{source} is a {type(frame).__name__}. Pass a polars or pandas DataFrame, or a path.")
    check_shape(source, len(frame), len(columns))
    ignored, flat, nested = set(map(key, declared.ignore)), [], []
    for column in columns:
        if (cells := _flat(column, source, limited=not ignored or key(column.name) not in ignored)) is not None:
            flat.append(cells)
        elif key(column.name) not in ignored:
            nested.append(column.name)
    notes = [f"columns of lists or records, left out: {listing(nested)}"] if nested else []
    return Sheet(source, by_key(flat, source), range(1, len(frame) + 1), settings.under(declared), notes)


def _pandas_columns(frame: Any) -> list[pl.Series]:
    index = frame.index
    if (any(index.names) or index.dtype.kind == "M") and not set(index.names) & set(frame.columns):
        frame = frame.reset_index()
    return [_pandas_column(str(name), column) for name, column in frame.items()]


def _pandas_column(name: str, column: Any) -> pl.Series:
    if getattr(column.dtype, "char", None) == "d":  # NumPy's floats, for which the general way takes ten times as long
        return pl.Series(name, column.to_numpy(copy=True), nan_to_null=True)
    if getattr(column.dtype, "tz", None) and column.dt.tz.utcoffset(None):  # polars knows zones by name only
        column = column.dt.tz_convert("UTC")
    # A column of objects may mix text and numbers, as a file's may.
    return pl.Series(name, column.astype("string") if column.dtype in (object, complex) else column)


def _flat(column: pl.Series, source: str, *, limited: bool) -> pl.Series | None:
    """A column of text, numbers, truths or times, without spaces around its name. None for any other."""
    dtype, spelt = column.dtype, column.name
    name = spelt.strip() or "row"
    if dtype.is_numeric():
        pass
    elif dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    elif dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary):
        column = column.bin.encode("hex") if dtype == pl.Binary else column.cast(pl.String)
        longest = max(map(len, filter(None, column.to_list())), default=0) if len(column) < 64 else _longest(column)
        check_size(f"{source}, column {name!r},", "characters in one cell", longest * limited)
    elif not (dtype.is_temporal() or dtype in (pl.Boolean, pl.Null)):
        return None
    return column if name == spelt else column.alias(name)


def _longest(column: pl.Series) -> int:
    return column.str.len_chars().max() or 0  # type: ignore[return-value]
