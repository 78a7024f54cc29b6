"""From a file's bytes to its text: compression, encoding and line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from a3c_envs.prices.errors import FileProblem
from a3c_envs.prices.names import role_of

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_CODE_PAGES = (
    *("cp1252", "cp1250", "iso8859-2", "cp1251", "koi8-r", "cp866"),
    *("cp932", "euc-jp", "cp949", "gb18030", "cp950", "mac-roman"),
)
_NOT_TEXT = {b"\xd0\xcf\x11\xe0": "an Excel workbook", b"PAR1": "a Parquet file", b"%PDF": "a PDF"}
_FULL_WIDTH_DIGITS = {0xFF10 + digit: str(digit) for digit in range(10)}


class Decoded(NamedTuple):
    text: str
    guessed_encoding: str | None
    """Set when nothing in the file confirmed the encoding."""


def read_text(file: Path, encoding: str | None) -> Decoded:
    """The file's text, with `\\n` line ends."""
    data = _read_bytes(file)
    for start, kind in _NOT_TEXT.items():
        if data.startswith(start):
            raise FileProblem(f"this is {kind}; save it as CSV")
    text, guessed = _decode(data, encoding)
    text = text.rstrip("\0\x1a")  # Padding, and the end-of-file mark of DOS.
    if "\0" in text:
        raise FileProblem("this is not a text file; save it as CSV, or set data.encoding")
    if "\r" in text:
        # A CSV writer on Windows that is given a text-mode file doubles the CR.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = text.replace("\ufeff", "")  # Joined files have a mark at each seam.
        if re.search("[\uff10-\uff19]", text):
            text = text.translate(_FULL_WIDTH_DIGITS)
    if not text or text.isspace():
        raise FileProblem("the file is empty")
    if re.match(r'\s*(<!doctype|<html|<\?xml|\{\s*"|\[\s*[\[{])', text, re.IGNORECASE):
        raise FileProblem("this is a web page, XML or JSON, not a table; download the prices as CSV")
    return Decoded(text, guessed)


def _read_bytes(file: Path) -> bytes:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise FileProblem(error.strerror or str(error)) from None
    try:
        if data.startswith(b"\x1f\x8b"):
            return gzip.decompress(data)
        if re.match(rb"BZh\d1AY", data):
            return bz2.decompress(data)
        if data.startswith(b"\xfd7zXZ"):
            return lzma.decompress(data)
        if data.startswith(b"PK\x03\x04"):
            return _unzip(data)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise FileProblem(f"the compressed file is damaged or cut short ({error})") from None
    return data


def _unzip(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if "[Content_Types].xml" in names or "content.xml" in names:
            raise FileProblem("this is a spreadsheet workbook; save it as CSV")
        if len(names) != 1:
            raise FileProblem(f"the archive holds {len(names)} files; unpack it and give the folder")
        return archive.read(names[0])


def _decode(data: bytes, encoding: str | None) -> Decoded:
    # A mark outranks data.encoding, so that one key can serve a folder of mixed files.
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), encoding)
    head = data[:400]
    if encoding is None and head.count(0) > len(head) // 4:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        return Decoded(data.decode(encoding or "utf-8"), None)
    except LookupError:
        raise FileProblem(f"data.encoding={encoding} is not a text encoding") from None
    except UnicodeDecodeError as error:
        if encoding:
            line = data.count(b"\n", 0, error.start) + 1
            raise FileProblem(f"the text is not valid {encoding}; check data.encoding", line) from None
    return _decode_by_header(data)


def _decode_by_header(data: bytes) -> Decoded:
    """Most code pages decode anything, so take the one that yields the most known column names."""
    known = {name: _known_names(data[:8192].decode(name, "replace")) for name in ("utf-8", *_CODE_PAGES)}
    best = max(_CODE_PAGES, key=known.__getitem__)
    if known["utf-8"] > known[best]:  # UTF-8 with a stray byte.
        return Decoded(data.decode("utf-8", "replace"), None)
    return Decoded(data.decode(best, "replace"), None if known[best] > known["utf-8"] else best)


def _known_names(head: str) -> int:
    cells = set(re.split(r'[,;\t|"\r\n]', head))
    # Only these can tell code pages apart. Mojibake is mostly symbols, which name matching would overlook.
    return sum(role_of(cell) is not None for cell in cells if not cell.isascii() and _is_words(cell))


def _is_words(cell: str) -> bool:
    return all(character.isascii() or character.isalpha() or character in "\uff08\uff09" for character in cell)
