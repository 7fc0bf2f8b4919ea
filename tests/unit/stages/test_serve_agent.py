"""The official clients against our server, whose agent is a tiny real model."""

import asyncio
import dataclasses
import errno
import io
import socket
import time
from contextlib import contextmanager

import httpx
import httpx2
import openai
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from judge._audit import failures
from smartsearch import OutageError
from smartsearch.llm import SamplingRequest
from smartsearch.logs import read_logs
from smartsearch.records import ToolCall, Turn
from smartsearch.retrieval.server import serving
from smartsearch.serving import Service, ServiceSettings, make_app, open_log

from support import riddles
from support.commands import built_and_model

ASKED = [{"role": "user", "content": "Riddle 1?"}]


@pytest.fixture
def serve(careless_model, riddle_settings):
    @contextmanager
    def start(key="", log=None, policy=None, **limits):
        built, model = built_and_model(careless_model, *riddle_settings)
        built.prepare_search()
        agent = built.agent_under_test(model).agent()
        agent = dataclasses.replace(agent, policy=policy(model) if policy else agent.policy)
        service = Service(agent, built.search_tool(), ServiceSettings(**limits), 8, log)
        with serving(make_app(service, key=key)) as url:
            yield url

    return start


def client(url, key="none", kind=openai.OpenAI):
    return kind(base_url=f"{url}/v1", api_key=key, max_retries=0)


def ask(url, messages=ASKED, key="none", **options):
    return client(url, key).chat.completions.create(
        model="smartsearch", messages=messages, **options
    )


def call(url, tool, key="", **arguments):
    async def run():
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {key or 0}"})
        async with http, Client(streamable_http_client(f"{url}/mcp", http_client=http)) as session:
            return await session.call_tool(tool, arguments)

    return asyncio.run(run())


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def under_way(url):
    return httpx.get(f"{url}/health").json()["requests"]


def test_plain_streamed_and_mcp_answers_agree_and_are_logged(serve, tmp_path):
    with (tmp_path / "log.jsonl").open("ab", buffering=0) as log, serve(log=log) as url:
        assert [model.id for model in client(url).models.list()] == ["smartsearch"]
        plain = ask(url, [{"role": "system", "content": "Be kind."}, *ASKED])
        *chunks, last, counts = ask(url, stream=True, stream_options={"include_usage": True})
        tool = call(url, "ask", question="Riddle 1?").structured_content
        found = call(url, "search", query="tower", k=1).structured_content["result"]
    assert (plain.choices[0].message.content, plain.choices[0].finish_reason) == ("tuba", "stop")
    garden = {"id": "wrong", "title": "Garden", "text": riddles.WRONG.text, "url": None}
    assert plain.sources == [garden]
    assert 0 < plain.usage.completion_tokens < plain.usage.prompt_tokens
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert "".join(delta.content or "" for delta in deltas) == tool["answer"] == "tuba"
    assert "search: garden" in "".join(getattr(d, "reasoning_content", "") for d in deltas)
    assert (last.sources, tool["sources"], counts.usage) == (
        plain.sources,
        plain.sources,
        plain.usage,
    )
    assert [passage["id"] for passage in found] == ["right"]
    logged = [trace.trajectory for trace in read_logs(tmp_path / "log.jsonl").traces]
    assert [t.rounds[0].query for t in logged] == ["garden"] * 3 + ["tower"]
    assert plain.id in logged[0].id


def test_the_latest_earlier_messages_are_the_history(serve, tmp_path):
    texts = ["Old?", "x" * 99, "Who?", "Ada Moss did.", "Riddle 1?"]
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    with open_log(tmp_path / "log.jsonl") as log, serve(log=log, max_question_characters=30) as url:
        ask(url, [{"role": "system", "content": "Be kind."}, *messages])
    (trace,) = read_logs(tmp_path / "log.jsonl").traces
    assert (trace.question.text, trace.question.history) == ("Riddle 1?", ("Who?", "Ada Moss did."))


def test_32_clients_at_once_are_each_answered_as_when_alone(serve):
    conversations = [
        [{"role": "user", "content": f"Riddle {n * 7}?" + " Well?" * n}] for n in range(32)
    ]

    async def together(url):
        create = client(url, kind=openai.AsyncOpenAI).chat.completions.create
        return await asyncio.gather(*(create(model="m", messages=m) for m in conversations))

    with serve() as url:
        replies = [asyncio.run(together(url)), [ask(url, messages) for messages in conversations]]
    crowded, alone = (
        [(r.choices, r.searches, r.sources, r.usage) for r in side] for side in replies
    )
    assert crowded == alone
    assert len({reply.id for side in replies for reply in side}) == 64


class Endless:
    """A policy whose turn the real sampler would take very long to write."""

    def __init__(self, model):
        self.model, type(self).last = model, self

    async def next_turn(self, trajectory):
        self.model._sampler._decoder._has_ended = lambda _: False
        await self.model.sample(SamplingRequest((1, 2, 3), 4000))

    @property
    def running(self):
        return len(self.model._sampler._decoder.running) if "_sampler" in vars(self.model) else 0


