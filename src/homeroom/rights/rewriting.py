"""A file's content without some of its rows, and otherwise as it was."""

import csv
import gzip
import io
import posixpath
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import polars as pl

from homeroom.campus.sheet import Sheet
from homeroom.campus.text import detect_encoding, read_bytes
from homeroom.errors import HomeroomError

_MARKED = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be", b"\xef\xbb\xbf": "utf-8"}  # these keep the mark as text
_CODECS = {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4"}  # from the metadata's names to the writer's
_ROW = re.compile(rb'<(?:\w+:)?row\b[^>]*?\br="(\d+)"[^>]*?(?:/>|>.*?</(?:\w+:)?row>)', re.DOTALL)
_SHARED = re.compile(rb"<((?:\w+:)?si)\b[^>]*?(?:/>|>.*?</\1>)", re.DOTALL)
_SHARED_USE = re.compile(rb'\bt="s"[^>/]*>\s*<(?:\w+:)?v>(\d+)<')


@dataclass(frozen=True)
class Cut:
    """What is to go from one table."""

    sheet: Sheet
    rows: pl.Series  # true for each row that goes
    renames: dict[str, str]  # cells of the rows that stay, such as a borrowed device's id, and what they become
    page: str = ""  # in a workbook
    stand_ins: Mapping[int, list[list[str]]] = field(default_factory=dict)  # in a list, the rows that replace each
    found: frozenset[str] = frozenset()  # the digests of the people who have rows here
    perhaps: frozenset[str] = frozenset()  # and of those whom other rows may be about

    @property
    def numbers(self) -> list[int]:
        """Of the rows that go, counted from 1 in the file."""
        return pl.Series(self.sheet.rows, dtype=pl.Int64).filter(self.rows).to_list()

    @property
    def removed(self) -> pl.DataFrame:
        return pl.DataFrame(list(self.sheet.columns.values())).filter(self.rows)


def rewritten(path: Path, cuts: list[Cut]) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return _workbook(path, cuts)
    if suffix == ".parquet":
        return _parquet(path, cuts[0])
    content = _text(path, cuts[0])
    return gzip.compress(content, mtime=0) if suffix == ".gz" else content


def decoded(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the encoding that turns it back into these bytes."""
    encoding = next((name for mark, name in _MARKED.items() if data.startswith(mark)), encoding)
    encoding = (encoding or detect_encoding(data)).lower().removesuffix("-sig")
    return data.decode(encoding, errors="replace"), encoding


def _text(path: Path, cut: Cut) -> bytes:
    """Whole lines are left out, so every other byte stays."""
    data = read_bytes(path)
    text, encoding = decoded(data, cut.sheet.dialect["encoding"])
    if text.encode(encoding, errors="replace") != data:
        raise _unsure(path)
    lines = list(io.StringIO(text, newline=""))
    plain = [line.removeprefix("\ufeff").rstrip("\r\n") for line in lines]
    separator = cut.sheet.dialect["separator"]
    reader = csv.reader((line + "\n" for line in plain), delimiter=separator, skipinitialspace=True)
    going, kept, first = dict(zip(cut.numbers, cut.removed.iter_rows(), strict=True)), [], 0
    for number, cells in enumerate(reader, 1):
        record, first = "".join(lines[first : reader.line_num]), reader.line_num
        if number not in going:
            kept.append(_renamed(record, cells, cut.renames, separator))
        elif _filled(cells) != _filled(going.pop(number)):
            raise _unsure(path)
        else:
            ending = record[len(record.rstrip("\r\n")) :] or "\n"
            csv.writer(rows := io.StringIO(), delimiter=separator, lineterminator=ending).writerows(
                cut.stand_ins.get(number, ())
            )
            kept.append(rows.getvalue())
    if going:
        raise _unsure(path)
    return "".join(kept).encode(encoding)


def _filled(cells: list[str] | tuple[str | None, ...]) -> list[str]:
    return [cell.strip() for cell in cells if cell and cell.strip()]


def _renamed(record: str, cells: list[str], renames: Mapping[str, str], separator: str) -> str:
    inside = rf'[^\s"{re.escape(separator)}]'
    for old, new in renames.items():
        if old.strip() in map(str.strip, cells):
            record = new.strip().join(re.split(f"(?<!{inside}){re.escape(old.strip())}(?!{inside})", record))
    return record


def _unsure(path: Path) -> HomeroomError:
    return HomeroomError(
        f"Cannot take rows out of {path} and be sure of the rest. Save it as a plain UTF-8 CSV, then try again."
    )


def _parquet(path: Path, cut: Cut) -> bytes:
    import pyarrow as pa  # type: ignore[import-untyped]
    from pyarrow import parquet

    with parquet.ParquetFile(io.BytesIO(path.read_bytes())) as file:
        table, codec = file.read().filter((~cut.rows).to_arrow()), file.metadata.row_group(0).column(0).compression
    for place, about in enumerate(table.schema):
        coded = pa.types.is_dictionary(about.type)
        plain = table[place].cast(about.type.value_type) if coded else table[place]
        if cut.renames and "string" in str(plain.type).partition("<")[0]:
            plain = pa.chunked_array([pl.Series(plain).replace(cut.renames).to_arrow().cast(plain.type)])
        if coded:  # its list of values, which polars copies into the metadata, would keep the id
            plain, about = plain.dictionary_encode().cast(about.type), about.remove_metadata()
        table = table.set_column(place, about, plain)
    parquet.write_table(table, content := io.BytesIO(), compression=_CODECS.get(codec, codec))
    return content.getvalue()


def _workbook(path: Path, cuts: list[Cut]) -> bytes:
    """Rows are emptied where they stand, so that formulas, formats and charts still point at the right cells."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    pages = _pages(parts)
    for cut in cuts:
        parts[pages[cut.page]] = _without_rows(parts[pages[cut.page]], set(cut.numbers), path)
    # Text is kept once, in a list that outlives its cells.
    used = {int(index) for part in pages.values() for index in _SHARED_USE.findall(parts[part])}
    renames = {f">{escape(old)}<": f">{escape(new)}<" for cut in cuts for old, new in cut.renames.items()}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            if name.endswith("sharedStrings.xml"):
                xml = _only(used, xml)
            if name.endswith("sharedStrings.xml") or name in pages.values():
                for old, new in renames.items():
                    xml = xml.replace(old.encode(), new.encode())
            # Excel rebuilds its list of formulas, but calls a file damaged if that names a cell which has gone.
            if name.endswith(("[Content_Types].xml", "workbook.xml.rels")):
                xml = re.sub(rb"<[^<>]*calcChain\.xml[^<>]*/>", b"", xml)
            if not name.endswith("calcChain.xml"):
                archive.writestr(name, xml)
    return content.getvalue()


def _without_rows(page: bytes, going: set[int], path: Path) -> bytes:
    if not going <= {int(row[1]) for row in _ROW.finditer(page)}:
        raise _unsure(path)
    return _ROW.sub(lambda row: b"" if int(row[1]) in going else row[0], page)


def _only(used: set[int], strings: bytes) -> bytes:
    places = iter(range(len(strings)))
    return _SHARED.sub(lambda text: text[0] if next(places) in used else b"<%s/>" % text[1], strings)


def _pages(parts: Mapping[str, bytes]) -> dict[str, str]:
    """The part of the archive that holds each sheet."""
    links = ElementTree.fromstring(parts["xl/_rels/workbook.xml.rels"])
    targets = {link.attrib["Id"]: posixpath.join("/xl", link.attrib["Target"])[1:] for link in links}
    return {
        sheet.attrib["name"]: targets[link]
        for sheet in ElementTree.fromstring(parts["xl/workbook.xml"]).iterfind(".//{*}sheet")
        for name, link in sheet.attrib.items()
        if name.endswith("}id")
    }
