"""The agent as a server: an OpenAI-compatible model, a retriever, and two MCP tools.

Importing this package loads FastAPI and the MCP SDK, which is slow.
"""

# Helpers that the commands share. They may change in any release.
from smartsearch.serving._app import make_app
from smartsearch.serving._log import open_log
from smartsearch.serving._service import Service, ServiceSettings
