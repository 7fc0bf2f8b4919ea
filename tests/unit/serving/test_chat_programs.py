"""The official SDK and Chromium against our server, on a real index. Its model is scripted."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

import httpx
import openai
import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from markdown_it import MarkdownIt
from openai.types.responses import Response, ResponseStreamEvent
from playwright.sync_api import sync_playwright
from pydantic import TypeAdapter

from smartsearch import SmartSearchError
from smartsearch.base import NOT_FOUND
from smartsearch.logs import read_logs
from smartsearch.retrieval.server import serving
from smartsearch.serving import Service, ServiceSettings, make_app, open_log
from stages._cli.loading import load_config

from support.commands import Built, read_json_lines
from support.endpoints import completion, error, scripted_server

REQUESTS = Path(__file__).parents[2] / "fixtures/requests"
BASE = "https://docs.example"
PORT = "Which port does the staging cluster listen on?"
OWNER = "Who looks after it?"
TITLE = "Teams ](javascript:alert(1)) <img src=x onerror=alert(1)>"
DOCUMENTS = {
    "clusters.md": "# Clusters\n\n## Staging\n\nThe staging cluster listens on port 9201.\n",
    "teams.md": f"---\ntitle: '{TITLE}'\nurl: https://wiki.example/t(1)\n---\nIts owner is Tern.\n",
}
CITED = f"9201\n\n**Sources**\n\n1. [Clusters]({BASE}/clusters.md#staging)"
# Each question's query and answer.
SCRIPT = {
    OWNER: ("owner", "Tern"),
    "Which colour?": ("staging", "Sorry, I couldn't find that in the documents."),
    "Which size?": ("staging", ""),
    PORT: ("staging port", "9201"),
}


def respond(body):
    prompt = str(body["messages"])
    if "Is it down?" in prompt:
        return error(500, "secret.example is down")
    query, answer = next(SCRIPT[question] for question in SCRIPT if question in prompt)
    if f"<search>{query}</search>" in prompt:
        return completion(f"<think>I have it.</think><answer>{answer}</answer>")
    return completion(f"<think>I will look.</think><search>{query}</search>")


@pytest.fixture(scope="module")
def model():
    with scripted_server(respond) as server:
        yield server


@pytest.fixture(scope="module")
def overrides(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    for name, text in DOCUMENTS.items():
        (folder / name).write_text(text)
    return [
        *(f"data.corpus={folder}", "retriever=bm25", "retriever.top_k=1", "judge.max_repeated=0"),
        *(*model.settings("policy"), "policy.native_tools=false", "policy.retries=0"),
        f"run_dir={tmp_path_factory.mktemp('run')}",
    ]


@pytest.fixture(scope="module")
def config(overrides):
    return load_config("serve_agent", overrides)


@pytest.fixture
def serve(config, model, tmp_path):
    @contextmanager
    def start(key="", **settings):
        model.bodies.clear()
        built = Built(config)
        built.prepare_search()
        agent = built.agent_under_test(None).agent()
        limits = ServiceSettings(link_base=BASE, **settings)
        with open_log(tmp_path / "log.jsonl") as log:
            service = Service(agent, built.search_tool(), limits, 8, log)
            with serving(make_app(service, key=key)) as url:
                yield openai.OpenAI(base_url=f"{url}/v1", api_key=key or "none", max_retries=0)

    return start


def user(content):
    return {"role": "user", "content": content}


def chat(client, *messages, **options):
    return client.chat.completions.create(model="m", messages=messages, **options)


def case(name):
    return json.loads((REQUESTS / f"request_{name}.json").read_text())


def in_all_four_ways(client, question):
    """Returns the message that each API gives, whole and streamed, and each reply's sources."""
    whole = chat(client, user(question))
    chunks = list(chat(client, user(question), stream=True))
    response = client.responses.create(model="m", input=question)
    events = list(client.responses.create(model="m", input=question, stream=True))
    texts = [
        whole.choices[0].message.content,
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks),
        response.output_text,
        "".join(event.delta for event in events if event.type == "response.output_text.delta"),
    ]
    return texts, [reply.sources for reply in (whole, chunks[-1], response, events[-1].response)]


