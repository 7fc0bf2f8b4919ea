"""Serves the retriever over HTTP, to our stages and to other trainers."""

import logging
import sys

from cachetools import LRUCache

from smartsearch._console import say
from smartsearch._keys import read_key
from smartsearch._retrieval.guards import Cached
from smartsearch._retrieval.hosting import listen, make_server, url_of
from smartsearch._retrieval.server import make_app
from stages._wiring.command import run_command
from stages._wiring.workspace import Workspace

_BYTES_A_QUERY = 4096  # Larger results take several places in the cache.


def main(workspace: Workspace) -> None:
    config, search = workspace.config, workspace.parts.search
    assert config.serve is not None
    token = read_key(config.serve.token_env, "serve.token_env")
    listen(config.host, config.port).close()  # A taken port is refused before the index loads.

    search.prepare()
    retriever = search.retriever
    passages = len(search.indexing.store) if search.is_local else None
    if search.is_local:
        workspace.run.wait(retriever.search("Loads the models", 1))
    if size := config.serve.cached_queries:
        store = LRUCache(size, lambda hits: min(size, 1 + len(hits) // _BYTES_A_QUERY))
        retriever = Cached(retriever, store)
    app = make_app(retriever, config.serve, config.retriever.top_k, passages, token)
    logging.getLogger("uvicorn.error").addHandler(logging.StreamHandler(sys.__stderr__))
    with listen(config.host, config.port) as listener:
        say(f"Serving /retrieve, /search and /batch_search at {url_of(listener)}")
        workspace.run.wait(make_server(app).serve([listener]))


if __name__ == "__main__":
    run_command("serve", main, "reads")
