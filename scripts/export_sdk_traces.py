"""Runs one small agent in three SDKs, exports it in three ways, and saves what they write.

The files are the fixtures in `tests/fixtures/logs/sdks`: the spans of each export, and each SDK's
own list of messages. The SDKs are no dependencies of the project, so install them apart from it:

    python -m venv /tmp/sdks
    /tmp/sdks/bin/pip install -r scripts/export_sdk_traces.txt
    unshare -rn sh -c 'ip link set lo up && /tmp/sdks/bin/python scripts/export_sdk_traces.py'

These SDKs send traces to their makers by default. So the model and the collector are one server on
loopback, and the script runs only in a network namespace that has nothing else.
"""

import argparse
import base64
import gzip
import json
import os
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).parents[1] / "tests/fixtures/logs/sdks"
EXPORTERS = ("otel", "openinference", "langfuse")
INSTRUCTIONS = "Search the documentation, and then answer in a sentence."
QUESTION = "Which port does the staging cluster listen on, and who owns it?"
ANSWER = "Port 9201, owned by the Tern team."
PAGES = {
    "Staging": "The staging cluster listens on port 9201.",
    "Firewall": "Port 9201 is closed to outside traffic.",
    "Clusters": "There are three clusters in all.",
    "Owners": "The Tern team owns staging.",
    "Rota": "Tern is on call in March.",
}
# The model's queries, in order, with the pages that each finds. The third makes the tool fail.
SEARCHES = {
    "staging cluster port": ["Staging", "Firewall", "Clusters"],
    "port of staging": ["Clusters", "Staging", "Firewall"],
    "who owns staging": None,
    "staging owner": ["Owners", "Rota"],
}


def search(query: str) -> list[dict[str, str]]:
    """Search the documentation."""
    titles = SEARCHES[query]
    if titles is None:
        raise TimeoutError("the index did not answer")
    return [
        {"title": title, "url": f"https://docs.example/{title.lower()}", "content": PAGES[title]}
        for title in titles
    ]


class Server(ThreadingHTTPServer):
    """The scripted model and the collector of traces, on loopback."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.exports: list[bytes] = []
        self.url = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if self.path.endswith("/traces"):
            self.server.exports.append(body)
            self.reply(b"", "application/x-protobuf")
        else:
            completion = next_turn(json.loads(body)["messages"])
            self.reply(json.dumps(completion).encode(), "application/json")

    def reply(self, body: bytes, content_type: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Print nothing for a request."""


