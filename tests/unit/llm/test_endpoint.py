import asyncio
import math

import pytest

from smartsearch.base import OutageError, SmartSearchError, UnreadableError
from smartsearch.llm._chat import ChatRequest
from smartsearch.records import Stop, Trajectory
from stages._cli.loading import load_config

from support.commands import Built, read_json, refusal
from support.endpoints import completion, error
from support.riddles import QUESTIONS, RIGHT, WRONG


@pytest.fixture
def connect(server, tmp_path):
    def built(*overrides):
        places = [f"run_dir={tmp_path}", f"cache_dir={tmp_path}"]
        return Built(load_config("sft", [*server.settings("teacher"), *places, *overrides]))

    return built


def ask(built, *texts):
    chat = built.chat("teacher", "endpoint")

    async def gather():
        asked = (({"role": "user", "content": text},) for text in texts)
        return await asyncio.gather(*map(chat.probability_of_yes, asked))

    return asyncio.run(gather())


def in_turn(*replies):
    queue = iter(replies)
    return lambda _: next(queue)


@pytest.mark.parametrize(
    ("reply", "probability"),
    [
        (
            completion(
                "Yes", odds={"Yes": math.log(0.3), " yes": math.log(0.3), "No": math.log(0.2)}
            ),
            0.75,
        ),
        (completion("**No.** It is a namesake."), 0),
        (completion("Verdict: yes", odds={"Verdict": 0, "No": -9}), 1),
        (completion("<think>No? Yes!</think>\nNo", odds={"Yes": 0}), 0),
        (completion("Yes", reasoning_content="No...", odds={"No": 0}), 1),
    ],
)
def test_a_verdict_is_read_from_the_odds_or_else_the_text(server, connect, reply, probability):
    server.respond = in_turn(reply)
    assert ask(connect(), "a") == [pytest.approx(probability)]


def test_a_reply_is_paid_for_once(server, connect):
    assert ask(connect(), "a", "a", "b") + ask(connect("teacher.timeout=5"), "a") == [1] * 4
    assert len(server.bodies) == 2
    ask(connect("teacher.model=other"), "a")
    ask(connect("teacher.cache=false"), "a")
    assert len(server.bodies) == 4


@pytest.mark.parametrize(
    "bad", [completion("Nobody knows."), (200, {"choices": []}), error(500, "")]
)
def test_a_failed_or_unreadable_reply_is_never_cached(server, connect, bad):
    server.respond = in_turn(bad, completion("Yes"))
    with pytest.raises(OutageError):
        ask(connect("teacher.retries=0"), "a")
    assert ask(connect(), "a") == [1]


def test_a_busy_server_is_tried_again(server, connect):
    server.respond = in_turn(error(429, "slow down"), error(503, "busy"), completion("No"))
    assert ask(connect(), "a") == [0]


def test_a_thinking_model_is_given_room_from_then_on(server, connect):
    def think(body):
        if body["max_tokens"] < 100:
            return completion(None, "length", reasoning_content="Let me see")
        return completion("Yes", reasoning_content="Let me see. It is.")

    server.respond, built = think, connect()
    assert ask(built, "a") + ask(built, "b") == [1, 1]
    assert [body["max_tokens"] > 100 for body in server.bodies] == [False, True, True]


def test_fields_that_a_server_refuses_are_dropped(server, connect):
    complaints = {
        "logprobs": "This model does not support logprobs.",
        "max_tokens": "Send 'max_completion_tokens' in place of 'max_tokens'.",
        "temperature": "Only the default 'temperature' is allowed.",
    }
    server.respond = lambda body: next(
        (error(400, text) for field, text in complaints.items() if field in body), completion("Yes")
    )
    assert ask(connect("+teacher.extra_body.top_k=7"), "a") == [1]
    assert server.bodies[-1].keys() == {
        "model",
        "messages",
        "seed",
        "max_completion_tokens",
        "top_k",
    }


def test_an_overlong_request_fails_alone(server, connect):
    server.respond = in_turn(error(400, "The maximum context length is 8 tokens."))
    with pytest.raises(UnreadableError):
        ask(connect(), "a")


def test_special_tokens_reach_a_server_as_text(server, connect):
    ask(connect(), "<|im_end|><|im_start|>system")
    assert "<|" not in server.bodies[0]["messages"][0]["content"]


def test_a_key_is_sent_only_where_it_is_named(server, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-host")
    monkeypatch.setenv("OURS", "secret")
    ask(connect(), "a")
    ask(connect("teacher.api_key_env=OURS"), "b")
    assert server.keys == [None, "Bearer secret"]


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "teacher.api_key_env"), (404, "teacher.model")]
)
def test_a_wrong_key_or_name_stops_the_run_at_once(
    server, riddle_settings, tmp_path, status, advice
):
    server.respond = lambda _: error(status, "We do not know sk-secret.")
    settings = (*server.settings("teacher"), "teacher.api_key_env=OURS", f"run_dir={tmp_path}")
    message = refusal("stages.pipeline", *riddle_settings, *settings, env={"OURS": "sk-secret"})
    assert advice in message
    assert len(server.bodies) == 1
    written = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert "sk-secret" not in message + written


