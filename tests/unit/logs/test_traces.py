"""Trees of calls: what real SDKs export, and the same in other tracers' words."""

import gzip
import json
import random

import pytest

from judge._audit import failures
from smartsearch.logs import read_logs

from support.records import write_rows
from support.stories import FOLDER, PORTS, STAGED, stories

SDKS = ("openai_agents", "langgraph", "pydantic_ai")
EXPORTS = [f"{sdk}_{way}.jsonl.gz" for sdk in SDKS for way in ("otel", "openinference", "langfuse")]
ANSWER = "Port 9201, owned by the Tern team."
STORY = (PORTS, STAGED, ANSWER)


def spans_of(name):
    rows = map(json.loads, gzip.decompress((FOLDER / "sdks" / name).read_bytes()).splitlines())
    scopes = (s for row in rows for r in row["resourceSpans"] for s in r["scopeSpans"])
    return [span for scope in scopes for span in scope["spans"]]


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def is_tool(span):
    return span["name"].endswith("search")


@pytest.mark.parametrize("name", [*EXPORTS, *(f"{sdk}_messages.json.gz" for sdk in SDKS)])
def test_each_sdks_export_is_read_whole(name):
    path = FOLDER / "sdks" / name
    assert stories(path) == [STORY]
    found = read_logs(path)
    trajectory = found.traces[0].trajectory
    assert [failure.query for failure in failures(trajectory)] == ["who owns staging"]
    last = trajectory.shown[-1]
    assert (last.title, last.text, last.source) == (
        "Rota",
        "Tern is on call in March.",
        "https://docs.example/rota",
    )
    assert found.unread == []


@pytest.mark.parametrize("name", EXPORTS)
def test_spans_may_come_in_any_order_and_files(name, tmp_path):
    spans = spans_of(name)
    random.Random(0).shuffle(spans)
    write_rows(tmp_path / "a.jsonl", *map(export, spans[::2]))
    write_rows(tmp_path / "b.jsonl", export(*spans[1::2]), export(spans[0]))
    assert stories(tmp_path) == [STORY]
    assert ["copy" in unread.what for unread in read_logs(tmp_path).unread] == [True]


@pytest.mark.parametrize("name", EXPORTS)
def test_what_the_tools_spans_lack_is_taken_from_the_models(name):
    spans = spans_of(name)
    for span in filter(is_tool, spans):
        kept = ("kind", "name", "type", "call.id")
        span["attributes"] = [pair for pair in span["attributes"] if pair["key"].endswith(kept)]
    assert stories(export(*spans)) == [STORY]

    # Pydantic AI's messages do not mark the failed search, so it is left out of the comparison.
    ((question, searches, answer),) = stories(export(*(s for s in spans if not is_tool(s))))
    searches = [search for search in searches if search[0] != "who owns staging"]
    assert (question, searches, answer) == STORY


