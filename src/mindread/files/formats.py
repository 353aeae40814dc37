"""The rows of one file, whatever its format."""

import gzip
import re
import zlib
from pathlib import Path

from mindread.files import sheet
from mindread.files.delimited import read_delimited
from mindread.files.logs import read_eprime, read_json
from mindread.files.matlab import read_matlab
from mindread.files.sheet import Sheet, check_size
from mindread.files.typed import read_parquet, read_statistics, read_workbook
from mindread.runtime.errors import MindreadError

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".json", ".jsonl", ".ndjson")
BINARY_SUFFIXES = (".mat", ".sav", ".zsav", ".dta", ".parquet", ".pq")
"""Labs keep these beside an export of the same trials, so in a folder they are read only if there is none."""
WORKBOOKS = (".xlsx", ".xlsm")


def has_suffix(path: Path, suffixes: str | tuple[str, ...]) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(suffixes)


def split_title(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx#data` is one sheet of a workbook, and `session.mat#results` one variable."""
    named = re.fullmatch(r"(?is)(.*?\.(?:xlsx|xlsm|mat)(?:\.gz)?)#(.+)", str(path))
    return (Path(named[1]), named[2]) if named and Path(named[1]).is_file() else (path, None)


def read_sheets(path: Path, wanted: set[str]) -> list[Sheet]:
    """Read a file where it shows most of the `wanted` column keys. There is one sheet, or one for each person's run."""
    path, title = split_title(path)
    content = read_bytes(path)
    if has_suffix(path, WORKBOOKS):
        return [read_workbook(path, content, wanted, title)]
    if has_suffix(path, ".mat"):
        return [read_matlab(path, wanted, title)]
    if has_suffix(path, (".sav", ".zsav", ".dta")):
        return [read_statistics(path, content, is_stata=has_suffix(path, ".dta"))]
    if has_suffix(path, (".parquet", ".pq")):
        return [read_parquet(path, content)]
    text, encoding = _decoded(content)
    if "\0" in text[:8] or text.count("\0", 0, 1000) > 10:
        raise MindreadError(f"{path} is not a table that can be read. Save it as CSV (UTF-8), TSV, xlsx or JSON.")
    if has_suffix(path, (".json", ".jsonl", ".ndjson")) or re.match(r'\s*(\[\s*)*\{\s*"', text):
        sheets = read_json(path, text, wanted)
    elif re.match(r"\s*\*\*\* Header Start \*\*\*", text):
        sheets = read_eprime(path, text, wanted)
    else:
        sheets = [read_delimited(path, text, wanted)]
    is_unicode = encoding.startswith(("utf", "ascii"))
    return [each._replace(dialect=each.dialect._replace(is_unicode=is_unicode)) for each in sheets]


def read_bytes(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.name.lower().endswith(".gz") else path.open("rb") as file:
            content = file.read(sheet.MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or not a gzip file"
        raise MindreadError(f"Cannot read {path}: {reason}.") from error
    check_size(path, bytes=len(content))
    return content


def decode(content: bytes) -> str:
    """The text of a file as Windows, spreadsheets or anything else saved it."""
    return _decoded(content)[0]


def _decoded(content: bytes) -> tuple[str, str]:
    from bs4 import UnicodeDammit

    if not content:
        return "", "utf-8"
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text = (decoded.unicode_markup or "").replace("\ufeff", "")  # files that were pasted together have a mark each
    return text, decoded.original_encoding or ""
