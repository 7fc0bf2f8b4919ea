"""A step that makes one record for each item, and never makes the same one twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic

from smartsearch.base import digest
from smartsearch.runs._record_file import Record, RecordFile
from smartsearch.runs._step import MANIFEST, CachedStep, our_folder, read_manifest

RECORDS = "records.jsonl"
_EARLIER = "earlier"


def _stored_files(place: Path) -> Iterator[tuple[str, Path]]:
    """Yield the step's key and the path of each file of records at `place`, the newest first."""
    folder = our_folder(place)
    for home in (our_folder(folder.with_name(f"{folder.name}.partial")), folder):
        manifest = read_manifest(home)
        if manifest:
            yield manifest.key, home / RECORDS
    for path in sorted(folder.glob(f"{_EARLIER}/{'?' * 20}.jsonl")):  # Each is named by its key.
        yield path.stem, path


class RecordStep(Generic[Record]):
    """The stored records of one step, with one for each item.

    Each record names what it was made from, so a step on other items can take it over. Records of
    other inputs move to `earlier/`. One that fails `is_whole`, as after an outage, is made again.
    """

    def __init__(
        self,
        place: Path,
        inputs: object,
        kind: type[Record],
        items: Mapping[str, object],
        is_whole: Callable[[Record], bool] | None = None,
        released: object = None,
    ) -> None:
        released_with_items = None if released is None else (released, items)
        self._step = CachedStep(our_folder(place), (inputs, items), released_with_items)
        self._items = items
        self._released = digest(released) if released is not None else None
        self.key = self._step.key
        inputs_key = digest(inputs)
        self.origins = {key: digest(inputs_key, key, item) for key, item in items.items()}
        self._kind = kind
        self._is_whole = is_whole

    def finished(self) -> RecordFile[Record] | None:
        """Return the published records, if every item has a usable one."""
        if not self._step.finished:
            return None
        records = RecordFile(self._step.folder / RECORDS, self._kind)
        return None if self.missing(records) else records

    def open(self, places: Sequence[Path]) -> RecordFile[Record]:
        """Return the working file, with all that the steps at `places` have for these items."""
        step = self._step
        self._move_to_earlier(step.partial)
        step.mark(step.partial)
        records = RecordFile(step.partial / RECORDS, self._kind)
        for place in places:
            for step_key, path in _stored_files(place):
                absent = [key for key in self.origins if key not in records]
                if absent and path != records.path:
                    source = RecordFile(path, self._kind)
                    usable = self._usable(step_key, source, absent)
                    for key, record in zip(usable, source.read(usable), strict=True):
                        records.append(key, record, self.origins[key])
        return records

    def missing(self, records: RecordFile[Record]) -> list[str]:
        """Return the keys of the items that have no usable record."""
        usable = set(self._usable(self.key, records, list(self.origins)))
        return [key for key in self.origins if key not in usable]

    def publish(self, **result: object) -> RecordFile[Record]:
        """Publish the records. Only our two files move, since a user may have added others."""
        step = self._step
        self._move_to_earlier(step.folder)
        step.mark(step.folder, **result)
        (step.partial / RECORDS).touch()
        (step.partial / RECORDS).replace(step.folder / RECORDS)
        (step.partial / MANIFEST).unlink()
        with suppress(OSError):
            step.partial.rmdir()
        return RecordFile(step.folder / RECORDS, self._kind)

    def _usable(self, step_key: str, records: RecordFile[Record], keys: Sequence[str]) -> list[str]:
        """Return those of `keys` whose records were made from this step's inputs, and are whole."""
        # A record that names no origin has that of its whole step.
        origins = {key: records.origin(key) or step_key for key in keys if key in records}
        same = [key for key, origin in origins.items() if self._is_origin_of(key, origin)]
        if self._is_whole is None:
            return same
        return [k for k, r in zip(same, records.read(same), strict=True) if self._is_whole(r)]

    def _is_origin_of(self, key: str, origin: str) -> bool:
        if origin in (self.origins[key], self.key):
            return True
        if self._released is None:
            return False
        return origin in (digest(self._released, key, self._items[key]), self._step.released_key)

    def _move_to_earlier(self, folder: Path) -> None:
        """Move the folder's records out of the way, if they were made from other inputs."""
        manifest = read_manifest(folder)
        home = self._step.folder
        if manifest and manifest.key != self.key and (folder / RECORDS).exists():
            if read_manifest(home) is None:  # Without a manifest, it would pass for a user's.
                CachedStep(home, None).mark(home)
            (home / _EARLIER).mkdir(exist_ok=True)
            (folder / RECORDS).replace(home / _EARLIER / f"{manifest.key}.jsonl")


def stored_records(place: Path, kind: type[Record]) -> RecordFile[Record]:
    """Return the records of the finished step at `place`. There are none if it has not run."""
    return RecordFile(our_folder(place) / RECORDS, kind)
