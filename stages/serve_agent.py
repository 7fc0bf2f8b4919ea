"""Serves the whole agent, as an OpenAI-compatible model and as an MCP server."""

import logging
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from smartsearch.base import say
from smartsearch.base._api_keys import read_key
from smartsearch.retrieval._server import listen, make_server, url_of
from stages import _build as build
from stages._cli.command import run_command
from stages._experiment import Experiment
from stages._serving.app import make_app
from stages._serving.service import Service


def main(experiment: Experiment) -> None:
    if (hardware := experiment.config.hardware).device == "cpu" and hardware.precision == "auto":
        # In bf16 a near tie falls by the batch's shape, so other clients could change an answer.
        experiment.config = replace(experiment.config, hardware=replace(hardware, precision="fp32"))
    config, loaded, settings = experiment.config, experiment.loaded, experiment.config.serve
    assert settings is not None
    key = read_key(settings.token_env, "serve.token_env")
    listen(config.host, config.port).close()  # A taken port is refused before the model loads.

    with ExitStack() as stack:
        log = stack.enter_context(_open_log(settings.log)) if settings.log else None
        model = experiment.latest_policy()
        build.prepare_search(config, loaded)
        solver = build.agent_under_test(config, loaded, model).agent()
        search = build.search_tool(config, loaded)
        experiment.run.wait(model.load() if model else build.greet_endpoints(loaded))
        if config.retriever.is_local:
            experiment.run.wait(search.hits("Loads the models", 1))

        service = Service(solver, search, settings, config.hardware.in_flight, log)
        logging.getLogger("uvicorn.error").addHandler(logging.StreamHandler(sys.__stderr__))
        listener = stack.enter_context(listen(config.host, config.port))
        app, url = make_app(service, listener.getsockname()[0], key), url_of(listener)
        say(f"Serving {settings.name} at {url}/v1 and MCP at {url}/mcp")
        experiment.run.wait(make_server(app).serve([listener]))


def _open_log(name: str) -> IO[bytes]:
    """Open the log for appending. A line that a crash has torn must not spoil the next."""
    path = Path(name).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file() and path.stat().st_size:
        with path.open("r+b") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                file.write(b"\n")
    return path.open("ab", buffering=0)


if __name__ == "__main__":
    run_command("serve_agent", main, "reads")
