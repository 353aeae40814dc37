"""A file's ending must not promise a format that it does not have."""

from pathlib import Path

from mindread.runtime.errors import OutputError

_WRITTEN = {
    "table": [".tsv", ".csv", ".xlsx", ".txt", ".tab"],
    "result": [".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".hdf5", ".hdf"],
    "report": [".html", ".htm"],
}
_OTHERS = {
    "spreadsheets": "xls xlsm xlsb xlt xltx xltm ods fods numbers gsheet psv ssv",
    "statistics": "sav zsav por dta sas7bdat xpt rds rda rdata mat jasp omv jmp arff",
    "data": "json jsonl ndjson xml yaml yml toml parquet pq feather arrow ipc orc avro db sqlite sqlite3 sql zarr dbf",
    "Python": "pkl pickle joblib npy npz pt py ipynb",
    "archives": "gz gzip bz2 xz lzma lz4 zst zip 7z rar tar tgz",
    "documents": "pdf doc docx odt rtf ppt pptx md rmd qmd rst tex xhtml mht mhtml epub",
    "pictures": "png jpg jpeg gif svg tif tiff bmp webp eps ps",
    "brain images": "nii gii img hdr mgh mgz mnc dcm",
}
_KNOWN = {f".{ending}" for group in _OTHERS.values() for ending in group.split()}.union(*_WRITTEN.values())


def check_ending(path: str | Path, what: str) -> None:
    """Refuse the ending of another format for a table, result or report. One that names no format, like .v2, passes."""
    ending = Path(path).suffix.lower()
    if ending in _KNOWN and ending not in _WRITTEN[what]:
        usual = ".tsv, .csv or .xlsx" if what == "table" else _WRITTEN[what][0]
        raise OutputError(f"Cannot write {path}: mindread writes no {what} as {ending}. End the name with {usual}.")