def test_the_message_cites_its_source_in_both_apis(serve, tmp_path):
    with serve() as client:
        texts, sources = in_all_four_ways(client, PORT)
    assert texts == [CITED] * 4
    assert [source["url"] for (source,) in sources] == [f"{BASE}/clusters.md#staging"] * 4
    traces = read_logs(tmp_path / "log.jsonl").traces
    assert [trace.trajectory.answer for trace in traces] == ["9201"] * 4
    with serve(cite=False) as client:
        assert in_all_four_ways(client, PORT) == (["9201"] * 4, sources)


def test_a_refusal_cites_nothing(serve):
    with serve() as client:
        refusal = SCRIPT["Which colour?"][1]
        assert in_all_four_ways(client, "Which colour?") == ([refusal] * 4, [[]] * 4)
        assert in_all_four_ways(client, "Which size?") == ([NOT_FOUND] * 4, [[]] * 4)


def test_the_history_reaches_the_model_without_its_citations(serve, model):
    def first_prompt(create, **request):
        model.bodies.clear()
        assert create(**request).answer == "Tern"
        return model.bodies[0]["messages"]

    with serve() as client:
        complete, create = client.chat.completions.create, client.responses.create
        expected = first_prompt(complete, **case("follow_up"))
        message = chat(client, user(PORT)).choices[0].message
        with client.responses.stream(**case("responses")) as stream:
            output = stream.get_final_response().output
        parts = user([{"type": "input_text", "text": OWNER}])
        items = [{"role": "developer", "content": "Be kind."}, user(PORT), *output, parts]
        by_chat = first_prompt(complete, model="m", messages=[user(PORT), message, user(OWNER)])
        by_items = first_prompt(create, model="m", input=items, instructions="Be brief.")
    assert re.search(f"{re.escape(PORT)}.*9201.*{re.escape(OWNER)}", str(expected))
    assert by_chat == by_items == expected


def test_responses_and_their_events_have_every_field_that_the_sdk_declares(serve, tmp_path):
    with serve() as client:
        url = f"{client.base_url}responses"
        whole = httpx.post(url, json=case("responses"), timeout=60).json()
        stream = httpx.post(url, json=case("responses") | {"stream": True}, timeout=60).text
    response = Response.model_validate(whole)
    (link,) = response.output[0].content[0].annotations
    assert response.output_text[link.start_index : link.end_index] == f"[Clusters]({link.url})"
    assert (response.status, response.usage.total_tokens) == ("completed", 24)
    assert read_json_lines(tmp_path / "log.jsonl")[0]["record"]["id"] == response.id
    names, data = zip(*re.findall(r"event: (.*)\ndata: (.*)\n\n", stream), strict=True)
    events = list(map(TypeAdapter(ResponseStreamEvent).validate_json, data))
    assert [(event.sequence_number, event.type) for event in events] == list(enumerate(names))
    reasoning, message = events[-1].response.output
    deltas = [e.delta for e in events if e.type == "response.reasoning_summary_text.delta"]
    assert "".join(deltas) == reasoning.summary[0].text
    assert "search: staging port" in deltas[0]
    assert message.content == response.output[0].content


def test_what_responses_do_not_support_is_refused_by_name(serve, model):
    image = {"type": "input_image", "image_url": "data:,"}
    refused = [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"background": True}, "background"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"text": {"format": {"type": "json_object"}}}, "text.format"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}, user(PORT)]}, "item_reference"),
        ({"input": [{"id": "msg_1"}, user(PORT)]}, "item_reference"),
        ({"input": [user([image])]}, "only text"),
        ({"input": [user(PORT), user(7)]}, r"input\[1\]"),
        ({"input": []}, "no text"),
        ({"input": "x" * 61}, "max_question_characters"),
    ]
    with serve(max_question_characters=60) as client:
        for fields, reason in refused:
            for stream in (False, True):
                with pytest.raises(openai.BadRequestError, match=reason):
                    client.responses.create(**case("responses") | fields, stream=stream)
        with pytest.raises(openai.NotFoundError, match="stores no responses"):
            client.responses.retrieve("resp_1")
    assert not model.bodies


