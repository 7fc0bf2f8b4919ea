import asyncio
import json
import sys

import pytest

from smartsearch import OutageError, SmartSearchError
from smartsearch.base._errors import RefusedQueryError
from smartsearch.retrieval._blocking import Blocked, BlockList
from smartsearch.retrieval._http import HttpApi
from smartsearch.retrieval.mcp import McpRetriever
from smartsearch.retrieval.server import serving
from smartsearch.serving import Service, ServiceSettings, make_app
from stages._cli.loading import load_config

from support import mcp_server, riddles
from support.commands import Built

COMMAND = [sys.executable, "-P", mcp_server.__file__]
TEXTS = [page["content"] for page in mcp_server.PAGES]


def texts(retriever, query="tower", k=2):
    return [hit.passage.text for hit in asyncio.run(retriever.search(query, k))]


@pytest.fixture(scope="module")
def url():
    with serving(mcp_server.server.streamable_http_app()) as address:
        yield f"{address}/mcp"


@pytest.mark.parametrize("tool", ["search", "blocks", "as_json_text"])
def test_the_usual_shapes_need_no_description(url, tool):
    assert texts(McpRetriever(url, tool)) == TEXTS
    assert texts(McpRetriever(url, tool), k=1) == TEXTS[:1]


def test_any_other_is_described_as_an_http_api_is(url):
    with pytest.raises(SmartSearchError, match=r"wants \['words', 'shelf'\].*retriever.api"):
        texts(McpRetriever(url, "odd"))
    api = HttpApi({"words": "{query}", "shelf": "A"}, "data.rows", text="body")
    assert texts(McpRetriever(url, "odd", api), "{k}") == ["{k} on A"]


def test_a_wrong_tool_or_command_is_named(url):
    with pytest.raises(SmartSearchError, match="among: search, blocks"):
        texts(McpRetriever(url, "find"))
    with pytest.raises(SmartSearchError, match="cannot be started"):
        texts(McpRetriever(["no-such-program"]))


def test_a_child_gets_its_key_and_is_started_again_after_a_crash():
    async def search():
        retriever = McpRetriever(COMMAND, key="sesame", key_variable="SHAPES_KEY")
        with pytest.raises(RefusedQueryError, match="no, <key>"):
            await retriever.search("refuse", 1)
        with pytest.raises(OutageError):
            await retriever.search("crash", 1)
        return await asyncio.gather(*(retriever.search(q, 1) for q in ["tower", "garden"] * 20))

    assert [hit.passage.title for (hit,) in asyncio.run(search())] == ["Tower", "Garden"] * 20


def test_our_own_server_is_searched_through_the_config(riddle_settings, monkeypatch):
    (local := Built(load_config("ask", riddle_settings))).prepare_search()
    service = Service(None, local.search_tool(), ServiceSettings(), 8)
    monkeypatch.setenv("KEY", "sesame")

    def remote(*overrides):
        given = ["retriever=mcp", f"retriever.url={url}/mcp", "retriever.patience=0", *overrides]
        return Built(load_config("ask", given)).retriever()

    with serving(make_app(service, key="sesame")) as url:
        (hit,) = asyncio.run(remote("retriever.api_key_env=KEY").search("tower", 1))
        assert hit.passage == riddles.RIGHT
        with pytest.raises(SmartSearchError, match="api_key_env"):
            texts(remote())
    with pytest.raises(OutageError):
        texts(remote())


LISTED = [
    ("Staging", "https://docs.example/staging", "It listens on port 9201."),
    ("Firewall", "https://docs.example/firewall", "The port is closed."),
    ("Clusters", "https://docs.example/clusters", "See https://docs.example/firewall too."),
]


def listing(layout, pages=LISTED):
    results = (layout.format(*page, n=n) for n, page in enumerate(pages, start=1))
    return "Found 3 results:\n" + "\n".join(results)


def unblocked(url, reply, pattern="docs.example/firewall"):
    retriever = Blocked(McpRetriever(url, "echo"), BlockList([pattern]), 3)
    return [hit.passage for hit in asyncio.run(retriever.search(reply, 3))]


@pytest.mark.parametrize(
    "layout",
    [
        "\nTitle: {0}\nURL: {1}\nContent: {2}",
        "Title: {0}\r\nDescription: {2}\r\nURL: {1}\r\n",
        "{n}. {0}\n   URL: {1}\n   Summary: {2}\n",
        "**Title:** {0}\n**Link:** {1}\n{2}\n---",
        "URL: {1}\nTitle: {0}\nText: {2}",
        "## [{0}]({1})\n{2}\n",
        "[{n}] {0}\n{1}\n{2}",
    ],
)
def test_results_in_one_text_are_split_so_that_one_can_be_blocked(url, layout):
    found = [(p.title, p.id, p.text) for p in unblocked(url, listing(layout))]
    assert found == [LISTED[0], LISTED[2]]


@pytest.mark.parametrize("pattern", ["docs.example/firewall", "*/fire*", "Firewall"])
@pytest.mark.parametrize("layout", ["{0} ({1}): {2}", "{0}: {2}\nSource: {1}", "{0},{1},{2}"])
def test_a_text_that_cannot_be_split_is_blocked_whole(url, layout, pattern, caplog):
    text = listing(layout, LISTED[:2])
    assert unblocked(url, text, pattern) == []
    assert "left out whole" in caplog.text
    assert [p.text for p in unblocked(url, text, "docs.example/other")] == [text]


def test_a_result_with_an_id_is_blocked_by_its_address_too(url):
    rows = [{"id": title[0], "url": address, "text": text} for title, address, text in LISTED]
    assert [p.id for p in unblocked(url, json.dumps(rows))] == ["S", "C"]
