"""Builds or imports the corpus's index. Other commands do so too, when they first need it.

Only this command updates the index in `retriever.index` after its folder of documents has changed.
"""

from smartsearch.base import SmartSearchError, say
from stages import _build as build
from stages._cli.command import run_command
from stages._config import SearchConfig
from stages._experiment import Experiment


def main(experiment: Experiment[SearchConfig]) -> None:
    if not experiment.config.retriever.is_local:
        raise SmartSearchError(
            "This retriever is a search service, so there is no index to build. "
            "Choose retriever=e5 or bm25."
        )
    index = build.index(experiment.config, experiment.loaded)
    index.update()
    say(f"The index of {len(index.store)} passages is in {index.folder.path}")


if __name__ == "__main__":
    run_command("index", main, "reads")
