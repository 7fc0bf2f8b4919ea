"""Logs as frameworks write them. Two stories recur in `fixtures/logs`."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.logs import read_logs
from smartsearch.logs._passages import UNSPLIT
from smartsearch.logs._replies import read_reply

from support import logs
from support.commands import read_json, read_json_lines, run
from support.records import write_rows
from support.stories import FOLDER, PORTS, STAGED, stories

BORN = "Where was the designer of the Orvane Lighthouse born?"
DESIGNER, BIRTHPLACE = ("Orvane Lighthouse designer", 1, True), ("Mira Tolland birthplace", 1, True)
STAGING = (PORTS, STAGED, "Port 9201. I could not find the owner.")
LIGHTHOUSE = (BORN, [("Orvane Lighthouse designer", 2, True), BIRTHPLACE], "Port Essel")
OWNED = (PORTS, STAGED, "Port 9201, owned by the Tern team.")
DESIGNED = ("Who designed the Orvane Lighthouse?", [DESIGNER], "Mira Tolland designed it.")
EXPECTED = {
    **{
        name: [OWNED]
        for name in (
            *("ai_sdk_messages.jsonl", "any_agent_spans.json", "langfuse_download.json"),
            *("langfuse_langgraph_tool.json", "one_line_results.jsonl", "openinference.json"),
        )
    },
    **{
        f"{name}.jsonl": [DESIGNED]
        for name in (
            *("anthropic_mcp", "langfuse_observe_kwargs", "langfuse_v2_api", "langsmith_runs"),
            *("otel_chat_spans_only", "responses_file_search"),
        )
    },
    "anthropic_web_search.jsonl": [(*DESIGNED[:2], "It was designed by Mira Tolland.")],
    "anthropic_ws_error.jsonl": [(DESIGNED[0], [], DESIGNED[2])],
    "responses_web_search.jsonl": [(DESIGNED[0], [], DESIGNED[2])],
    "error_in_prose.jsonl": [(PORTS, STAGED[2:], OWNED[2])],
    "dict_lines.jsonl": [
        (BORN, [(DESIGNER[0], 3, True), (BIRTHPLACE[0], 2, True)], "Port Essel"),
    ],
    "react.txt": [
        (BORN, [("Orvane Lighthouse", 1, True), ("Mira Tolland", 1, True)], "Port Essel")
    ],
    **{
        f"{name}.jsonl": [STAGING]
        for name in (
            "anthropic",
            "langfuse",
            "langgraph",
            "page_content",
            "responses",
            "scored_blocks",
        )
    },
    **{name: [(PORTS, STAGED, None)] for name in ("otel.jsonl", "per_request.jsonl")},
    **{
        name: [LIGHTHOUSE]
        for name in ("retry_notice.jsonl", "prompted.txt", "sharegpt.json", "flashrag_output.json")
    },
    **{
        name: [(BORN, [DESIGNER], "Port Essel")] for name in ("other_tags.jsonl", "verl_dump.jsonl")
    },
    "cut_information.jsonl": [LIGHTHOUSE] * 2,
    "two_transcripts.txt": [("", *LIGHTHOUSE[1:]), ("", [BIRTHPLACE], "Port Essel")],
    "tool_call_text.jsonl": [(BORN, [DESIGNER, BIRTHPLACE], "Port Essel")],
    "tool_error.jsonl": [(PORTS, STAGED[2:], STAGING[2])],
    "multi_turn.jsonl": [
        (PORTS, STAGED[:1], "Port 9201."),
        (
            "Thanks. When does the cafeteria open?",
            [("cafeteria opening time", 2, True)],
            "At nine.",
        ),
    ],
    "llama_prompt.jsonl": [("Who designed the Orvane Lighthouse?", [DESIGNER], "Mira Tolland")],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_format(name):
    assert stories(FOLDER / name) == EXPECTED[name]


def test_details_of_passages_and_answers():
    first, second = (t.trajectory for t in read_logs(FOLDER / "cut_information.jsonl").traces)
    assert (first.shown[1].text, second.shown[-1].text) == (
        "Kettle Moor is a pe",
        "Mira Tolland was born in Port Es",
    )
    (dumped,) = read_logs(FOLDER / "verl_dump.jsonl").traces
    assert (dumped.trajectory.shown[0].title, dumped.question.answers) == (
        "Orvane Lighthouse",
        ("Port Essel",),
    )
    assert read_logs(FOLDER / "boxed_text_log.jsonl").traces[0].trajectory.answer == "Mira Tolland"
    printed = read_logs(FOLDER / "dict_lines.jsonl").traces[0].trajectory.shown
    assert [(passage.title, passage.text) for passage in printed[-2:]] == [
        ("Mira Tolland", "Mira Tolland was born in Port Essel."),
        ("Tolland Street", "Tolland Street"),
    ]
    (cited,) = read_logs(FOLDER / "anthropic_web_search.jsonl").traces[0].trajectory.shown
    assert cited.text == "The Orvane Lighthouse was designed by Mira Tolland in 1871."


def test_formats_mix_in_a_gzipped_file_of_a_subfolder(tmp_path):
    # These would join the rows of another file, with which they share a trace id or a beginning.
    apart = ("per_request.jsonl", "otel_chat_spans_only.jsonl")
    names = [name for name in EXPECTED if name.endswith(".jsonl") and name not in apart]
    (tmp_path / "March").mkdir()
    rows = (line for name in names for line in (FOLDER / name).read_bytes().splitlines())
    (tmp_path / "March/all.JSONL.gz").write_bytes(gzip.compress(b"\n".join(rows)))
    expected = [story for name in names for story in EXPECTED[name]]
    assert sorted(stories(tmp_path), key=str) == sorted(expected, key=str)


def test_interleaved_requests_and_spans_are_put_together(tmp_path):
    requests = [row for row in read_json_lines(FOLDER / "per_request.jsonl") for _ in range(2)]
    (export,) = read_json_lines(FOLDER / "otel.jsonl")
    spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
    timed = [span | {"startTimeUnixNano": str(10**n)} for n, span in enumerate(spans)][::-1]
    batches = [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]} for span in timed]
    assert (
        stories(write_rows(tmp_path / "log.jsonl", *requests, *batches))
        == [(PORTS, STAGED, None)] * 3
    )


def test_a_file_may_be_one_conversations_messages(tmp_path):
    (row,) = read_json_lines(FOLDER / "anthropic.jsonl")
    (tmp_path / "chat.json").write_text(json.dumps(row["messages"]))
    assert stories(tmp_path / "chat.json") == [STAGING]


TEXTS = ["Port 9201 is open.", "The owner is Ada, since 2020.", "Tests need approval."]
LISTS = {
    "json": lambda texts: json.dumps([{"rank": n, "text": t} for n, t in enumerate(texts)]),
    "an unknown field": lambda texts: json.dumps([{"id": "a b", "excerpt": t} for t in texts]),
    "dicts": lambda texts: str([{"page_content": t, "score": None} for t in texts]),
    "objects": lambda texts: "[{}]".format(
        ", ".join(f"Document(metadata={{}}, page_content={t!r})" for t in texts)
    ),
    "a dict a line": lambda texts: "\n".join(str({"text": t, "score": -1.5}) for t in texts),
    "labels": lambda texts: "\n".join(f"URL: https://a.example\nContent: {t}" for t in texts),
    **{
        form: lambda texts, form=form: "".join(
            form.format(n=n, t=t) for n, t in enumerate(texts, 1)
        )
        for form in (
            "{n}. {t}\n",
            "{n}) {t} (score: 0.{n})\n",
            "[{n}] {t}\n\n",
            "Result {n}:\nScore: 0.{n}\n{t}\n\n",
            "Document {n} (relevance 0.{n}): {t}\n---\n",
            "[{n}]\nURL: https://a.example\nContent: {t}\n\n",
        )
    },
}


@pytest.mark.parametrize("form", LISTS)
@pytest.mark.parametrize(
    ("header", "footer"), [("", ""), ("Found 3 results for 'x':\n", "\n\nCite them by number.")]
)
def test_rank_score_header_and_footer_are_no_part_of_a_passage(form, header, footer):
    for texts in (TEXTS, TEXTS[::-1]):
        found = read_reply(header + LISTS[form](texts).strip() + footer).observation
        assert [passage.contents for passage in found.passages] == texts


@given(
    st.recursive(
        st.none() | st.integers() | st.text("[{1. \n'\"a}]("),
        lambda inner: (
            st.lists(inner)
            | st.dictionaries(
                st.sampled_from(
                    [
                        "role",
                        "type",
                        "content",
                        "messages",
                        "output",
                        "input",
                        "text",
                        "tool_calls",
                        "observations",
                        "spans",
                        "resourceSpans",
                    ]
                ),
                inner,
            )
        ),
        max_leaves=12,
    )
)
def test_any_row_is_read_or_named_as_malformed(value):
    found, gaps = read_reply(value)
    assert found or gaps
    found = read_logs(value if isinstance(value, dict) else {"messages": value})
    assert found.traces or found.malformed


def test_failed_and_unsplit_searches_are_counted(server, tmp_path):
    row = logs.chat()
    row["messages"][3]["content"], row["messages"][5]["content"] = "Error: down", "word " * 500
    assert read_reply("word " * 500).observation.passages[0].id.startswith(UNSPLIT)
    path = write_rows(tmp_path / "log.jsonl", row)
    printed = run("judge.grade", f"traces={path}", *server.settings("judge"), f"run_dir={tmp_path}")
    summary = read_json(tmp_path / "summary.json")
    assert [summary[name] for name in ("queries", "failed", "unsplit", "never_run")] == [2, 1, 1, 0]
    assert [row["novel"] for row in read_json_lines(tmp_path / "verdicts.jsonl")] == [None, True]
    assert "cannot be split" in printed
