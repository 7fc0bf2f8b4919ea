"""Builds the corpus's index in the shared cache. Other commands do so too, on first need."""

from smartsearch.console import say
from smartsearch.retrieval.store import PassageStore
from stages.wiring.command import run_command
from stages.wiring.workspace import Workspace


def main(workspace: Workspace) -> None:
    folder = workspace.parts.search.index
    say(f"The index of {len(PassageStore(folder))} passages is in {folder}")


if __name__ == "__main__":
    run_command("index", main, "reads")
