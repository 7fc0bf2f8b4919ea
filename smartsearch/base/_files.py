"""Finds a data file, opens it as text, and names the place of any fault in it."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TextIO

from smartsearch.base._downloads import HUB, download, download_from_hub
from smartsearch.base._errors import SmartSearchError

MAX_ROW_CHARACTERS = 2**25
MAX_TEXT_BYTES = 2**27  # The limit for plain text that is read whole.
MAX_UNPACKED_BYTES = 2**28  # The limit for other formats that are read whole, once unpacked.
_TAR_MARK = slice(257, 263)  # Where a tar header says "ustar".
_OPENERS: dict[str, Callable[..., TextIO]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A rotated log's number or date, then a compression suffix. Either may be absent.
_ROTATION_AND_COMPRESSION = re.compile(r"(?:[._-]\d[\d._:t-]*)?(?:\.gz|\.bz2|\.xz)?$")
_WRONG_VALUE = (ValueError, TypeError, IndexError, AttributeError, ArithmeticError, RecursionError)
_DAMAGED_FILE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)
# A byte that is not UTF-8 becomes a surrogate, so that its line can be named.
# NUL is valid UTF-8, but it is a sign of UTF-16 or of a binary file.
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_NOT_UTF8 = 'this is not UTF-8 text. Save the file as UTF-8, which Excel calls "CSV UTF-8"'


def is_on_hub(source: str) -> bool:
    return source.startswith(HUB)


def locate(source: str) -> Path:
    """Return the local file for a path, a web address or `hf://datasets/<owner>/<name>/<file>`."""
    if source.startswith(("https://", "http://")):
        return download(source)
    if is_on_hub(source):
        return download_from_hub(source)
    path = Path(source).expanduser()
    if not path.exists():
        raise SmartSearchError(f"{source}: no such file (looked for {path.absolute()})")
    return path


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turn a fault in the input into a `SmartSearchError` that names its place."""
    try:
        yield
    except KeyError as error:
        raise SmartSearchError(f"{where}: the field {error} is missing") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SmartSearchError(f"{where}:{line}: {_NOT_UTF8}") from error
    except (*_WRONG_VALUE, *_DAMAGED_FILE) as error:
        raise SmartSearchError(f"{where}: {error}") from error


def visible_files(folder: Path) -> list[Path]:
    """Return the files in a folder and its subfolders, without hidden files and folders."""
    found = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in found if not _is_hidden(path.relative_to(folder))]


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") and part != ".." for part in path.parts)


def inner_suffix(path: Path) -> str:
    """Return the suffix of the file's format in lower case, such as `.csv` for `a.csv.2.gz`."""
    return Path(_ROTATION_AND_COMPRESSION.sub("", path.name.lower())).suffix


def require_size(size: int, most: int, remedy: str = "Split it") -> None:
    """Fail if `size` is over `most` bytes. Call it inside `reading`, which names the file."""
    if size > most:
        raise ValueError(f"it holds more than {most >> 20} MiB. {remedy}")


def require_small_archive(path: Path, remedy: str = "Split it") -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    require_size(size, MAX_UNPACKED_BYTES, remedy)


def read_document(path: Path) -> str:
    with reading(path):
        require_size(path.stat().st_size, MAX_TEXT_BYTES)
        return path.read_text(encoding="utf-8-sig")


def text_files(path: Path, errors: str = "surrogateescape") -> Iterator[tuple[str, TextIO]]:
    """Yield the name and the open text of a file, or of each visible file in a tar archive."""
    with path.open("rb") as raw:
        mark = raw.read(_TAR_MARK.stop)[_TAR_MARK]
    is_plain_tar = mark in (b"ustar\0", b"ustar ")
    decompress = _OPENERS.get(path.suffix.lower())
    # A compressed file may be an archive whatever its name, as Search-R1's wiki-18.jsonl.gz is.
    if (is_plain_tar or decompress) and tarfile.is_tarfile(path):
        with tarfile.open(path) as archive:
            for member in archive:
                data = archive.extractfile(member)
                if data and not _is_hidden(Path(member.name)):
                    yield f"{path}/{member.name}", io.TextIOWrapper(data, "utf-8-sig", errors)
    else:
        with (decompress or open)(path, "rt", encoding="utf-8-sig", errors=errors) as file:
            yield str(path), file


def checked_lines(name: str, file: TextIO) -> Iterator[str]:
    """Yield the file's lines, and fail at one that is too long or is not UTF-8."""
    for number in count(1):
        line = file.readline(MAX_ROW_CHARACTERS + 1)
        if not line:
            return
        require_decoded(name, number, line)
        if len(line) > MAX_ROW_CHARACTERS:
            raise SmartSearchError(
                f"{name}:{number}: the line is longer than {MAX_ROW_CHARACTERS:,} characters"
            )
        yield line


def require_decoded(name: str, first_line: int, text: str) -> None:
    """Fail if the text came from bytes that were not UTF-8, and name the line."""
    if text.isascii() and "\0" not in text:  # This is much quicker than the search below.
        return
    if fault := _UNDECODED.search(text):
        line = first_line + text.count("\n", 0, fault.start())
        raise SmartSearchError(f"{name}:{line}: {_NOT_UTF8}")
