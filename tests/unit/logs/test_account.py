"""All of a log is read or reported, however it is damaged, and an audit says which."""

import json
import random
from collections import defaultdict

import pytest

import judge
from smartsearch.base import SmartSearchError
from smartsearch.logs import read_logs

from support import logs
from support.commands import read_json, read_json_lines, refusal, run
from support.endpoints import completion
from support.records import write_rows
from support.stories import FOLDER

# Every word of a log is another, so a text can be traced from the file to where it went.
REPLIES = [
    lambda texts: json.dumps([{"title": "T", "content": text} for text in texts]),
    lambda texts: json.dumps({"results": [{"url": "u", "snippet": text} for text in texts]}),
    lambda texts: str([{"page_content": text, "score": 0.5} for text in texts]),
    lambda texts: "\n".join(str({"document": f"T\n{text}"}) for text in texts),
    lambda texts: "\n".join(f"Doc {n}(Title: T) {text}" for n, text in enumerate(texts, 1)),
    lambda texts: "Results:\n" + "\n".join(f"{n}. {text}" for n, text in enumerate(texts, 1)),
    lambda texts: ", ".join(f"snippet: {text}, title: T, link: u" for text in texts),
    "\n\n".join,
]


def as_chat(searches):
    messages = [{"role": "user", "content": "Who?"}]
    for number, (query, reply) in enumerate(searches):
        function = {"name": "search", "arguments": json.dumps({"query": query})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": number, "function": function}]},
            {"role": "tool", "tool_call_id": number, "content": reply},
        ]
    return {"messages": [*messages, {"role": "assistant", "content": "Ada"}]}


def as_blocks(searches):
    blocks = []
    for number, (query, reply) in enumerate(searches):
        blocks += [
            {"type": "mcp_tool_use", "id": number, "name": "search", "input": {"query": query}},
            {"type": "mcp_tool_result", "tool_use_id": number, "content": reply},
        ]
    return {"question": "Who?", "messages": [{"role": "assistant", "content": blocks}]}


def as_trace(searches):
    spans = [
        {"type": "TOOL", "name": "search", "input": {"query": query}, "output": reply}
        for query, reply in searches
    ]
    return {"input": "Who?", "output": "Ada", "observations": spans}


def as_tags(searches):
    turns = (f"<search>{query}</search><result>{reply}</result>" for query, reply in searches)
    return {"question": "Who?", "output": "".join(turns) + "<answer>Ada</answer>"}


def as_react(searches):
    turns = (f"Thought: Hm.\nAction: Search[{q}]\nObservation: {reply}\n" for q, reply in searches)
    return {"question": "Who?", "output": "".join(turns) + "Final Answer: Ada"}


def places_in(value):
    """Yield each container in a row with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def damaged(row, draw):
    """Return a row's line after a value was lost, blanked or cut, or the line itself was."""
    container, key = draw.choice(list(places_in(row)))
    value = container[key]
    damage = draw.choice(["lose", "blank", "cut", "cut", "gap", "tear", "none"])
    if damage == "lose":
        del container[key]
    elif damage == "blank":
        container[key] = draw.choice([None, "", 7, [], {}])
    elif damage in ("cut", "gap") and isinstance(value, str | list):
        end = draw.randrange(len(value) + 1)
        rest = value[end + draw.randint(1, 12) :] if damage == "gap" else value[:0]
        container[key] = value[:end] + rest
    line = json.dumps(row)
    return line[: draw.randrange(1, len(line))] if damage == "tear" else line


@pytest.mark.parametrize("rows", [400, pytest.param(5000, marks=pytest.mark.soak)])
@pytest.mark.parametrize("write", [as_chat, as_blocks, as_trace, as_tags, as_react])
def test_all_of_a_damaged_log_is_read_or_reported(write, rows, tmp_path):
    draw = random.Random(rows)
    lines = []
    written = []
    for row in range(rows):
        queries = [f"q{row}x{n}y" for n in range(draw.randint(1, 3))]
        texts = {q: [" ".join(f"{q}{p}w{w}z" for w in range(8)) for p in "abc"] for q in queries}
        reply = draw.choice(REPLIES)
        lines.append(damaged(write([(f"ask{q}", reply(texts[q])) for q in queries]), draw))
        written.append(([f"ask{q}" for q in queries], [t for q in queries for t in texts[q]]))
    path = tmp_path / "log.jsonl"
    path.write_text("\n".join(lines))

    found = read_logs(path)
    assert found.readable_rows + found.continued_rows + len(found.malformed) == rows
    assert found.readable_rows > rows / 2
    malformed = {fault.partition(": ")[0] for fault in found.malformed}
    trajectories = {trace.trajectory.id: trace.trajectory for trace in found.traces}
    unread = defaultdict(list)
    for part in found.unread:
        unread[part.where].append(part)

    for number, (line, (queries, texts)) in enumerate(zip(lines, written, strict=True), start=1):
        trajectory = trajectories.get(f"log:{number}")
        if trajectory is None:
            assert f"{path}:{number}" in malformed or found.continued_rows, line
            continue
        turns = trajectory.turns
        replies = [reply for turn in turns for reply in turn.observations]
        gaps = unread[f"{path}:{number}"]
        read = str([turn.calls for turn in turns]) + str(replies) + str([gap.what for gap in gaps])
        # A whole call or reply is reported by its kind, and a line of text by its words.
        if all(gap.kind in ("text", "partial") for gap in gaps):
            lost = [text for text in (*queries, *texts) if text in line and text not in read]
            assert not lost, line
        # A search has no results only where the log says so.
        if any(not reply.passages and not reply.refused for reply in replies):
            assert "[]" in line or "<result></result>" in line, line


