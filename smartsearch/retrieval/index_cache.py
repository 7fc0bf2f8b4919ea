"""The cache of indexes, which runs share. An index's folder is named after all that shaped it."""

from collections.abc import Callable, Mapping
from pathlib import Path

from filelock import FileLock

from smartsearch.console import say
from smartsearch.hashing import digest
from smartsearch.retrieval.corpus import Corpus
from smartsearch.retrieval.store import PassageStore
from smartsearch.runs.step import Step

FORMAT = 1


def ensure_index(
    cache: Path,
    corpus: Corpus,
    settings: Mapping[str, object],
    write: Callable[[Path, PassageStore], None],
) -> Path:
    """The index's folder. Of two runs that need the same index, one builds it and one waits."""
    record = {"index_format": FORMAT, "corpus": corpus.identity, **settings}
    step = Step(cache / "indexes" / digest(record), record)
    if not step.finished:
        say(f"Building an index in {step.folder}")
        step.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(step.folder.with_suffix(".lock")):
            if not step.finished:
                folder = step.open()
                store = PassageStore.write(folder, corpus.read())
                write(folder, store)
                step.publish(passages=len(store), **record)
    return step.folder
