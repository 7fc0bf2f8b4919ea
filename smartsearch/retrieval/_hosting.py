"""Puts a web app on a port, in the foreground or beside other work."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from smartsearch._base import SmartSearchError

_KEEP_ALIVE_SECONDS = 120  # Longer than a client's, which would otherwise reuse a closing socket.


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any that is free. Connections wait here until the app is served."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SmartSearchError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another port= or host=."
        ) from error
    # Without it, a reply's body waits some 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)


@contextmanager
def serving(app: FastAPI) -> Iterator[str]:
    """Serves on loopback, from a thread, until the block ends. Yields the address."""
    server = make_server(app)
    with listen("127.0.0.1", 0) as listener:
        url = url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
