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
# Of a file that is read whole: plain text, and any other once it is unpacked.
MAX_TEXT_BYTES, MAX_UNPACKED_BYTES = 2**27, 2**28
_TAR_MARK = slice(257, 263)
_OPENERS: dict[str, Callable[..., TextIO]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WRAPPING = re.compile(r"(?:[._-]\d[\d._:t-]*)?(?:\.gz|\.bz2|\.xz)?$")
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
    """Turns a fault in the input into a message that names its place."""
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
    """In all its subfolders, aside from those that are hidden or lie in a hidden folder."""
    found = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in found if "/." not in f"/{path.relative_to(folder).as_posix()}"]


def inner_suffix(path: Path) -> str:
    """The suffix in lower case, under any rotation and compression, as in `a.csv.2.gz`."""
    return Path(_WRAPPING.sub("", path.name.lower())).suffix


def require_size(size: int, most: int, remedy: str = "Split it") -> None:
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
    """The file, or each one that it holds, after its name."""
    with path.open("rb") as start:
        mark = start.read(_TAR_MARK.stop)[_TAR_MARK]
    is_tar = mark in (b"ustar\0", b"ustar ") and tarfile.is_tarfile(path)
    if path.suffix.lower() not in _OPENERS and not is_tar:
        with path.open(encoding="utf-8-sig", errors=errors) as file:
            yield str(path), file
    elif tarfile.is_tarfile(path):  # Search-R1's wiki-18.jsonl.gz is one.
        with tarfile.open(path) as archive:
            for member in archive:
                if (data := archive.extractfile(member)) and Path(member.name).name[0] != ".":
                    yield f"{path}/{member.name}", io.TextIOWrapper(data, "utf-8-sig", errors)
    else:
        with _OPENERS[path.suffix.lower()](path, "rt", encoding="utf-8-sig", errors=errors) as file:
            yield str(path), file


def checked_lines(name: str, file: TextIO) -> Iterator[str]:
    for number in count(1):
        if not (line := file.readline(MAX_ROW_CHARACTERS + 1)):
            return
        require_decoded(name, number, line)
        if len(line) > MAX_ROW_CHARACTERS:
            raise SmartSearchError(
                f"{name}:{number}: the line is longer than {MAX_ROW_CHARACTERS:,} characters"
            )
        yield line


def require_decoded(name: str, first_line: int, text: str) -> None:
    if ("\0" in text or not text.isascii()) and (fault := _UNDECODED.search(text)):
        line = first_line + text.count("\n", 0, fault.start())
        raise SmartSearchError(f"{name}:{line}: {_NOT_UTF8}")
