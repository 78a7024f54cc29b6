"""Open a file of any format as sheets, which hold either text or cells that already have types."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import pandas as pd

from a3c_envs.prices.errors import FileProblem, NoPrices, PriceError
from a3c_envs.prices.json_tables import sheets_of_json
from a3c_envs.prices.options import ReadOptions
from a3c_envs.prices.table import Sheet, TextSheet, TypedSheet

OTHER_FORMATS = (".parquet", ".pq", ".feather", ".arrow", ".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl")
"""The formats besides delimited text. In a folder such a file may be anything, so one without prices is skipped."""
Frames = pd.DataFrame | Mapping[str, pd.DataFrame]
UNNAMED = "prices"
"""The ticker of a DataFrame that names none."""
# The encodings that chardet chooses among. Big5 and Mac Roman are left out, since they would displace commoner ones.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1250", "iso8859-2", "cp1254"),
    *("cp1251", "koi8-r", "cp866", "cp932", "euc-jp", "cp949", "gb18030"),
)
_ENCODING_BYTES = 200
_DECOMPRESS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_READ_FRAME: dict[bytes, Any] = {b"PAR1": pd.read_parquet, b"ARROW1": pd.read_feather, b"FEA1": pd.read_feather}


def frames_by_ticker(frames: Frames) -> dict[str, pd.DataFrame]:
    """Return the DataFrames by ticker. A lone DataFrame has the key ""."""
    given = frames.items() if isinstance(frames, Mapping) else [("", frames)]
    named = {str(name): _as_frame(each) for name, each in given}
    if not named or not all(isinstance(frame, pd.DataFrame) for frame in named.values()):
        raise PriceError("data: give a DataFrame, or a dict with one for each ticker")
    return named


def _as_frame(given: Any) -> Any:
    """Turn a Series into a DataFrame of closes, and return anything else as it is."""
    return given.to_frame("Close" if given.name is None else given.name) if isinstance(given, pd.Series) else given


def sheets_in(file: Path, options: ReadOptions) -> dict[str, Sheet]:
    """Return the file's sheets by title. The title is "" where the format has none."""
    try:
        if parts := parquet_parts(file):
            return {"": TypedSheet.of(_partitioned(file, parts, options))}
        return _sheets(file.open("rb"), options)
    except FileProblem:
        raise
    except Exception as error:  # Each library has errors of its own.
        kind = NoPrices if file.suffix.lower() in OTHER_FORMATS else FileProblem
        cause = "not valid JSON" if isinstance(error, json.JSONDecodeError) else "cannot be read"
        raise kind(getattr(error, "strerror", None) or f"it is damaged, or {cause} ({error})") from None


def parquet_parts(folder: Path) -> list[Path]:
    """Return the files of a table that is partitioned into folders such as `Ticker=ACME`, or none if it is not one."""
    return sorted(file for ending in ("parquet", "pq") for file in folder.glob(f"*=*/**/[!._]*.{ending}"))


def _partitioned(folder: Path, parts: list[Path], options: ReadOptions) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.dataset  # few runs need it, and it takes time and memory

    _check_size(sum(part.stat().st_size for part in parts), options)
    # The folders' values are read as text, so that the ticker 0123 keeps its zero.
    keys = [(name.partition("=")[0], pa.string()) for name in parts[0].relative_to(folder).parts if "=" in name]
    scheme = pyarrow.dataset.partitioning(pa.schema(keys), flavor="hive")
    dataset = pyarrow.dataset.dataset(list(map(str, parts)), partitioning=scheme, partition_base_dir=str(folder))
    frame: pd.DataFrame = dataset.to_table().to_pandas()
    return frame.reset_index(drop=True) if frame.index.dtype.kind == "i" and not frame.index.name else frame


def _check_size(size: int, options: ReadOptions) -> None:
    if size > options.max_megabytes * 1e6:
        raise FileProblem(
            f"it holds over {options.max_megabytes:,g} MB; raise data.max_megabytes, if the memory allows"
        )


def _sheets(stream: IO[bytes], options: ReadOptions) -> dict[str, Sheet]:
    """Tell the format by the first bytes, and do the same for what a compressed file holds."""
    limit, members = int(options.max_megabytes * 1e6), {}
    with stream:  # Seeking measures a large file without memory, however far a small archive unpacks.
        size = len(data := stream.read(10**8))
        size = size if size < 10**8 else stream.seek(limit) + len(stream.read(1))
        data = stream.read() if 10**8 <= size <= limit and stream.seek(0) == 0 else data
    if data.startswith(b"PK\x03\x04") and size <= limit:
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = {each.filename: each.file_size for each in archive.infolist() if not each.is_dir()}
        members = {name: unpacked for name, unpacked in members.items() if "__MACOSX" not in name}
    _check_size(max(size, sum(members.values())), options)
    if data.startswith(b"\xd0\xcf\x11\xe0") or {"[Content_Types].xml", "content.xml"} & set(members):
        book = pd.read_excel(io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="calamine")
        return {name: TypedSheet.of_cells([], cells) for name, cells in book.items() if len(cells)}
    if len(members) > 1:
        raise FileProblem(f"the archive holds {len(members)} files; unpack it and give the folder")
    if members:
        return _sheets(archive.open(min(members)), options)
    for start in filter(data.startswith, _DECOMPRESS):
        return _sheets(_DECOMPRESS[start](io.BytesIO(data)), options)
    for start in filter(data.startswith, _READ_FRAME):
        return {"": TypedSheet.from_file(_READ_FRAME[start](io.BytesIO(data)))}
    return _sheets_of_text(data.decode(options.encoding or _encoding_of(data), "backslashreplace"))


def _encoding_of(data: bytes) -> str:
    if (start := data[:_ENCODING_BYTES]).isascii() and b"\0" not in start:
        return "utf-8"  # chardet would take a fifth of a second to load its models, and has nothing to go on
    import chardet

    return chardet.detect(data, max_bytes=_ENCODING_BYTES, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _sheets_of_text(text: str) -> dict[str, Sheet]:
    text = text.replace("\ufeff", "").rstrip("\0\x1a")  # Concatenated files keep their BOMs, and DOS ends with ^Z.
    if not text.strip():
        raise FileProblem("the file is empty")
    if "\0" in text or re.match(r"\s*(<!doctype|<html|<table|<\?xml|%PDF)", text, re.IGNORECASE):
        raise FileProblem("this is a web page or a binary file, not a table; save it as CSV, or set data.encoding")
    if re.match(r'\s*((//|```).*\n\s*)?(\{\s*"|\[\s*[\[{\]])', text):  # A comment is no reason to take it for CSV.
        lines = text.strip().splitlines()
        is_by_line = len(lines) > 1 and all(re.fullmatch(r"\s*(\{.*\}|\[.*\]|)\s*", line) for line in lines)
        return {**sheets_of_json(json.loads(f"[{','.join(filter(str.strip, lines))}]" if is_by_line else text))}
    return {"": TextSheet(text)}