def test_responses_have_the_key_the_limits_and_the_log_of_chat(serve, tmp_path):
    with serve(key="sesame", max_body_kb=1) as client:
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").responses.create(model="m", input=PORT)
        with pytest.raises(openai.APIStatusError) as too_large:
            client.responses.create(model="m", input="x" * 2000)
        with pytest.raises(openai.InternalServerError, match="model or the retriever failed"):
            client.responses.create(model="m", input="Is it down?")
        with pytest.raises(openai.APIError, match="model or the retriever failed"):
            list(client.responses.create(model="m", input="Is it down?", stream=True))
    assert too_large.value.status_code == 413
    assert [entry["status"] for entry in read_json_lines(tmp_path / "log.jsonl")] == [503, 503]


def test_a_chat_programs_own_requests_are_neither_searched_nor_logged(serve, model, tmp_path):
    def reply(text):
        return chat(client, user(text)).choices[0].message.content

    task = case("title")["messages"][0]["content"]
    title = "Which port does the staging cluster listen on?"
    with serve() as client:
        (text,) = set(in_all_four_ways(client, task)[0])
        assert json.loads(text) == {"title": title}
        assert reply(task.replace("9201", "Well. " * 2000)) == text
        assert reply(task.replace('"title"', '"follow_ups"')) == '{"follow_ups": []}'
        assert reply(f"Give a title for the conversation.\n\nConversation:\nUser: {PORT}") == title
        with pytest.raises(openai.BadRequestError, match="another model"):
            reply(task.replace("title", "picture"))
        assert not model.bodies
        assert not (tmp_path / "log.jsonl").read_text()
        assert reply(f"### Task:\nI need a title for the conversation. {PORT}") == CITED


@pytest.mark.parametrize(
    "override", ["serve.link_base=docs.example", "serve.link_base=ftp://a", "serve.link_suffix=/"]
)
def test_link_settings_that_would_give_no_link_are_refused(overrides, override):
    with pytest.raises(SmartSearchError, match="link_base"):
        load_config("serve_agent", [*overrides, override])


# It sends what OpenAI's JavaScript SDK does: a key, JSON, and headers of its own.
ASK_IN_PAGE = """async ([url, key, body]) => {
    const headers = {
        "Authorization": `Bearer ${key}`,
        "Content-Type": "application/json",
        "X-Stainless-Lang": "js",
    };
    try {
        const reply = await fetch(url, {method: "POST", headers, body: JSON.stringify(body)});
        return [reply.status, await reply.text()];
    } catch {
        return [null, "blocked"];
    }
}"""


def test_a_page_of_another_origin_may_ask_only_where_a_key_is_set(serve, browser, model):
    site = FastAPI()
    site.add_api_route("/", lambda: HTMLResponse("<main></main>"))
    options = [f"{browser.NO_LOOKUPS}, EXCLUDE 127.0.0.1"]

    def ask(route, key, body):
        return page.evaluate(ASK_IN_PAGE, [f"{client.base_url}{route}", key, body])

    with (
        serving(site) as address,
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=browser.CHROMIUM, args=options) as chromium,
    ):
        page = chromium.new_page()
        page.goto(address)
        with serve() as client:
            assert ask("responses", "none", case("responses")) == [None, "blocked"]
            assert not model.bodies
        with serve(key="sesame") as client:
            assert ask("responses", "wrong", case("responses"))[0] == 401
            _, events = ask("responses", "sesame", case("responses") | {"stream": True})
            _, reply = ask("chat/completions", "sesame", case("follow_up"))
        message = json.loads(reply)["choices"][0]["message"]["content"]
        page.set_content(MarkdownIt().render(message))
        links = page.eval_on_selector_all("a, img", "all => all.map(a => [a.innerText, a.href])")
    assert json.dumps(CITED) in events
    assert links == [[TITLE, "https://wiki.example/t%281%29"]]
