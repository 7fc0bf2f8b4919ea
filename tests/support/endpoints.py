"""Chat servers on loopback: one that says what a test tells it to, and `transformers serve`."""

import json
import socket
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from smartsearch.runs._children import child_process, free_port


def completion(content, finish_reason="stop", odds=None, **message):
    top = [{"token": token, "logprob": logprob} for token, logprob in (odds or {}).items()]
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
        "logprobs": {"content": [{"top_logprobs": top}]} if odds else None,
    }
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def error(status, message):
    return status, {"error": {"message": message}}


class ScriptedServer(ThreadingHTTPServer):
    """`respond` maps a request's body to a status and a reply."""

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.bodies, self.keys = [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def settings(self, role):
        return [f"{role}=endpoint", f"{role}.base_url={self.url}", f"{role}.model=m"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.append(self.headers["Authorization"])
        status, reply = self.server.respond(body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@contextmanager
def scripted_server(respond):
    with ScriptedServer(respond) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def transformers_server(model, log):
    port = free_port()
    # This is `transformers serve`, without the command line's check for a newer release.
    start = (
        "from transformers.cli.serve import Serve; "
        f"Serve({str(model)!r}, device='cpu', host='127.0.0.1', port={port})"
    )
    with child_process([sys.executable, "-c", start], log, {"HF_HUB_OFFLINE": "1"}) as server:
        while not _listens(port):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
