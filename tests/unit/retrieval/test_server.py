import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from cachetools import LRUCache

from smartsearch.agent import Agent, Tool
from smartsearch.base import SmartSearchError
from smartsearch.base._batching import Batcher
from smartsearch.lab._scripted_teacher import ScriptedTeacher
from smartsearch.records import ToolCall, Trajectory
from smartsearch.retrieval import Hit
from smartsearch.retrieval._guards import Cached
from smartsearch.retrieval._retriever import ServerLimits
from smartsearch.retrieval.server import make_app, serving

from support.commands import refusal
from support.records import FILM, PILOT, POET, QUESTION
from support.searching import find, search_over, search_with, served, write_corpus

HALF_AN_UPLOAD = b"POST /search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
OAKBY = {"id": "pilot", "contents": PILOT.contents}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    corpus = write_corpus(tmp_path_factory.mktemp("corpus"), [FILM, PILOT, POET])
    return ["retriever=bm25", f"data.corpus={corpus}"]


@pytest.fixture(scope="module")
def client(settings):
    limits = ("serve.max_body_kb=8", "serve.max_queries=3", "serve.max_k=2")
    with served(*settings, *limits) as (_, url), httpx.Client(base_url=url) as client:
        yield client


def test_it_binds_to_loopback_and_is_healthy(client):
    assert client.base_url.host == "127.0.0.1"
    assert client.get("/health").json() == {"status": "healthy", "passages": 3}


def test_search_r1s_route(client):
    def ask(**body):
        return client.post("/retrieve", json=body).json()

    assert ask(queries=["Oakby", "zebra"], topk=2) == {"result": [[OAKBY], []]}
    ((hit,),) = ask(queries=["Oakby"], topk=None, return_scores=True)["result"]
    assert (hit["document"], hit["score"] > 0) == (OAKBY, True)
    assert ask(queries=[]) == {"result": []}


def test_the_authors_routes(client):
    def ask(route, query, scored):
        return client.post(route, json={"query": query, "top_n": 1, "return_score": scored}).json()

    assert ask("/search", "Oakby", False) == [OAKBY]
    documents, (score,) = ask("/search", "Oakby", True)
    assert documents == [OAKBY]
    assert ask("/batch_search", ["Oakby", " "], False) == [[OAKBY], []]
    assert ask("/batch_search", ["Oakby"], True) == [[[OAKBY]], [[score]]]


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("/search", {"query": " "}, 400, "blank"),
        ("/search", {"query": "a" * 2001}, 400, "longer than 2000"),
        ("/search", {"query": "a" * 9000}, 413, "Too Large"),
        ("/search", {"query": "a", "top_n": 4}, 400, "above the corpus's 3 passages"),
        ("/search", {"query": "a", "top_n": 3}, 400, "serve.max_k=2"),
        ("/search", {"query": "a", "top_n": 0}, 400, "top_n"),
        ("/search", ["a"], 400, "Expected `object`"),
        ("/retrieve", {"queries": ["a"] * 4}, 413, "serve.max_queries=3"),
        ("/retrieve", {"queries": [""]}, 400, '"result":[[]]'),
        ("/batch_search", {"query": [""]}, 400, "blank"),
    ],
)
def test_a_bad_request_gets_its_reason(client, route, body, status, message):
    reply = client.post(route, json=body)
    assert (reply.status_code, message in reply.text) == (status, True)


@pytest.mark.parametrize("body", [b"", b'{"query": "\xff"}', b'{"x":' + b"[" * 8000])
def test_an_unreadable_body_is_refused(client, body):
    assert client.post("/search", content=body).status_code == 400


def test_a_bad_query_fails_alone(client):
    reply = client.post("/retrieve", json={"queries": ["", "Oakby"]})
    assert reply.json() == {"result": [[], [OAKBY]], "errors": {"0": "The query is blank."}}


@pytest.mark.parametrize("kind", ["search_r1", "smartsearch"])
def test_our_client_speaks_both_ways(kind, client, tmp_path):
    remote = (f"retriever={kind}", f"retriever.url={client.base_url}", "retriever.top_k=2")
    local = search_over(tmp_path, [FILM, PILOT, POET], "retriever=bm25", "retriever.top_k=2")
    assert find(search_with(tmp_path, *remote), "poet Ada Moss") == find(local, "poet Ada Moss")


