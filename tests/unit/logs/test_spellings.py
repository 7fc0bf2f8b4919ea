"""One search, in each framework's messages, in ReAct's lines, and in a layout of one's own."""

import csv
import json

import pytest

from smartsearch.logs import LogFields, read_logs

from support.records import write_rows
from support.stories import FOLDER, stories

QUESTION, QUERY, TEXT = "Who owns staging?", "staging owner", "The Tern team owns staging."
STORY = (QUESTION, [(QUERY, 1, True)], "Tern")
ARGUMENTS = {"query": QUERY}
RESULTS = [{"title": "Owners", "content": TEXT}]
ASKED = {"role": "user", "content": QUESTION}
ANSWERED = {"role": "assistant", "content": "Tern"}


def between(*messages):
    return {"messages": [ASKED, *messages, ANSWERED]}


def said(role, *blocks):
    return {"role": role, "content": list(blocks)}


ROWS = {
    "Gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": QUESTION}]},
            {"role": "model", "parts": [{"functionCall": {"name": "search", "args": ARGUMENTS}}]},
            {
                "role": "user",
                "parts": [
                    {"functionResponse": {"name": "search", "response": {"result": RESULTS}}}
                ],
            },
        ],
        "response": {"candidates": [{"content": {"role": "model", "parts": [{"text": "Tern"}]}}]},
    },
    "Bedrock": between(
        said("assistant", {"toolUse": {"toolUseId": "a", "name": "search", "input": ARGUMENTS}}),
        said("user", {"toolResult": {"toolUseId": "a", "content": [{"json": {"hits": RESULTS}}]}}),
    ),
    "the AI SDK's interface": between(
        said(
            "assistant",
            {"type": "step-start"},
            {
                "type": "tool-search",
                "toolCallId": "a",
                "state": "output-available",
                "input": ARGUMENTS,
                "output": RESULTS,
            },
        )
    ),
    "MCP in Responses": {
        "input": QUESTION,
        "output": [
            {"type": "mcp_list_tools", "tools": []},
            {"type": "reasoning", "summary": []},
            {
                "type": "mcp_call",
                "id": "a",
                "name": "search",
                "arguments": json.dumps(ARGUMENTS),
                "output": json.dumps(RESULTS),
                "error": None,
            },
            ANSWERED,
        ],
    },
    "Anthropic's search results": between(
        said("assistant", {"type": "tool_use", "id": "a", "name": "search", "input": ARGUMENTS}),
        said(
            "user",
            {
                "type": "tool_result",
                "tool_use_id": "a",
                "content": [
                    {
                        "type": "search_result",
                        "title": "Owners",
                        "source": "https://docs.example",
                        "content": [{"type": "text", "text": TEXT}],
                    }
                ],
            },
        ),
    ),
    "ids that are null and blank": between(
        {"role": "assistant", "tool_calls": [{"id": None, "name": "search", "args": ARGUMENTS}]},
        {"role": "tool", "tool_call_id": "", "content": f"Query: {QUERY}\nDocument 1:\n{TEXT}"},
    ),
    "tags and a tool's message": {
        "messages": [
            ASKED,
            {"role": "assistant", "content": f"<search>{QUERY}</search>"},
            {"role": "tool", "content": TEXT},
            {"role": "assistant", "content": "<answer>Tern</answer>"},
        ]
    },
    "a prompt of messages": {
        "prompt": [{"role": "system", "content": "Be brief."}, ASKED],
        "output": f"<search>{QUERY}</search><result>{TEXT}</result><answer>Tern</answer>",
    },
    "ReAct in messages": {
        "messages": [
            ASKED,
            {"role": "assistant", "content": f"Thought: Hm.\nAction: Search[{QUERY}]"},
            {"role": "user", "content": f"Observation: {TEXT}"},
            {"role": "assistant", "content": "Thought: So.\nAction: Finish[Tern]"},
        ]
    },
    **{
        f"ReAct with {action[:9]!r}": {
            "input": QUESTION,
            "output": f"Hm.\nAction: {action}\nObservation: {TEXT}\nFinal Answer: Tern",
        }
        for action in (
            f'search\nAction Input: "{QUERY}"',
            f'search(query="{QUERY}")',
            f"search: {QUERY}\nPAUSE",
            f'```json\n{{"action": "search", "action_input": {json.dumps(ARGUMENTS)}}}\n```',
        )
    },
}


@pytest.mark.parametrize("form", ROWS)
def test_each_spelling_gives_the_same_trajectory(form):
    assert stories(ROWS[form]) == [STORY]
    found = read_logs(ROWS[form])
    assert (found.traces[0].trajectory.shown[0].text, found.unread) == (TEXT, [])


