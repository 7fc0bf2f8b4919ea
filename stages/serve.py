"""Serves the retriever over HTTP, to our stages and to other trainers."""

import logging
import sys

from cachetools import LRUCache

from smartsearch.base import read_key, say
from smartsearch.retrieval import Cached
from smartsearch.retrieval.server import listen, make_app, make_server, url_of
from smartsearch.runs import Store
from stages import _build as build
from stages._cli.command import run_command
from stages._config import ServeCommand
from stages._experiment import Experiment

_BYTES_PER_PLACE = 4096


def _memory_cache(queries: int) -> Store:
    """Return a cache for that many queries. Large results take the places of several."""

    def places(hits: bytes) -> int:
        return min(queries, 1 + len(hits) // _BYTES_PER_PLACE)  # The cache refuses a larger one.

    cache: Store = LRUCache(queries, getsizeof=places)
    return cache


def main(experiment: Experiment[ServeCommand]) -> None:
    config, loaded = experiment.config, experiment.loaded
    token = read_key(config.serve.token_env, "serve.token_env")
    listen(config.host, config.port).close()  # A taken port is refused before the index loads.

    build.prepare_search(config, loaded)
    retriever = build.retriever(config, loaded)
    passage_count = None
    if config.retriever.is_local:
        passage_count = len(build.index(config, loaded).store)
        experiment.run.wait(retriever.search("Loads the models", 1))  # Any query would do.
    if config.serve.cached_queries:
        retriever = Cached(retriever, _memory_cache(config.serve.cached_queries))

    # `sys.stderr` goes to the run's log, and the server's errors belong on the terminal.
    logging.getLogger("uvicorn.error").addHandler(logging.StreamHandler(sys.__stderr__))
    with listen(config.host, config.port) as listener:
        app = make_app(
            retriever,
            config.serve,
            config.retriever.top_k,
            passage_count,
            token,
            address=listener.getsockname()[0],
            upload_seconds=config.serve.max_seconds,
        )
        say(f"Serving /retrieve, /search and /batch_search at {url_of(listener)}")
        experiment.run.wait(make_server(app).serve([listener]))


if __name__ == "__main__":
    run_command("serve", main, access="reads")
