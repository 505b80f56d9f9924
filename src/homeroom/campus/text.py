"""From a file's bytes to its text."""

import codecs
import gzip
import re
import zlib
from itertools import islice
from pathlib import Path

from homeroom.campus.limits import check_size
from homeroom.errors import HomeroomError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "gb18030", "cp932", "cp1252"]  # held to a few, or each passes for another
_WORD = re.compile(rb"[\x80-\xff][\x40-\xff]*")
_MOST_WORDS = 10_000
# Western accents and Chinese as UTF-8 spells them. Other encodings hardly ever fill a line with these by chance.
_UTF8_LINE = re.compile(rb"(?m)^(?:[^\n\x80-\xff]*+(?:[\xc2\xc3][\x80-\xbf]|[\xe2-\xe9][\x80-\xbf]{2}))++[\0-\x7f]*?$")


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzipped."""
    chunks: list[bytes] = []
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            check_size(path, "bytes when unpacked", size := path.stat().st_size)
            while chunk := file.read(max(size, 2**16)):  # a plain file in one piece, which joining does not copy
                chunks.append(chunk)
                check_size(path, "bytes when unpacked", sum(map(len, chunks)))
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(path, error) from None
    return b"".join(chunks)


def unreadable(path: Path, error: BaseException) -> HomeroomError:
    if isinstance(error, OSError) and error.strerror:
        return HomeroomError(f"Cannot read {path}: {error.strerror}. Check its name and permissions.")
    reason = str(error).partition("\n")[0][:120]
    return HomeroomError(f"{path} is empty, damaged or not what its name says ({reason}). Export it again.")


def detect_encoding(data: bytes) -> str:
    """chardet's answer on the distinct words outside ASCII, since thousands of digits would swamp its statistics."""
    if data.isascii():
        return "utf-8"
    import chardet  # slow to import

    words = dict.fromkeys(word[0] for word in islice(_WORD.finditer(data), _MOST_WORDS))
    return codecs.lookup(chardet.detect(b" ".join(words), include_encodings=_ENCODINGS)["encoding"] or "utf-8").name


def read_text(path: Path, declared: str | None = None) -> tuple[bytes, str]:
    """The text as UTF-8, with every line ending in a line feed, and the encoding that the file is in."""
    data = read_bytes(path)
    encoding = codecs.lookup(declared).name if declared else detect_encoding(data)
    if not declared and not encoding.startswith("utf") and (line := _UTF8_LINE.search(data)):
        # Or one pupil's line in another encoding would garble everyone else's ids and categories.
        other = next(word for word in _WORD.finditer(data) if not _UTF8_LINE.match(word[0]))
        raise HomeroomError(
            f"{path} mixes encodings: line {_line(data, line.start())} is UTF-8, and line "
            f"{_line(data, other.start())} is not. Save the whole file as UTF-8, or set `encoding`."
        )
    try:
        text = data if encoding == "utf-8" and data.isascii() else data.decode(encoding).encode()
    except UnicodeError as error:
        where = f"line {_line(data, getattr(error, 'start', 0))},"
        raise HomeroomError(f"{path}, {where} is not {encoding} text. Save it as UTF-8, or set `encoding`.") from None
    text = text.removeprefix(codecs.BOM_UTF8)
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text, encoding.removesuffix("-sig")


def _line(data: bytes, position: int) -> int:
    return data.count(b"\n", 0, position) + 1
