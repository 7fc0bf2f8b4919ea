"""Opens an index from Python. Its imports wait, since `import smartsearch` loads this module."""

from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from smartsearch.retrieval._retriever import IndexSettings, Retriever


def open_index(folder: str | Path, corpus: str | Path | None = None, **keys: Any) -> Retriever:
    """Open the index in `folder`. Given a `corpus`, build or update it first.

    `keys` are those of the config's `retriever`, and by default those that it was built with.
    """
    from smartsearch.retrieval._corpus import Corpus
    from smartsearch.retrieval._index import Index
    from smartsearch.retrieval._index_folder import IndexFolder

    path = Path(folder)
    built_with = IndexFolder(path).settings
    settings = msgspec.convert({"index": str(folder), **built_with, **keys}, IndexSettings)
    if corpus:
        find_corpus = partial(Corpus.from_source, str(corpus), cache=path / ".cache")
        index = Index(settings, path, find_corpus, names_corpus=True)
        index.update()
    else:
        index = Index(settings, path, find_corpus=None, names_corpus=False)
        index.build()
    return index
