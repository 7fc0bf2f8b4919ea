"""Serves the whole agent, as an OpenAI-compatible model, a retriever and an MCP server."""

import logging
import sys
from contextlib import ExitStack

import msgspec
from msgspec.structs import replace

from smartsearch.base import read_key, say
from smartsearch.retrieval.server import listen, make_server, url_of
from smartsearch.serving import Service, ServiceSettings, make_app, open_log
from stages import _build as build
from stages._cli.command import run_command
from stages._config import ServeAgentCommand
from stages._experiment import Experiment


def main(experiment: Experiment[ServeAgentCommand]) -> None:
    hardware = experiment.config.hardware
    if hardware.device == "cpu" and hardware.precision == "auto" and not experiment.lacks_agent():
        # In bf16 the shape of a batch can tip a near tie, so other clients could change an answer.
        # The small model is too large for fp32 on a laptop.
        experiment.config = replace(experiment.config, hardware=replace(hardware, precision="fp32"))
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    settings = msgspec.convert(config.serve, ServiceSettings, from_attributes=True)
    key = read_key(config.serve.token_env, "serve.token_env")
    listen(config.host, config.port).close()  # A taken port is refused before the model loads.

    with ExitStack() as stack:
        log = stack.enter_context(open_log(config.serve.log)) if config.serve.log else None
        tested = experiment.agent_to_ask()
        build.prepare_search(config, loaded)
        solver = tested.agent()
        search = build.search_tool(config, loaded)
        # Load everything now, so that the first client does not wait for it.
        run.wait(build.greet_endpoints(loaded))
        if tested.model:
            run.wait(tested.model.load())
        if config.retriever.is_local:
            run.wait(search.hits("Loads the models", 1))

        service = Service(solver, search, settings, hardware.in_flight, log)
        logging.getLogger("uvicorn.error").addHandler(logging.StreamHandler(sys.__stderr__))
        listener = stack.enter_context(listen(config.host, config.port))
        app = make_app(service, address=listener.getsockname()[0], key=key)
        url = url_of(listener)
        say(f"The model is {tested.model.path if tested.model else tested.name}.")
        say(f"Serving {settings.name} at {url}/v1 and MCP at {url}/mcp, with {url}/retrieve")
        run.wait(make_server(app).serve([listener]))


if __name__ == "__main__":
    run_command("serve_agent", main, "reads")
