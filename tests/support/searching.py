"""Retrievers as a config builds them, and the files and servers that they read."""

import asyncio
import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from smartsearch.records import ToolCall
from stages._cli.loading import load_config

from support.commands import Built
from support.records import write_rows

ENCODER = "intfloat/e5-small-v2"


def write_corpus(folder, passages):
    return write_rows(folder / "c.jsonl", *({"id": p.id, "contents": p.contents} for p in passages))


def search_with(folder, *overrides):
    settings = [f"retriever.encoder={ENCODER}", f"cache_dir={folder}", f"run_dir={folder}"]
    return Built(load_config("index", [*settings, *overrides]))


def search_over(folder, passages, *overrides):
    return search_with(folder, f"data.corpus={write_corpus(folder, passages)}", *overrides)


def find(search, query):
    (passages,) = find_each(search, [query])
    return passages


def find_each(search, queries):
    async def at_once():
        return await asyncio.gather(*(search.search_tool()(ToolCall.search(q)) for q in queries))

    return [observation.passages for observation in asyncio.run(at_once())]


@contextmanager
def served(*overrides):
    """`stages.serve` in a process of its own. Yields the process and its address."""
    command = [sys.executable, "-m", "stages.serve", "port=0", *overrides]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if line.startswith("Serving"))
            yield server, re.search(r"http://\S+", line)[0]
        finally:
            server.kill()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(dict(parse_qsl(urlsplit(self.path).query)))

    def do_POST(self):
        self._answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _answer(self, fields):
        self.server.requests.append((urlsplit(self.path).path, fields, self.headers))
        status, reply = self.server.respond(fields)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@contextmanager
def search_service(respond):
    """`respond` maps a request's fields to a status and a reply."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.respond, server.requests = respond, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
