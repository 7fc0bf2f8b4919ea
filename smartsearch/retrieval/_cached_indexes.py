"""Chooses the index in the cache that follows a folder of documents, and deletes outdated ones."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import msgspec
from filelock import FileLock

from smartsearch.base import digest, say
from smartsearch.runs._stored import has_shape, read_versioned, write_json

FORMAT = 1
_NOTE = "folder.json"


class _Note(msgspec.Struct):
    """The folder that an index follows, the state that it is to have, and the runs that use it."""

    folder: str
    corpus: str
    encoding: str
    runs: list[str] = []
    format: int = FORMAT


@dataclass(frozen=True)
class Runs:
    """The run folders that may need an index.

    `current` is this command's, if it stores anything. `trained_on` takes a corpus's key, and
    finds the runs whose models were trained on it.
    """

    current: Path | None = None
    trained_on: Callable[[str], list[str]] = lambda _: []


def choose_index(
    by_content: Path, folder: Path, corpus: str, encoding: object, runs: Runs
) -> tuple[Path, Path | None]:
    """Return the index for a folder of documents, and any other whose vectors it can reuse.

    A folder keeps the index that it had, unless a stored run needs that one as it is.
    `by_content` is where an index of this corpus lies if it has not followed any folder yet.
    """
    wanted = _Note(str(folder), corpus, digest(encoding))
    indexes = by_content.parent
    with _locked(indexes):
        # The latest comes first, because it has the most vectors to reuse.
        paths = sorted(indexes.glob(f"*/{_NOTE}"), key=lambda path: -path.stat().st_mtime_ns)
        notes = {path.parent: read_versioned(path, _Note, FORMAT) for path in paths}
        if by_content.exists():
            notes.setdefault(by_content, wanted)
        same_encoding = [path for path in notes if notes[path].encoding == wanted.encoding]
        up_to_date = [path for path in same_encoding if notes[path].corpus == corpus]
        of_moved_folder = [path for path in up_to_date if not Path(notes[path].folder).is_dir()]
        of_this_folder = [path for path in notes if notes[path].folder == wanted.folder]
        outdated = [path for path in of_this_folder if notes[path].corpus != corpus]
        unneeded = [path for path in outdated if not _is_needed(path, notes[path], runs)]

        usable = [path for path in [*of_this_folder, *of_moved_folder] if path in up_to_date]
        usable += [path for path in unneeded if path in same_encoding]
        chosen = usable[0] if usable else indexes / uuid4().hex[:20]
        if chosen in up_to_date:
            wanted.runs = notes[chosen].runs
        if runs.current:
            wanted.runs = sorted({*wanted.runs, str(runs.current)})
        write_json(chosen / _NOTE, wanted)
        for path in set(unneeded) - {chosen}:
            shutil.rmtree(path)
    kept = [path for path in outdated if path in same_encoding and path not in unneeded]
    return chosen, next((path for path in [*up_to_date, *kept] if path != chosen), None)


def keep_for(index: Path, runs: Runs) -> None:
    """Note that the current run needs this index, if it is one of the cache's."""
    if runs.current and has_shape(index / _NOTE, _Note):
        with _locked(index.resolve().parent):
            note = read_versioned(index / _NOTE, _Note, FORMAT)
            note.runs = sorted({*note.runs, str(runs.current)})
            write_json(index / _NOTE, note)


def _locked(indexes: Path) -> FileLock:
    return FileLock(indexes.with_name(".indexes.lock"))


def _is_needed(index: Path, note: _Note, runs: Runs) -> bool:
    """Whether any run still needs an outdated index. The current run gives it up."""
    if str(runs.current) in note.runs:
        note.runs.remove(str(runs.current))
        write_json(index / _NOTE, note)
    users = {run for run in note.runs if Path(run).is_dir()}.union(runs.trained_on(note.corpus))
    if users:
        say(f"{index} keeps the documents' earlier text for {', '.join(sorted(users))}.", "yellow")
    return bool(users)
