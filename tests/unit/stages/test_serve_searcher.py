"""A searcher behind our server, in `stages.ask` and in `SearchAgent`. Its model is scripted."""

import asyncio
import dataclasses
import runpy
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import openai
import pytest
from mcp import Client

from smartsearch import OutageError
from smartsearch.logs import read_logs
from smartsearch.retrieval.server import serving
from smartsearch.serving import Service, ServiceSettings, make_app, open_log
from stages._cli.loading import load_config
from stages.agent import SearchAgent

from support import riddles
from support.commands import Built, read_json_lines, run
from support.endpoints import completion, scripted_server

EXAMPLES = Path(__file__).parents[3] / "examples"
FOLLOW_UP = "What does it play?"
IN_GARDEN = "Is it in the garden?"  # The plain search finds the garden.
HISTORY = ["What is tall?", "The spire."]
MESSAGES = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": [{"type": "text", "text": HISTORY[0]}]},
    {"role": "assistant", "content": HISTORY[1], "tool_calls": None},
    {"role": "user", "content": FOLLOW_UP},
]
TOWER, GARDEN = ({"id": p.id, "contents": p.contents} for p in (riddles.RIGHT, riddles.WRONG))


def respond(body):
    """The searcher knows that the spire is the tower. The reader repeats what it is shown."""
    prompt = str(body["messages"])
    if "The tower plays" in prompt:
        return completion("harp")
    if "The garden plays" in prompt:
        return completion("tuba")
    return completion(f"<search>{'tower' if 'spire' in prompt else 'garden'}</search>")


@pytest.fixture
def model():
    with scripted_server(respond) as server:
        yield server


@pytest.fixture
def settings(model, riddle_settings, tmp_path):
    searcher = ["searcher.enabled=true", "searcher.plain_weight=0.5", "searcher.turn_words=5"]
    policy = [*model.settings("policy"), "policy.native_tools=false"]
    one_passage = ["retriever.top_k=1", "judge.max_repeated=0"]
    return [*riddle_settings, *searcher, *policy, *one_passage, f"run_dir={tmp_path / 'run'}"]


@pytest.fixture
def serve(settings):
    @contextmanager
    def start(*overrides, key="", log=None, policy=None, **limits):
        built = Built(load_config("serve_agent", [*settings, *overrides]))
        built.prepare_search()
        agent = built.agent_under_test(None).agent()
        agent = dataclasses.replace(agent, policy=policy or agent.policy)
        service = Service(agent, built.search_tool(), ServiceSettings(**limits), 8, log)
        with serving(make_app(service, key=key)) as url:
            yield url

    return start


def retrieve(url, *queries, **fields):
    return httpx.post(f"{url}/retrieve", json={"queries": queries, **fields}, timeout=60)


def use_mcp(url, tool, **arguments):
    """Returns the names of the tools, and the reply of one."""

    async def use():
        async with Client(f"{url}/mcp") as session:
            names = [tool.name for tool in (await session.list_tools()).tools]
            return names, await session.call_tool(tool, arguments)

    return asyncio.run(use())


def chat(url, **options):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
    return client.chat.completions.create(model="m", messages=MESSAGES, **options)


def test_every_route_hands_over_what_the_searcher_finds_for_a_history(serve):
    with serve() as url:
        assert retrieve(url, FOLLOW_UP).json() == {"result": [[GARDEN]]}
        for history in (HISTORY, MESSAGES):
            assert retrieve(url, FOLLOW_UP, history=history).json() == {"result": [[TOWER]]}
            _, reply = use_mcp(url, "search", query=FOLLOW_UP, history=history)
            assert reply.structured_content["result"] == [
                {"id": "right", "title": "Tower", "text": riddles.RIGHT.text, "url": None}
            ]
        body = {"query": FOLLOW_UP, "history": HISTORY}
        assert httpx.post(f"{url}/search", json=body).json() == [TOWER]
        reply = retrieve(url, IN_GARDEN, history=HISTORY, topk=2, return_scores=True)
    first, second = reply.json()["result"][0]
    assert (first["document"], second["document"]) == (TOWER, GARDEN)
    assert first["score"] > second["score"]


def test_another_agents_routes_ask_the_retriever_alone(serve, model):
    with serve("searcher.enabled=false") as url:
        assert retrieve(url, "garden", history=HISTORY).json() == {"result": [[GARDEN]]}
    assert not model.bodies


def test_the_log_has_the_history_the_models_query_and_what_was_sent(serve, tmp_path):
    path = tmp_path / "log.jsonl"
    with open_log(path) as log, serve(log=log) as url:
        retrieve(url, IN_GARDEN, history=MESSAGES[:-1], topk=2)
    (trace,) = read_logs(path).traces
    assert (trace.question.text, list(trace.question.history)) == (IN_GARDEN, HISTORY)
    assert [search.query for search in trace.trajectory.rounds] == ["tower"]
    (entry,) = read_json_lines(path)
    assert [passage["id"] for passage in entry["record"]["handed"]] == ["right", "wrong"]


