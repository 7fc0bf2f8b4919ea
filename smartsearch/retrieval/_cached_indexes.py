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
    """`own` is this command's run folder, if it stores anything.

    `trained_on` finds the run folders whose models were trained on a corpus, by its key.
    """

    own: Path | None = None
    trained_on: Callable[[str], list[str]] = lambda _: []


def choose_index(
    by_content: Path, folder: Path, corpus: str, encoding: object, runs: Runs
) -> tuple[Path, Path | None]:
    """The folder's index, and any other whose vectors it can start from.

    That is the one that the folder had before, unless a stored run needs it as it is.
    `by_content` is where an index of this corpus is if it has not followed any folder yet.
    """
    wanted, indexes = _Note(str(folder), corpus, digest(encoding)), by_content.parent
    with _locked(indexes):
        # The one that was used last has the most vectors to keep.
        paths = sorted(indexes.glob(f"*/{_NOTE}"), key=lambda path: -path.stat().st_mtime_ns)
        notes = {path.parent: read_versioned(path, _Note, FORMAT) for path in paths}
        if by_content.exists():
            notes.setdefault(by_content, wanted)
        alike = [path for path, note in notes.items() if note.encoding == wanted.encoding]
        equal = [path for path in alike if notes[path].corpus == corpus]
        own = [path for path, note in notes.items() if note.folder == wanted.folder]
        moved = [path for path in equal if not Path(notes[path].folder).is_dir()]
        outdated = [path for path in own if notes[path].corpus != corpus]
        free = [path for path in outdated if not _is_needed(path, notes[path], runs)]

        usable = [path for path in [*own, *moved] if path in equal]
        usable += [path for path in free if path in alike]
        chosen = usable[0] if usable else indexes / uuid4().hex[:20]
        if chosen in equal:
            wanted.runs = notes[chosen].runs
        if runs.own:
            wanted.runs = sorted({*wanted.runs, str(runs.own)})
        write_json(chosen / _NOTE, wanted)
        for path in set(free) - {chosen}:
            shutil.rmtree(path)
    kept = [path for path in outdated if path in alike and path not in free]
    return chosen, next((path for path in [*equal, *kept] if path != chosen), None)


def keep_for(index: Path, runs: Runs) -> None:
    """Notes that this run needs the index that it names, should that be one of the cache's."""
    if runs.own and has_shape(index / _NOTE, _Note):
        with _locked(index.resolve().parent):
            note = read_versioned(index / _NOTE, _Note, FORMAT)
            note.runs = sorted({*note.runs, str(runs.own)})
            write_json(index / _NOTE, note)


def _locked(indexes: Path) -> FileLock:
    return FileLock(indexes.with_name(".indexes.lock"))


def _is_needed(index: Path, note: _Note, runs: Runs) -> bool:
    """A run that goes on to the folder as it is now gives up the earlier state."""
    if str(runs.own) in note.runs:
        note.runs.remove(str(runs.own))
        write_json(index / _NOTE, note)
    users = {run for run in note.runs if Path(run).is_dir()}.union(runs.trained_on(note.corpus))
    if users:
        say(f"{index} keeps the documents' earlier text for {', '.join(sorted(users))}.", "yellow")
    return bool(users)