def test_each_unread_part_has_its_place_and_its_kind(tmp_path):
    row = logs.chat()
    row["messages"][1]["content"] = [{"type": "text", "text": "Who?"}, {"type": "image_url"}]
    row["messages"][2]["tool_calls"][0]["function"]["name"] = "clock"
    row["messages"][5]["tool_call_id"] = "nobody's"
    row["messages"][7]["content"] = None
    path = write_rows(tmp_path / "log.jsonl", logs.chat(searches=logs.SEARCHES[1:]), row)
    unread = read_logs(path).unread
    assert {part.where for part in unread} == {f"{path}:2"}
    assert [(part.kind, part.what[:14]) for part in unread] == [
        ("other", "a block of the"),
        ("stray_reply", '{"status": "ok'),
        ("other_tool", "clock"),
        ("no_reply", "Iron Tide film"),
        ("hidden", "Ada Moss poet "),
    ]


class Judge:
    """No log here gets as far as a verdict."""


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (FOLDER / "langfuse_without_io.json", "without inputs and outputs"),
        (FOLDER / "own_field_name.jsonl", "log_fields.transcript"),
        (FOLDER / "two_transcripts.txt", "2 of the 2 trajectories that search have no question"),
        (logs.chat(searches=[]), "None of the 1 trajectories calls a tool"),
        ({"spans": [{"name": "chat"}]}, "recorded or exported without them"),
    ],
)
def test_an_error_names_the_true_cause(source, cause):
    with pytest.raises(SmartSearchError, match=cause) as error:
        judge.audit(read_logs(source), judge.Grader(Judge()))
    assert "tool_names" not in str(error.value)


def test_an_audit_opens_with_what_it_read_and_blames_no_hidden_result(server, tmp_path):
    names = ("anthropic_web_search", "anthropic_ws_error", "responses_web_search")
    rows = [row for name in names for row in read_json_lines(FOLDER / f"{name}.jsonl")]
    path = write_rows(tmp_path / "log.jsonl", *rows)
    server.respond = lambda _: completion("No")
    printed = run("judge.grade", f"traces={path}", *server.settings("judge"), f"run_dir={tmp_path}")
    counts = printed.index(
        "Rows read: 3 of 3. Trajectories: 3. "
        "Searches: 3 (1 with passages, 1 failed, 1 without results in the log). Passages: 1."
    )
    example = printed.index("Search 1: Orvane Lighthouse designer\n   - Orvane Lighthouse - Wiki")
    assert counts < example < printed.index("1 queries in 3 trajectories")
    summary = read_json(tmp_path / "summary.json")
    counted = [summary[name] for name in ("unanswered", "unsure", "failed", "never_run")]
    assert counted == [0, 1, 1, 1]
    unread = read_json_lines(tmp_path / "unread.jsonl")
    assert [(row["where"], row["kind"]) for row in unread] == [
        (f"{path}:1", "partial"),
        (f"{path}:3", "hidden"),
    ]


@pytest.mark.parametrize(
    ("name", "count"), [("anthropic_ws_error", "failed"), ("responses_web_search", "never_run")]
)
def test_a_log_with_nothing_to_grade_is_still_counted(name, count, server, tmp_path):
    settings = (f"traces={FOLDER / name}.jsonl", *server.settings("judge"), f"run_dir={tmp_path}")
    run("judge.grade", *settings)
    summary = read_json(tmp_path / "summary.json")
    assert (summary["queries"], summary[count]) == (0, 1)


def test_an_audit_of_empty_questions_stops_unless_they_are_named_or_allowed(server, tmp_path):
    path = write_rows(tmp_path / "log.jsonl", {"Asked": "Who?", "rollout": logs.search_r1()})
    settings = (f"traces={path}", *server.settings("judge"), f"run_dir={tmp_path}")
    settings += ("log_fields.transcript=rollout",)
    assert "log_fields.question" in refusal("judge.grade", *settings)
    assert "Question: Who?" in run("judge.grade", *settings, "log_fields.question=Asked")
    assert "Question: (none)" in run("judge.grade", *settings, "audit.allow_empty_questions=true")