def test_long_answers_do_not_crowd_out_the_exchange_that_names_the_topic(serve):
    history = [*HISTORY, *["Go on.", "And so on. " * 300] * 4]
    with serve() as url:
        assert retrieve(url, FOLLOW_UP, history=history).json() == {"result": [[TOWER]]}


def test_bad_requests_are_refused_as_the_retrieval_server_refuses_them(serve):
    with serve(max_queries=5, max_requests=2, max_question_characters=20) as url:
        mixed = retrieve(url, "a", " ", "x" * 21, "b", "c").json()
        odd = retrieve(url, FOLLOW_UP, history=["Who?"])
        assert retrieve(url, *"abcdef").status_code == 413
        assert retrieve(url, "a", topk=101).status_code == 400
        assert "must be a list" in retrieve(url, "a", history=7).json()["detail"]
        assert "odd number" in use_mcp(url, "search", query="a", history=["b"])[1].content[0].text
    assert mixed["result"] == [[GARDEN], [], [], [GARDEN], [GARDEN]]
    assert sorted(mixed["errors"]) == ["1", "2"]
    assert (odd.status_code, odd.json()["result"]) == (400, [[]])
    assert "odd number" in odd.json()["detail"]
    with serve(key="sesame") as url:
        assert retrieve(url, "a").status_code == 401


class Stuck:
    async def next_turn(self, trajectory):
        if trajectory.question == "down":
            raise OutageError("secret.example is down")
        await asyncio.Future()


def wait_until_idle(url):
    deadline = time.monotonic() + 30
    while httpx.get(f"{url}/health").json()["requests"]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_failure_or_a_hang_up_stops_all_of_a_requests_queries(serve, tmp_path):
    path = tmp_path / "log.jsonl"
    with open_log(path) as log, serve(log=log, policy=Stuck()) as url:
        failed = retrieve(url, "slow", "down")
        wait_until_idle(url)
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(f"{url}/retrieve", json={"queries": ["slow", "slow"]}, timeout=1)
        wait_until_idle(url)
    assert failed.status_code == 503
    assert "secret" not in failed.text
    assert [entry["status"] for entry in read_json_lines(path)] == [503, 499, 499, 499]
    with serve(policy=Stuck(), max_seconds=0.1) as url:
        assert retrieve(url, "slow").status_code == 504


def test_only_a_searcher_with_a_reader_answers(serve, model):
    with serve() as url:
        for stream in (False, True):
            with pytest.raises(openai.BadRequestError, match="no reader"):
                chat(url, stream=stream)
        assert use_mcp(url, "search", query="a")[0] == ["search"]
    with serve(*model.settings("reader")) as url:
        reply = chat(url)
        _, tool = use_mcp(url, "ask", question=FOLLOW_UP, history=HISTORY)
    assert (reply.choices[0].message.content, reply.searches) == ("harp", ["tower"])
    assert [source["id"] for source in reply.sources] == ["right"]
    assert tool.structured_content["answer"] == "harp"


def test_ask_shows_what_is_handed_over_and_then_any_readers_answer(settings, model):
    asked = [*settings, f"question={FOLLOW_UP}", 'history=["What is tall?","The spire."]']
    handed = f"handed over  [Tower] {riddles.RIGHT.text}"
    assert run("stages.ask", *asked).splitlines()[-1].strip() == handed
    read = run("stages.ask", *asked, *model.settings("reader"))
    assert handed in read
    assert read.splitlines()[-1] == "harp"


def test_the_same_searcher_from_python(settings):
    with SearchAgent(*settings) as agent:
        result = agent.ask(FOLLOW_UP, HISTORY)
    assert (result.answer, result.handed) == (None, (riddles.RIGHT,))
    assert agent.evidence(result) == [riddles.RIGHT]


def test_the_example_gives_a_hosted_model_the_searchers_passages(serve, monkeypatch, capsys):
    example = runpy.run_path(str(EXAMPLES / "with_openai.py"))
    with scripted_server(lambda _: completion(HISTORY[1])) as hosted, serve() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", hosted.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        example["main"](url, "hosted", HISTORY[0], FOLLOW_UP)
    system, *dialogue = (message["content"] for message in hosted.bodies[1]["messages"])
    assert system.endswith(riddles.RIGHT.contents)
    assert dialogue == [*HISTORY, FOLLOW_UP]
    assert capsys.readouterr().out.splitlines()[-1] == f"{FOLLOW_UP} The spire. [right]"