def next_turn(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the model's next search, or its answer, as a chat completion."""
    done = sum(message["role"] == "assistant" for message in messages)
    message: dict[str, Any] = {"role": "assistant", "content": ANSWER}
    finish_reason = "stop"
    if done < len(SEARCHES):
        function = {"name": "search", "arguments": json.dumps({"query": list(SEARCHES)[done]})}
        call = {"id": f"call_{done}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        finish_reason = "tool_calls"
    return {
        "id": f"chatcmpl-{done}",
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def run_openai_agents(exporter: str, url: str) -> object:
    import agents
    from openai import AsyncOpenAI

    agents.set_trace_processors([])  # The default one uploads to OpenAI.
    if exporter == "otel":
        from opentelemetry.instrumentation.openai_agents import OpenAIAgentsInstrumentor

        # Unless it is told the server, it writes OpenAI's into each span.
        OpenAIAgentsInstrumentor().instrument(base_url=url, server_address="127.0.0.1")
    else:  # Langfuse's SDK exports the spans of OpenInference's instrumentation.
        from openinference.instrumentation import openai_agents

        openai_agents.OpenAIAgentsInstrumentor().instrument()
    client = AsyncOpenAI(base_url=f"{url}/v1", api_key="none")
    model = agents.OpenAIChatCompletionsModel("scripted", client)
    tools = [agents.function_tool(search)]
    agent = agents.Agent("helpdesk", instructions=INSTRUCTIONS, model=model, tools=tools)
    return agents.Runner.run_sync(agent, QUESTION).to_input_list()


def run_langgraph(exporter: str, url: str) -> object:
    from langchain_core.load import dumpd
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    callbacks = []
    if exporter == "otel":
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor

        LangchainInstrumentor().instrument()
    elif exporter == "openinference":
        from openinference.instrumentation.langchain import LangChainInstrumentor

        LangChainInstrumentor().instrument()
    else:
        from langfuse.langchain import CallbackHandler

        callbacks.append(CallbackHandler())
    model = ChatOpenAI(model="scripted", base_url=f"{url}/v1", api_key="none")

    def call_model(state: dict[str, Any]) -> dict[str, Any]:
        messages = [("system", INSTRUCTIONS), *state["messages"]]
        return {"messages": [model.bind_tools([search]).invoke(messages)]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", call_model)
    graph.add_node("tools", ToolNode([search], handle_tool_errors=True))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    state = graph.compile().invoke({"messages": [("user", QUESTION)]}, {"callbacks": callbacks})
    return dumpd(state["messages"])


def run_pydantic_ai(exporter: str, url: str) -> object:
    from pydantic_ai import Agent, ModelRetry, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def search_or_retry(query: str) -> list[dict[str, str]]:
        """Search the documentation."""
        try:
            return search(query)
        except TimeoutError as error:  # Any other exception would end the run.
            raise ModelRetry(str(error)) from error

    Agent.instrument_all()
    provider = OpenAIProvider(base_url=f"{url}/v1", api_key="none")
    model = OpenAIChatModel("scripted", provider=provider)
    tools = [Tool(search_or_retry, name="search")]
    agent = Agent(model, name="helpdesk", instructions=INSTRUCTIONS, tools=tools)
    return json.loads(agent.run_sync(QUESTION).all_messages_json())


# Each runs the agent with an exporter and the server's address, and returns its messages as JSON.
SDKS: dict[str, Callable[[str, str], object]] = {
    "openai_agents": run_openai_agents,
    "langgraph": run_langgraph,
    "pydantic_ai": run_pydantic_ai,
}


def run_traced(sdk: str, exporter: str, url: str) -> None:
    """Run the agent once, send its spans to the collector at `url`, and print its messages."""
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource({"service.name": "helpdesk"}))
    trace.set_tracer_provider(provider)
    if (sdk, exporter) == ("pydantic_ai", "openinference"):
        from openinference.instrumentation.pydantic_ai import OpenInferenceSpanProcessor

        provider.add_span_processor(OpenInferenceSpanProcessor())
    if exporter == "langfuse":
        from langfuse import Langfuse

        Langfuse(public_key="none", secret_key="none", base_url=url, tracer_provider=provider)
    else:
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    messages = SDKS[sdk](exporter, url)
    provider.force_flush()
    print(json.dumps(messages))


def as_json_line(export: bytes) -> str:
    """Return one request to the collector as the line that a collector's file would hold."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def in_hex(match: re.Match[str]) -> str:
        return f'"{match[1]}": "{base64.b64decode(match[2]).hex()}"'

    request = ExportTraceServiceRequest.FromString(export)
    line = json.dumps(MessageToDict(request, use_integers_for_enums=True))
    # OTLP's JSON has its ids in hexadecimal, where protobuf's has base64.
    line = re.sub(r'"(traceId|spanId|parentSpanId)": "([^"]+)"', in_hex, line)
    # A traceback names this machine's folders.
    for folder in (sys.prefix, sys.base_prefix, Path(__file__).resolve().parents[1]):
        line = line.replace(f"{folder}/", "")
    return line + "\n"


def save(path: Path, text: str) -> None:
    """Write a compressed file, since each span repeats the conversation before it."""
    path.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(path)


def export_each(sdks: list[str], folder: Path) -> None:
    server = Server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # The user's own variables may hold keys, or the addresses of tracing services.
    environment = {"PATH": os.defpath, "LANGSMITH_TRACING": "false"}
    folder.mkdir(parents=True, exist_ok=True)
    for sdk in sdks:
        for exporter in EXPORTERS:
            # Instrumentation patches a whole process, so each run gets its own.
            command = [sys.executable, __file__, "--run", sdk, exporter, server.url]
            messages = subprocess.check_output(command, env=environment, text=True)
            if not server.exports:
                sys.exit(f"{sdk} exported nothing through {exporter}.")
            save(folder / f"{sdk}_{exporter}.jsonl.gz", "".join(map(as_json_line, server.exports)))
            server.exports.clear()
        save(folder / f"{sdk}_messages.json.gz", messages)


def main() -> None:
    parser = argparse.ArgumentParser(description="Save three agent SDKs' traces as fixtures.")
    parser.add_argument("--sdks", nargs="+", choices=SDKS, default=list(SDKS))
    parser.add_argument("--folder", type=Path, default=FIXTURES)
    parser.add_argument("--run", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Run this in a namespace with only loopback, as the top of the script shows.")
    if arguments.run:
        run_traced(*arguments.run)
    else:
        export_each(arguments.sdks, arguments.folder)


if __name__ == "__main__":
    main()
