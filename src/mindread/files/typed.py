"""Formats that store numbers as numbers, each read by its library: workbooks, SPSS, Stata and Parquet."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mindread.files import sheet
from mindread.files.cells import key, tidy
from mindread.files.sheet import Dialect, Sheet, check_size, choose, columns_sheet, find_header, grid_sheet, text_of
from mindread.runtime.errors import MindreadError


@contextmanager
def library_reading(path: Path, kind: str) -> Iterator[None]:
    """Turn the dozen kinds of error that a library raises for a damaged file into one line."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and objects that are not read
            yield
    except (MindreadError, ImportError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        raise MindreadError(f"{path} is damaged, or not {kind}. Save it again, or as CSV.") from error


def sheet_titles(path: Path, content: bytes) -> list[str]:
    with library_reading(path, "an xlsx workbook"):
        return list(_worksheets(path, content))


def read_workbook(path: Path, content: bytes, wanted: set[str], title: str | None) -> Sheet:
    def rows(worksheet: Any) -> Iterator[list[str]]:
        worksheet.reset_dimensions()  # some programs state them wrongly
        return (list(map(text_of, row)) for row in worksheet.iter_rows(values_only=True))

    with library_reading(path, "an xlsx workbook"):
        worksheets = _worksheets(path, content)
        named = set() if sheet.by_number(wanted) else wanted
        fits = {name: find_header(rows(worksheet), named)[0] for name, worksheet in worksheets.items()}
        found, size = [], 0
        for row in rows(worksheets[choose(path, "sheets", fits, named, title)]):
            found.append(row)
            size += len(row)
            if size > sheet.MAX_CELLS or len(found) > sheet.MAX_ROWS:
                check_size(path, rows=len(found), cells=size)
    return grid_sheet(found, wanted)


def _worksheets(path: Path, content: bytes) -> dict[str, Any]:
    import openpyxl

    check_size(path, bytes=sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    return {worksheet.title: worksheet for worksheet in book.worksheets}


def read_statistics(path: Path, content: bytes, is_stata: bool) -> Sheet:
    """A column whose values all have labels is read as those labels. What the file declares missing is missing."""
    import pyreadstat

    read: Any = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    with library_reading(path, "a Stata file" if is_stata else "an SPSS file"):
        _, about = read(io.BytesIO(content), metadataonly=True, output_format="dict")
        check_size(path, rows=about.number_rows or 0, cells=(about.number_rows or 0) * about.number_columns)
        columns, about = read(io.BytesIO(content), output_format="dict")
    codes = {}
    for name, labels in about.variable_value_labels.items():
        present = {value for value in columns[name] if value is not None and value == value and value != ""}
        if present <= labels.keys() and len({key(labels[value]) for value in present}) == len(present):
            columns[name] = [labels[value] if value in present else None for value in columns[name]]
            codes[key(name)] = {key(labels[value]): tidy(str(value)) for value in present}
    return columns_sheet(path, columns)._replace(dialect=Dialect(value_codes=codes))


def read_parquet(path: Path, content: bytes) -> Sheet:
    from arro3.io import read_parquet

    with library_reading(path, "a Parquet file"):
        if not content.startswith(b"PAR1") or not content.endswith(b"PAR1"):
            raise ValueError("no footer")  # the library would print a panic as well
        batches = read_parquet(io.BytesIO(content))
        names = batches.schema.names
        columns: list[list[Any]] = [[] for _ in names]
        for batch in batches:
            n_rows = len(columns[0]) + batch.num_rows
            check_size(path, rows=n_rows, cells=n_rows * len(names))
            for cells, array in zip(columns, batch.columns, strict=True):
                cells += array.to_pylist()
    unnamed = {"__index_level_0__": ""}  # pandas's index
    return columns_sheet(path, {unnamed.get(name, name): cells for name, cells in zip(names, columns, strict=True)})
