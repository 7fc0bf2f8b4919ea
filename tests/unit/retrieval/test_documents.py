"""Whole documents: from an index, and from web servers on loopback."""

import asyncio
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.agent._extracts import best_extract, places_of, words_of
from smartsearch.agent.harness._limits import Guards
from smartsearch.agent.harness._reading import Reader
from smartsearch.agent.harness._settings import GuardSettings
from smartsearch.base._errors import ToolError
from smartsearch.llm import endpoint
from smartsearch.llm._usage import Usage
from smartsearch.records import Passage, Stop
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._scraping import WebDocuments, is_public

from support.endpoints import completion
from support.records import searched, trajectory
from support.searching import search_over

ARTICLE = "The keeper of the lighthouse plays the harp in the café on every single evening. " * 4
PAGE = f"<html><meta charset=latin-1><nav>Menu</nav><article><p>{ARTICLE}</p></article></html>"


def test_a_document_is_its_cut_passages_or_its_neighbours_of_one_title(tmp_path):
    rows = [
        ("a#0", "A"),
        ("a#1", "A"),
        ("b#0", "A"),
        ("3", "B"),
        ("4", "B"),
        ("5", "C"),
        ("6", "D"),
    ]
    passages = [Passage(name, title, f"w{n}") for n, (name, title) in enumerate(rows)]
    library = search_over(tmp_path, passages, "retriever=bm25").index().documents(BlockList(["D"]))
    texts = [asyncio.run(library.read(name)).text for name in ("a", "[b]", "4", "5")]
    assert texts == ["w0 w1", "w2", "w3 w4", "w5"]
    for name in ("6", "a#0", "", "../c.jsonl"):
        with pytest.raises(ToolError, match="no such document"):
            asyncio.run(library.read(name))


@given(st.integers(0, 60), st.integers(0, 60), st.integers(1, 9))
def test_an_extract_holds_the_query_wherever_it_stands(before, after, size):
    text = "so " * before + "Harp," + "\nso" * after
    assert "Harp" in best_extract(text, "the harp", size)
    assert len(best_extract(text, "the harp", size).replace("...", "").split()) <= size
    assert places_of(words_of(text), "ARP", 5) == [before]


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Host"]))
        kind, _, target = self.path[1:].partition("?")
        time.sleep(0.5 * (kind == "slow"))
        self.send_response({"to": 302, "gone": 404}.get(kind, 200))
        self.send_header("Location", target or "/to")
        self.send_header("Content-Type", "image/png" if kind == "image" else "text/html")
        self.end_headers()
        self.wfile.write(PAGE.encode("latin-1") * (99 if kind == "large" else 1))

    def log_message(self, *_):
        pass


@contextmanager
def site(address="127.0.0.1"):
    with ThreadingHTTPServer((address, 0), Site) as server:
        server.asked, server.url = [], f"http://{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def web(*blocked, seconds=30):
    """To it, one loopback address stands for the public web."""
    return WebDocuments(BlockList(blocked), 10_000, seconds, allows=lambda ip: ip == "127.0.0.1")


def test_only_global_addresses_are_public():
    assert all(map(is_public, ("93.184.216.34", "2606:2800:220:1::1")))
    private = ("127.0.0.1", "10.0.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1")
    wrapped = ("fe80::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::1")
    assert not any(map(is_public, (*private, *wrapped)))


def test_a_private_address_is_never_asked_by_name_or_after_a_redirect():
    with site() as public, site("127.0.0.2") as private:
        guarded = WebDocuments(BlockList(()), 10_000, 30)
        for library, url in (
            (guarded, public.url),
            (guarded, public.url.replace("127.0.0.1", "localhost")),
            (web(), f"{public.url}/to?{private.url}/"),
        ):
            with pytest.raises(ToolError, match="not public"):
                asyncio.run(library.read(url))
    assert (len(public.asked), private.asked) == (1, [])


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("large", "too large"),
        ("slow", "too long"),
        ("gone", "404"),
        ("image", "not text"),
        ("to", "too often"),
        ("to?/answers/1", "blocked"),
        ("to?ftp://127.0.0.1/", "could not be fetched"),
    ],
)
def test_a_page_that_cannot_be_read_is_a_message(path, fault):
    library = web("127.0.0.1/answers", seconds=0.2 if path == "slow" else 30)
    with site() as server, pytest.raises(ToolError, match=fault):
        asyncio.run(library.read(f"{server.url}/{path}"))


def test_a_page_is_fetched_once_without_its_menu_and_can_be_summed_up(server):
    server.respond = lambda _: completion("A harp.")
    chat = endpoint(server.url, "m")
    with site() as pages:
        url, library = f"{pages.url}/to?/page", web()
        (whole,) = asyncio.run(Reader(library, 500).scrape(url)).passages
        (summary,) = asyncio.run(Reader(library, 500, chat).scrape(url, "music")).passages
    assert (whole.text, summary.text) == (ARTICLE.strip(), "A harp.")
    assert [path for path, _ in pages.asked] == ["/to?/page", "/page"]
    assert server.bodies[0]["messages"][1]["content"].endswith("evening.\nGoal: music")


def test_the_guard_on_domains_counts_a_site_once_a_reply():
    pages = [
        Passage(f"https://{host}/{n}", "", "x") for n, host in enumerate(["a.org", "www.a.org"])
    ]
    guards, once = Guards(GuardSettings(same_domain=2)), searched("q", *pages)
    assert guards(trajectory(once), Usage()).stop is None
    assert guards(trajectory(once, searched("r", pages[1])), Usage()).stop is Stop.SAME_DOMAIN
