"""Logs as users dump them from an SDK, with no thought of who will read them."""

import gzip
import json

import pytest

import judge
from smartsearch.logs import read_logs

from support.records import write_rows
from support.stories import FOLDER, PORTS, STAGED, stories

SDKS = FOLDER / "sdks"
OWNERS = "Owners\nThe Tern team owns staging."
ROTA = "Rota\nTern is on call in March."
RESULTS = (
    f"Retrieved documents:\n\n===== Document 0 =====\n{OWNERS}\n\n===== Document 1 =====\n{ROTA}"
)


def unzipped(name):
    return gzip.decompress((SDKS / name).read_bytes()).decode()


def messages_from(sdk):
    dumped = json.loads(unzipped(f"{sdk}_messages.json.gz"))
    return dumped["messages"] if isinstance(dumped, dict) else dumped


@pytest.mark.parametrize("sdk", ["openai_agents", "langgraph", "pydantic_ai"])
@pytest.mark.parametrize("name", ["log.jsonl", "log.json", "log.txt"])
def test_each_line_may_be_a_bare_list_of_messages(sdk, name, tmp_path):
    line = json.dumps(messages_from(sdk))
    (tmp_path / name).write_text(f"{line}\n{line.replace(PORTS, 'Who?')}\n")
    (story,) = stories(SDKS / f"{sdk}_messages.json.gz")
    assert stories(tmp_path / name) == [story, ("Who?", *story[1:])]


@pytest.mark.parametrize("sdk", ["openai_agents", "langgraph", "pydantic_ai"])
def test_score_takes_the_messages_that_an_audit_reads(sdk):
    grader = judge.Grader(judge.EvidenceJudge())
    scored = judge.score(messages_from(sdk), "Port 9201, owned by the Tern team.", grader=grader)
    assert scored.graded.correct
    assert [r.query for r in scored.graded.trajectory.rounds] == [query for query, *_ in STAGED]


@pytest.mark.parametrize("name", ["spans.json", "spans.jsonl", "console.log"])
@pytest.mark.parametrize("gap", ["\n", "\r\n", "\n\n"])
def test_indented_objects_may_follow_one_another(name, gap, tmp_path):
    rows = [json.loads(line) for line in unzipped("langgraph_otel.jsonl.gz").splitlines()]
    documents = [json.dumps(row, indent=4) for row in [*rows, *rows]]  # A copy counts once.
    (tmp_path / name).write_bytes(gap.join(documents).encode())
    assert stories(tmp_path / name) == stories(SDKS / "langgraph_otel.jsonl.gz")


def test_a_broken_object_among_them_is_named_by_its_line(tmp_path):
    good = json.dumps({"messages": [["user", "Who?"], ["assistant", "Tern."]]}, indent=1)
    text = f'{good}\n\n{{\n "messages": oops\n}}\n{good}\n'
    (tmp_path / "log.json").write_text(text)
    logs = read_logs(tmp_path / "log.json")
    lines = text.splitlines()
    starts = [number for number, line in enumerate(lines, start=1) if line == "{"]
    assert [fault.partition(": ")[0] for fault in logs.malformed] == [
        f"{tmp_path}/log.json:{starts[1] + 1}"
    ]
    assert [trace.trajectory.id for trace in logs.traces] == ["log:1", f"log:{starts[2]}"]


def said(role, text):
    return {"role": role, "content": [{"type": "text", "text": text}], "tool_calls": None}


def step(tool, arguments, reply):
    """One step, as smolagents writes its memory."""
    call = {"id": tool, "type": "function", "function": {"name": tool, "arguments": arguments}}
    yield said("assistant", "")
    yield said("tool-call", f"Calling tools:\n{[call]}")
    yield said("tool-response", f"Observation:\n{reply}")


def test_an_agent_may_answer_through_a_tool():
    messages = [
        said("user", "New task:\nWho owns staging?"),
        *step("kb", {"query": "staging owner"}, RESULTS),
        *step("final_answer", {"answer": "Tern"}, "Tern"),
        said("user", "New task:\nHow many are they?"),
        *step("final_answer", {"answer": 4}, "4"),
    ]
    logs = read_logs({"messages": messages}, tool_names="kb")
    first, second = (trace.trajectory for trace in logs.traces)
    assert (first.question, first.answer) == ("Who owns staging?", "Tern")
    assert [f"{p.title}\n{p.text}" for p in first.shown] == [OWNERS, ROTA]
    assert (second.history, second.rounds, second.answer) == ((first.question, "Tern"), [], "4")
    assert logs.unread == []


def span(name, kind, given, output, parent="agent"):
    attributes = {"openinference.span.kind": kind, "input.value": given, "output.value": output}
    ids = {"trace_id": "t", "span_id": name, "parent_id": parent}
    return {"name": name, **ids, "attributes": attributes}


def test_a_traced_follow_up_has_the_dialogue_that_its_model_saw(tmp_path):
    earlier = [["user", "What is staging?"], ["assistant", "A cluster."]]
    spans = [
        span("agent", "AGENT", "Who owns it?", "RunResult(output='Tern')", parent=None),
        span("model", "LLM", json.dumps([*earlier, ["user", "Who owns it?"]]), None),
        span("search", "TOOL", json.dumps({"kwargs": {"query": "staging owner"}}), RESULTS),
        span("final_answer", "TOOL", json.dumps({"kwargs": {"answer": "Tern"}}), "Tern"),
    ]
    logs = read_logs([write_rows(tmp_path / "spans.jsonl", *spans)])
    (trajectory,) = (trace.trajectory for trace in logs.traces)
    assert (trajectory.history, trajectory.answer) == (("What is staging?", "A cluster."), "Tern")
    assert (len(trajectory.shown), logs.unread) == (2, [])
