"""Downloads a data file from a web address or from the Hugging Face hub."""

import atexit
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING

from smartsearch.base._errors import SmartSearchError
from smartsearch.base._hashing import digest

if TYPE_CHECKING:
    import httpx

HUB = "hf://datasets/"
_ETAG = ".etag"
_folder: Path | None = None
_checked: set[str] = set()


def keep_downloads_in(folder: Path) -> None:
    """Begin a run, which keeps its downloads in `folder` and checks each address once."""
    global _folder
    _folder = folder
    _checked.clear()


def download_from_hub(source: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        owner, name, file = source.removeprefix(HUB).split("/", 2)
        return Path(hf_hub_download(f"{owner}/{name}", file, repo_type="dataset"))
    except (OSError, ValueError) as error:
        raise SmartSearchError(
            f"{source}: cannot download it as {HUB}<owner>/<name>/<file>: {error}"
        ) from error


def download(url: str) -> Path:
    """Return a copy of the file that is at `url` now. An unchanged ETag saves the transfer."""
    import httpx

    address = url.partition("?")[0]  # What follows may be a key.
    folder = (_folder or _temporary_folder()) / digest(url)
    path = folder / (Path(address).name or "data")
    if url in _checked:
        return path
    etag = folder / _ETAG
    headers = {"If-None-Match": etag.read_text()} if etag.exists() and path.exists() else {}
    try:
        with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as reply:
            if not (headers and reply.status_code == httpx.codes.NOT_MODIFIED):
                _save(reply, address, path)
    except (httpx.RequestError, httpx.InvalidURL) as error:
        raise SmartSearchError(f"{address}: cannot download it: {error!r}") from error
    if _folder:
        _checked.add(url)
    return path


def _save(reply: "httpx.Response", address: str, path: Path) -> None:
    if not reply.is_success:
        raise SmartSearchError(f"{address} answered {reply.status_code}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as work:
        draft = Path(work, "draft")
        with draft.open("wb") as file:
            file.writelines(reply.iter_bytes())
        if _is_web_page(draft):
            raise SmartSearchError(
                f"{address} gave a web page and no data file. If it asks you to sign in, download "
                "the file in your browser, and name your copy."
            )
        path.with_name(_ETAG).unlink(missing_ok=True)
        draft.replace(path)
    if "ETag" in reply.headers:
        path.with_name(_ETAG).write_text(reply.headers["ETag"])


def _is_web_page(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024).lower().lstrip(b"\xef\xbb\xbf \t\r\n")
    return start.startswith((b"<!doctype html", b"<html", b"<head", b"<body"))


@cache
def _temporary_folder() -> Path:
    """Return where downloads go outside a run. It is removed when the process ends."""
    folder = mkdtemp(prefix="smartsearch-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