def test_a_file_of_react_holds_many_transcripts(tmp_path):
    page = f"{TEXT}\nQuestion: Is this an FAQ?\nAnswer: It is."
    transcript = (
        f"Question: {QUESTION}\nThought 1: Hm.\nAction 1: Search[{QUERY}]\nObservation 1: {page}\n"
        "Thought 2: And.\nAction 2: Lookup[Tern]\nObservation 2: No more.\n"
        "Thought 3: So.\nAction 3: Finish[Tern]\nObservation 3: Correct.\n\n"
    )
    coloured = transcript.replace("Observation 1", "\x1b[32;1mObservation\xa01")
    (tmp_path / "log.txt").write_text(f"Trial 1\n{transcript}{coloured}")
    assert stories(tmp_path / "log.txt") == [STORY] * 2
    found = read_logs(tmp_path / "log.txt")
    assert [trace.trajectory.id for trace in found.traces] == ["log:2", "log:15"]
    assert (found.traces[0].trajectory.shown[0].text, found.other_tools) == (page, {"Lookup": 2})


def test_a_prompt_may_quote_the_tags_of_a_reply():
    prompt = f"Results come between <tool_response> and </tool_response>. Question: {QUESTION}"
    row = ROWS["Bedrock"]["messages"][1:]
    assert stories({"messages": [{"role": "user", "content": prompt}, *row]}) == [STORY]


def test_one_lost_reply_does_not_shift_the_others():
    def call(query):
        return {"role": "assistant", "tool_calls": [{"name": "search", "args": {"query": query}}]}

    row = between(call("lost"), {"role": "user", "content": "Go on."}, call(QUERY))
    row["messages"].insert(-1, {"role": "tool", "content": TEXT})
    assert stories(row) == [STORY]


OWN = {
    "Task": {"ID": 7, "Text": QUESTION, "Truth": ["Tern"]},
    "steps": [
        {"op": "think"},
        {"op": "find", "terms": QUERY, "got": [{"head": "Owners", "text": "x", "said": TEXT}]},
    ],
    "output": "Tern",
}
OWN_FIELDS = {
    "id": "Task.ID",
    "question": "Task.Text",
    "gold": "Task.Truth",
    "searches": "steps[?op=='find']",
    "query": "terms",
    "results": "got",
    "title": "head",
    "text": "said",
    "answer": "output",
}


def test_a_layout_of_ones_own_is_named_with_jmespath(tmp_path):
    with (tmp_path / "log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([OWN, map(json.dumps, OWN.values())])
    (tmp_path / "log.json").write_text(json.dumps({"runs": {"a": OWN}}, indent=1))
    for source, more in (
        (write_rows(tmp_path / "log.jsonl", OWN), {}),
        (tmp_path / "log.csv", {}),
        (tmp_path / "log.json", {"rows": "values(runs)"}),
    ):
        fields = LogFields(**OWN_FIELDS, **more)
        assert stories(source, log_fields=fields) == [STORY]
        (trace,) = read_logs(source, log_fields=fields).traces
        assert (trace.trajectory.id, trace.question.answers) == ("7", ("Tern",))
        assert trace.trajectory.shown[0].contents == f'"Owners"\n{TEXT}'


def test_a_transcript_under_a_name_of_its_own_is_read_once_it_is_named():
    path = FOLDER / "own_field_name.jsonl"
    (fault,) = read_logs(path).malformed
    assert "generated_answer looks like a transcript" in fault
    named = LogFields(transcript="generated_answer")
    assert stories(path, log_fields=named) == stories(FOLDER / "dict_lines.jsonl")


@pytest.mark.parametrize("name", ["searches", "query"])
def test_an_expression_that_finds_nothing_is_named(name):
    (fault,) = read_logs(OWN, log_fields=LogFields(**OWN_FIELDS | {name: "typo"})).malformed
    assert f"log_fields.{name}=typo finds no" in fault


@pytest.mark.parametrize("name", ["results", "text"])
def test_results_that_an_expression_misses_are_not_taken_for_none(name):
    found = read_logs(OWN, log_fields=LogFields(**OWN_FIELDS | {name: "typo"}))
    assert found.traces[0].trajectory.rounds == []
    assert [unread.kind for unread in found.unread] == ["hidden"]


@pytest.mark.parametrize(
    "fields", [{"question": "a["}, {"transcript": "a", "searches": "b"}, {"query": "a"}]
)
def test_fields_that_cannot_work_are_refused(fields):
    with pytest.raises(ValueError, match="log_fields"):
        LogFields(**fields)