@pytest.mark.parametrize("way", ["plain", "streamed", "mcp"])
def test_a_client_that_hangs_up_stops_the_sampler(serve, way):
    async def request(url):
        if way == "mcp":
            async with Client(f"{url}/mcp") as session:
                await session.call_tool("ask", {"question": "Riddle 1?"})
        async with httpx.AsyncClient(timeout=None) as http:
            body = {"messages": ASKED, "stream": way == "streamed"}
            await http.post(f"{url}/v1/chat/completions", json=body)

    async def hang_up(url):
        task = asyncio.create_task(request(url))
        await asyncio.to_thread(wait_for, lambda: Endless.last.running)
        (generation,) = Endless.last.model._sampler._decoder.running
        task.cancel()
        await asyncio.wait([task])
        return generation

    with serve(policy=Endless) as url:
        generation = asyncio.run(hang_up(url))
        wait_for(lambda: not under_way(url) and not Endless.last.running)
    assert generation.is_abandoned


class Stuck:
    def __init__(self, _):
        pass

    async def next_turn(self, trajectory):
        if "late" in trajectory.question and not trajectory.steps:
            return Turn(calls=(ToolCall.search("tower"),))
        if "down" in trajectory.question:
            raise OutageError("secret.example is down")
        return await asyncio.Future()


def test_limits_and_failures_are_errors_that_the_client_knows(serve):
    def status(url, content, **options):
        with pytest.raises(openai.APIStatusError) as refused:
            ask(url, [{"role": "user", "content": content}], **options)
        assert "secret" not in refused.value.message
        return refused.value.status_code

    picture = [{"type": "image_url", "image_url": {"url": "x"}}]
    with serve(policy=Stuck, max_question_characters=9, max_body_kb=1, max_seconds=0.1) as url:
        assert [status(url, text) for text in (" ", "x" * 10, picture, 7)] == [400] * 4
        assert [status(url, text) for text in ("x" * 2000, "down", "slow")] == [413, 503, 504]
        assert status(url, "x", n=2) == 400
        with pytest.raises(openai.APIError, match="max_seconds"):
            list(ask(url, stream=True))
        assert "max_k" in call(url, "search", query="a", k=101).content[0].text
        assert under_way(url) == 0
    with serve(policy=Stuck, max_requests=1) as url, ask(url, stream=True):
        assert [status(url, "x"), status(url, "x", stream=True)] == [429, 429]


def test_the_key_guards_every_route_and_without_one_web_pages_are_kept_out(serve):
    routes = [("GET", "/v1/models"), ("POST", "/v1/chat/completions"), ("POST", "/mcp")]

    def statuses(url, **headers):
        return {httpx.request(way, url + path, headers=headers).status_code for way, path in routes}

    with serve(key="sesame") as url:
        assert statuses(url) == statuses(url, Authorization="Bearer wrong") == {401}
        assert ask(url, key="sesame").answer == "tuba"
        assert not call(url, "search", key="sesame", query="tower").is_error
    with serve() as url:
        assert statuses(url, Origin="https://a.example") == statuses(url, Host="a.example") == {403}


def test_failed_requests_are_logged_as_an_audit_counts_them(serve, tmp_path):
    path = tmp_path / "log.jsonl"
    with open_log(path) as log, serve(log=log, policy=Stuck, max_seconds=1) as url:
        for question in ("down", "down late", "slow"):
            with pytest.raises(openai.InternalServerError):
                ask(url, [{"role": "user", "content": question}])
        assert call(url, "ask", question="down").is_error
    traces = read_logs(path).traces
    assert [trace.fields["status"] for trace in traces] == ["503", "503", "504", "503"]
    assert [len(failures(trace.trajectory)) for trace in traces] == [1] * 4
    assert [len(trace.trajectory.rounds) for trace in traces] == [0, 1, 0, 0]
    assert "secret" not in path.read_text()


class SmallDisk(io.FileIO):
    room = 100

    def write(self, data):
        if self.tell() >= self.room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data[: self.room - self.tell()])


def test_a_full_disk_costs_no_answer_and_tears_no_record(serve, tmp_path, caplog):
    with SmallDisk(tmp_path / "log.jsonl", "ab") as log, serve(log=log) as url:
        unlogged = ask(url)
        log.room = 10**6
        logged = ask(url)
    logs = read_logs(log.name)
    assert unlogged.answer == "tuba"
    assert f"{unlogged.id} is missing" in caplog.text
    assert ([trace.trajectory.id for trace in logs.traces], logs.malformed) == ([logged.id], [])


def test_a_line_torn_by_a_crash_does_not_spoil_the_next(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"torn')
    with open_log(path) as log:
        log.write(b"{}\n")
    assert path.read_text().splitlines() == ['{"torn', "{}"]


@pytest.mark.parametrize("route", ["/v1/chat/completions", "/mcp"])
def test_a_stalled_upload_is_ended(serve, route):
    head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
    with (
        serve(policy=Stuck, max_seconds=0.1) as url,
        socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60) as stalled,
    ):
        stalled.sendall(head.encode() + b"{")
        assert stalled.makefile("rb").read().startswith(b"HTTP/1.1 408")


def test_streams_that_arrive_together_get_429_past_the_limit(serve):
    async def together(url):
        create = client(url, kind=openai.AsyncOpenAI).chat.completions.create
        streams = (create(model="m", messages=ASKED, stream=True) for _ in range(16))
        ends = await asyncio.gather(*streams, return_exceptions=True)
        for stream in ends:
            if isinstance(stream, openai.AsyncStream):
                await stream.close()
        return sum(isinstance(end, openai.RateLimitError) for end in ends)

    with serve(policy=Stuck, max_requests=2) as url:
        assert asyncio.run(together(url)) == 14
