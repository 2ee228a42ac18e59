"""From a path to UTF-8 text, the rows of a sheet, or an array."""

import codecs
import gzip
import io
import sys
import warnings
import zlib
from typing import Any

import numpy as np

from cvxmetric.errors import InputError, TooLargeError, warn
from cvxmetric.io._cells import fold, listing, quote, suggestion

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK\x03\x04"

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF file",
    b"\x89HDF": "an HDF5 file",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
}
_GZIP_MAGIC = b"\x1f\x8b"
MAGICS = (NPY_MAGIC, ZIP_MAGIC, _GZIP_MAGIC, *_OTHER_FORMATS)
# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def load(path: str, file: str) -> bytes | np.ndarray:
    """A file's content, unzipped. NPY is mapped, so its size is known first."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read()
        else:
            with open(path, "rb", buffering=0) as stream:
                if stream.seekable():
                    if stream.read(len(NPY_MAGIC)) == NPY_MAGIC:
                        return _load_array(path, file)
                    stream.seek(0)
                data = stream.readall()
        if data.startswith(_GZIP_MAGIC):
            data = gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{file} is a damaged or cut-off gzip file. Get it again.") from error
    except OSError as error:
        raise InputError(
            f"Cannot read {file}: {error.strerror or error}. Check the file's name."
        ) from error
    except MemoryError as error:
        raise TooLargeError(f"{file} does not fit in memory. Use a part of it.") from error
    for magic, kind in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{file} is {kind}. Save it as CSV, xlsx or NPY.")
    return _load_array(io.BytesIO(data), file) if data.startswith(NPY_MAGIC) else data


def _load_array(source: str | io.BytesIO, file: str) -> np.ndarray:
    cure = "Save a 2-D array of real numbers with numpy.save."
    try:
        with warnings.catch_warnings(action="ignore"):
            mode = "r" if isinstance(source, str) else None
            array = np.load(source, mmap_mode=mode, allow_pickle=False)  # type: ignore[arg-type]
    except Exception as error:  # A damaged header fails in many ways inside NumPy's parser.
        raise InputError(f"{file} is a damaged NPY file, or holds objects. {cure}") from error
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"{file} holds {array.dtype} values in shape {array.shape}. {cure}")
    return array.reshape(len(array), -1)


def to_utf8(data: bytes, encoding: str | None, file: str) -> bytes:
    """Text in any encoding as UTF-8."""
    encoding = encoding or _evident_encoding(data)
    if encoding or not data.isascii():
        data = _recode(data, encoding, file)
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise InputError(
            f"{file}, line {line}: a NUL character, which text does not have. Remove it, name the "
            "file's encoding with --encoding, or save the data as CSV, xlsx or NPY."
        )
    return data


def _evident_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # Digits and delimiters in UTF-16 have a zero in every other byte.
    even, odd = data[0:2000:2].count(0), data[1:2000:2].count(0)
    if abs(even - odd) > len(data[:2000]) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _recode(data: bytes, encoding: str | None, file: str) -> bytes:
    try:
        text = data.decode(encoding or "utf-8")
        return data if encoding in (None, "utf-8") else text.encode()
    except LookupError as error:
        raise InputError(
            f"--encoding {encoding} is not a text encoding. Try utf-8, utf-16 or cp1252."
        ) from error
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        if encoding:
            raise InputError(
                f"{file}, line {line}: the text is not in {encoding}. Name its encoding with "
                "--encoding, or save it as UTF-8."
            ) from error
    data = _recode(data, "cp1252", file)
    if b"\0" not in data:
        warn(
            f"{file}, line {line}: the text is not UTF-8, and was read as Windows-1252. If names "
            "look wrong, give the encoding with --encoding."
        )
    return data


def read_sheet(data: bytes, sheet: str | None, file: str) -> list[list[str]]:
    """The cells of one sheet of a workbook, as text."""
    try:
        import openpyxl
    except ImportError as error:
        raise InputError(
            f"Reading {file} needs openpyxl. Save it as CSV, or in the cvxmetric clone "
            "run pip install '.[excel]'"
        ) from error
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            page = _choose_sheet(book.worksheets, sheet, file)
            page.reset_dimensions()  # Some programs record a wrong size.
            return [[_cell_text(cell) for cell in row] for row in page.iter_rows()]
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise InputError(
            f"{file} is a zip archive, but not a readable xlsx workbook. Unpack it, or save the "
            "table as xlsx or CSV."
        ) from error


def _cell_text(cell: Any) -> str:
    value, style = cell.value, cell.number_format or ""
    if type(value) is int and set(style) == {"0"}:
        return str(value).zfill(len(style))  # An id shown as 007 is stored as 7.
    return "" if value is None else str(value).strip()


def _choose_sheet(pages: list[Any], sheet: str | None, file: str) -> Any:
    titles = [page.title for page in pages]
    if sheet is not None:
        for keys in ([fold(title) for title in titles], [str(i + 1) for i in range(len(pages))]):
            if fold(sheet) in keys:
                return pages[keys.index(fold(sheet))]
        raise InputError(
            f"{file} has no sheet {quote(sheet)}.{suggestion(sheet, titles)} "
            f"Give --sheet one of {listing(titles)}."
        )
    visible = [page for page in pages if page.sheet_state == "visible"]
    filled = [page for page in visible if any(any(row) for row in page.values)]
    if len(filled) > 1:
        raise InputError(
            f"{file} has several sheets: {listing([page.title for page in filled])}. "
            "Choose one with --sheet."
        )
    return (filled or pages)[0]
