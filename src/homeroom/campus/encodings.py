"""Which encoding a file's bytes are in."""

import codecs
import re
from collections import deque
from itertools import islice

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "gb18030", "cp1252"]  # held to a few, or GBK passes for Big5
_RUN = re.compile(rb"[\x80-\xff]+")
_CHINESE = re.compile(rb"([\xa1-\xa3\xb0-\xf7][\xa1-\xfe])+")  # GB2312's signs and characters
_STRAY = re.compile("[\u0100-\u036f\u0460-\u05ff]+")  # accents and phonetic or archaic letters: no word by themselves


def detect_encoding(data: bytes) -> str:
    """chardet's answer, but for files with too few letters outside ASCII for its statistics."""
    if is_utf8(data):
        return "utf-8"
    import chardet

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"] or "utf-8"
    rival = codecs.lookup(found).name
    return "gb18030" if rival in ("utf-8", "cp1252") and _is_chinese(data, rival) else found


def is_utf8(data: bytes) -> bool:
    if b"\0" in data[:1000]:  # as in UTF-16
        return False
    if data.isascii():
        return True
    try:  # in pieces, so that a large file is never held as text too
        deque(codecs.iterdecode((data[at : at + 2**16] for at in range(0, len(data), 2**16)), "utf-8"), 0)
    except UnicodeError:
        return False
    return not _is_chinese(data, "utf-8")


def _is_chinese(data: bytes, rival: str) -> bool:
    """Whether all that is not ASCII spells Chinese in GBK, and some of it makes no word in the `rival` encoding."""
    nonsense = False
    for run in islice(_RUN.finditer(data), 1000):
        if not _CHINESE.fullmatch(run[0]):
            return False
        text = run[0].decode(rival, errors="replace")
        letters = data[max(run.start() - 1, 0) : run.start()].isalpha() + data[run.end() : run.end() + 1].isalpha()
        if rival == "utf-8":
            if not _STRAY.fullmatch(text) or (letters and text < "\u0370"):  # an accent belongs beside a letter
                return False
            nonsense = True
        else:  # as in Größe and INFORMAÇÃO
            nonsense |= not (text.isalpha() and letters >= (1 if text.islower() else 2))
    return nonsense