RESULTS = [{"title": "Owners", "content": "The Tern team owns staging."}]
OWNER = ("Who owns staging?", [("staging owner", 1, True)], "Tern")
# Each call: its id, its parent, its kind, its name, its input and its output.
CALLS = [
    ("a", None, "chain", "agent", {"question": OWNER[0]}, {"answer": "Tern"}),
    ("b", "a", "tool", "search", {"query": "staging owner", "k": 3}, RESULTS),
    ("c", "b", "retriever", "index", "staging owner", {"documents": RESULTS}),
    ("d", "a", "tool", "clock", {}, "noon"),
]
TRACERS = {
    "the console exporter": lambda own, parent, kind, name, given, returned: {
        "name": name,
        "context": {"trace_id": "0xt", "span_id": own},
        "kind": "SpanKind.INTERNAL",
        "parent_id": parent,
        "attributes": {
            "openinference.span.kind": kind.upper(),
            "input.value": json.dumps(given),
            "output.value": json.dumps(returned),
        },
    },
    "a table of Phoenix": lambda own, parent, kind, name, given, returned: {
        "name": name,
        "span_kind": kind.upper(),
        "parent_id": parent,
        "context.span_id": own,
        "context.trace_id": "t",
        "attributes.input.value": str(given),
        "attributes.output.value": str(returned),
    },
    "nested attributes": lambda own, parent, kind, name, given, returned: {
        "name": name,
        "traceId": "t",
        "spanId": own,
        "parentId": parent,
        "attributes": {
            "openinference": {"span": {"kind": kind}},
            "input": {"value": json.dumps(given)},
            "output": {"value": json.dumps(returned)},
        },
    },
    "MLflow": lambda own, parent, kind, name, given, returned: {
        "name": name,
        "trace_id": "t",
        "span_id": own,
        "parent_span_id": parent,
        "attributes": {
            "mlflow.spanType": json.dumps(kind.upper()),
            "mlflow.spanInputs": json.dumps(given),
            "mlflow.spanOutputs": json.dumps(returned),
        },
    },
    "the Agents SDK's own": lambda own, parent, kind, name, given, returned: {
        "object": "trace.span",
        "id": own,
        "trace_id": "t",
        "parent_id": parent,
        "span_data": {
            "type": kind.replace("tool", "function"),
            "name": name,
            "input": json.dumps(given),
            "output": str(returned),
        },
    },
    "Langfuse by position": lambda own, parent, kind, name, given, returned: {
        "id": own,
        "traceId": "t",
        "parentObservationId": parent,
        "type": kind.upper(),
        "name": name,
        "input": {"args": list(given.values()) if kind != "retriever" else [given], "kwargs": {}},
        "output": json.dumps(json.dumps(returned)),
    },
    "LangSmith": lambda own, parent, kind, name, given, returned: {
        "id": own,
        "trace_id": "a",
        "parent_run_id": parent,
        "run_type": kind,
        "name": name,
        "inputs": {"input": str(given)},
        "outputs": {"output": returned},
        "error": None,
    },
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("holder", [None, "data", "spans"])
def test_each_tracers_words_give_the_same_trajectory(tracer, holder, tmp_path):
    spans = [TRACERS[tracer](*call) for call in reversed(CALLS)]
    rows = [{holder: spans}] if holder else spans
    path = write_rows(tmp_path / "log.jsonl", *rows)
    assert stories(path) == [OWNER]
    assert read_logs(path).other_tools == {"clock": 1}


def test_a_retriever_is_a_search_whatever_its_name():
    attributes = {
        "openinference.span.kind": "RETRIEVER",
        "input.value": "staging owner",
        "retrieval.documents.0.document.content": "The Tern team owns staging.",
        "retrieval.documents.0.document.metadata": '{"title": "Owners"}',
    }
    retriever = {"name": "VectorStore", "attributes": attributes}
    row = {"input": OWNER[0], "output": "Tern", "spans": [retriever]}
    assert stories(row) == [OWNER]
    assert read_logs(row).traces[0].trajectory.shown[0].title == "Owners"


def test_runs_may_be_nested_and_parents_may_run_in_a_circle(tmp_path):
    agent, search, *_ = (TRACERS["LangSmith"](*call) for call in CALLS)
    assert stories(agent | {"child_runs": [search]}) == [OWNER]
    path = write_rows(tmp_path / "log.jsonl", agent | {"parent_run_id": "b"}, search)
    assert stories(path) == [OWNER]


def test_a_trace_without_its_root_invents_no_answer():
    spans = spans_of("langgraph_langfuse.jsonl.gz")
    ((question, searches, answer),) = stories(export(*spans[: len(spans) // 2]))
    assert (question, searches, answer) == (PORTS, STAGED[:2], None)


def test_a_traced_agent_may_write_its_searches_in_tags():
    messages = [
        {"role": "user", "content": OWNER[0]},
        {"role": "assistant", "content": "<search>staging owner</search>"},
        {"role": "user", "content": "<information>The Tern team owns staging.</information>"},
    ]
    span = {"type": "GENERATION", "input": messages, "output": "<answer>Tern</answer>"}
    assert stories({"observations": [span]}) == [OWNER]


def test_a_reader_of_your_own_sees_a_span_before_it_joins_its_trace(tmp_path):
    def read_clock(row):
        return read_logs(FOLDER / "react.txt").traces if row["name"] == "clock" else None

    path = write_rows(tmp_path / "log.jsonl", *(TRACERS["LangSmith"](*call) for call in CALLS))
    assert stories(path, readers=[read_clock]) == [*stories(FOLDER / "react.txt"), OWNER]