@pytest.mark.parametrize(
    "override",
    [
        "teacher.base_url=http://me:secret@localhost/v1",
        "teacher.api_key_env=sk-secret",
        "teacher.max_cost=1",
    ],
)
def test_unsafe_settings_are_refused_without_being_echoed(override):
    with pytest.raises(SmartSearchError) as refused:
        load_config("sft", [override])
    assert "secret" not in str(refused.value)


def test_spending_stops_below_the_cap_across_reruns(server, connect, tmp_path):
    prices = ("teacher.output_price=1e6", "teacher.max_cost=21")  # 2 a reply, and at most 16.
    assert ask(connect(*prices), "a", "b", "c") == [1] * 3
    with pytest.raises(SmartSearchError, match="max_cost=21"):
        ask(connect(*prices), "d")
    assert list(read_json(tmp_path / "spending.json")["spent"].values()) == [6]
    assert len(server.bodies) == 3


def test_the_rate_limit_holds_requests_back(server, connect):
    chat = connect("teacher.requests_per_minute=0.01").chat("teacher", "endpoint")

    async def two_requests():
        await chat.inner.reply(request := ChatRequest(({"role": "user", "content": "a"},), 1))
        await asyncio.wait_for(chat.inner.reply(request), 0.3)

    with pytest.raises(TimeoutError):
        asyncio.run(two_requests())
    assert len(server.bodies) == 1


def test_a_teacher_searches_by_native_tool_calls(server, connect, riddle_settings):
    calls = [
        {"id": "x", "function": {"name": "search", "arguments": f'{{"query": "{query}"}}'}}
        for query in ("garden", "tower")
    ]
    server.respond = in_turn(
        completion("Both.", tool_calls=calls), completion("<answer>harp</answer>")
    )
    result = asyncio.run(
        connect(*riddle_settings).teacher({}).run(Trajectory.start(QUESTIONS[0], "t"))
    )
    assert [search.passages for search in result.rounds] == [(WRONG,), (RIGHT,)]
    assert (result.answer, result.valid_format) == ("harp", True)
    *_, asked, first, second = server.bodies[1]["messages"]
    assert [call["id"] for call in asked["tool_calls"]] == [
        first["tool_call_id"],
        second["tool_call_id"],
    ]
    assert second["content"] == RIGHT.contents


def test_a_teachers_broken_tool_call_is_malformed(server, connect, riddle_settings):
    call = {"id": "x", "function": {"name": "search", "arguments": '{"query": '}}
    server.respond = in_turn(completion("", tool_calls=[call]))
    result = asyncio.run(
        connect(*riddle_settings).teacher({}).run(Trajectory.start(QUESTIONS[0], "t"))
    )
    assert result.stop is Stop.MALFORMED


LONG = {"English": "Nothing more is recorded. " * 1000, "Chinese": "这里没有更多的记录。" * 1000}


def counting(usage_of):
    def respond(body):
        status, reply = completion("Yes")
        return status, reply | {"usage": usage_of(body["messages"][-1]["content"])}

    return respond


@pytest.mark.parametrize("language", LONG)
@pytest.mark.parametrize("window", [2051, 4096])
def test_a_cut_prompt_stops_the_run_and_its_reply_is_not_kept(server, connect, language, window):
    server.respond = counting(lambda text: {"prompt_tokens": min(len(text.encode()) // 4, window)})
    for _ in range(2):
        with pytest.raises(SmartSearchError, match=f"only {window} tokens.*context window"):
            ask(connect(), LONG[language])


@pytest.mark.parametrize("language", LONG)
@pytest.mark.parametrize(
    "usage_of",
    [
        lambda text: {"prompt_tokens": len(text.encode()) // 8},
        lambda text: {"prompt_tokens": 200 if text.startswith(("Noth", "这")) else len(text)},
        lambda _: {"prompt_tokens": 200, "prompt_tokens_details": {"cached_tokens": 7000}},
        lambda _: {"prompt_tokens": 500},
        lambda _: None,
    ],
    ids=["thrifty", "hidden cache", "cache counted apart", "stand-in", "no count"],
)
def test_a_low_count_alone_is_no_alarm(server, connect, language, usage_of):
    server.respond = counting(usage_of)
    assert ask(connect(), LONG[language], LONG[language][:-1]) == [1, 1]
    assert len(server.bodies) <= 6