def test_concurrent_requests_share_batches_and_a_cache():
    batches, arrived, all_here = [], [], threading.Event()

    def answer(queries):
        all_here.wait(30)
        batches.append(list(queries))
        return [[Hit(FILM, 1.0)]] * len(queries)

    class Slow:
        batcher = Batcher(answer, 64)

        async def search(self, query, k):
            arrived.append(query)
            if len(arrived) == 8:
                all_here.set()
            return await self.batcher.submit(query)

    app = make_app(Cached(Slow(), LRUCache(99)), ServerLimits(8, 8, 8), 1)
    with serving(app) as url, httpx.Client() as web, ThreadPoolExecutor(16) as threads:
        queries = [str(n % 8) for n in range(32)]
        replies = threads.map(lambda q: web.post(f"{url}/search", json={"query": q}), queries)
        assert [reply.json()[0]["id"] for reply in replies] == ["film"] * 32
    assert sorted(arrived) == list("01234567")
    assert len(batches) <= 2


def test_a_token_is_needed_where_one_is_set(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "sesame")
    with served(*settings, "serve.token_env=TOKEN") as (_, url):
        remote = ("retriever=search_r1", f"retriever.url={url}", "retriever.top_k=2")
        with pytest.raises(SmartSearchError, match=r"401(.|\n)*retriever.api_key_env"):
            find(search_with(tmp_path, *remote), "Oakby")
        keyed = search_with(tmp_path, *remote, "retriever.api_key_env=TOKEN")
        assert find(keyed, "Oakby") == (PILOT,)


@pytest.mark.parametrize("route", ["/retrieve", "/search", "/batch_search"])
def test_other_sites_pages_and_host_names_are_kept_out(client, route):
    def status(**headers):
        return client.post(route, json={}, headers=headers).status_code

    assert status(Origin="https://a.example") == status(Origin="null") == 403
    assert status(Host="a.example") == status(Host="localhost.a.example") == 403
    assert status(Origin="http://localhost:3000", Host="localhost:8000") == 400


def test_a_stalled_upload_is_ended():
    with (
        serving(make_app(None, ServerLimits(), 1, upload_seconds=0.1)) as url,
        socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60) as stalled,
    ):
        stalled.sendall(HALF_AN_UPLOAD)
        assert stalled.makefile("rb").read().startswith(b"HTTP/1.1 408")


def test_a_port_in_use_is_refused(settings):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Choose another port=" in refusal("stages.serve", *settings, f"port={port}")


def test_a_killed_and_restarted_server_loses_no_trajectory(settings, tmp_path):
    async def roll_out(server, url):
        remote = ("retriever=smartsearch", f"retriever.url={url}", "retriever.top_k=2")
        teacher = ScriptedTeacher({QUESTION.id: QUESTION})
        tool, searches = search_with(tmp_path, *remote).search_tool(), []

        async def search_and_kill(query: str):
            searches.append(query)
            if len(searches) == 11:
                server.kill()
            return await tool(ToolCall.search(query))

        agent = Agent(teacher, [Tool(search_and_kill, tool.spec)], 4)
        rollouts = asyncio.gather(
            *(agent.run(Trajectory.start(QUESTION, "t", n)) for n in range(9))
        )
        await asyncio.to_thread(server.wait)
        assert not rollouts.done()
        with served(*settings, f"port={httpx.URL(url).port}"):
            return await rollouts

    with served(*settings) as (server, url):
        trajectories = asyncio.run(roll_out(server, url))
    assert [t.answer for t in trajectories] == ["Elmford"] * 9


def test_a_large_request_takes_turns_and_ends_when_its_client_hangs_up(caplog):
    searched, has_begun, may_go_on = [], threading.Event(), threading.Event()

    async def search(query, _):
        searched.append(query)
        has_begun.set()
        if len(searched) == 1:
            await asyncio.to_thread(may_go_on.wait)
        return [Hit(FILM, 1.0)]

    limits = ServerLimits(max_body_kb=64, max_queries=4096, max_k=1)
    with serving(make_app(SimpleNamespace(search=search), limits, 1)) as url:
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(f"{url}/retrieve", json={"queries": ["q"] * 4096}, timeout=0.5)
        has_begun.wait()
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as cut_short:
            cut_short.sendall(HALF_AN_UPLOAD)
        assert httpx.post(f"{url}/search", json={"query": "other"}).json()[0]["id"] == FILM.id
        may_go_on.set()
    assert len(searched) < 200
    assert not [record for record in caplog.records if record.exc_info]
