"""A tool's reply is passages, no results, an error or hidden, and is never taken for another."""

import json

import pytest

from smartsearch.logs._passages import UNSPLIT
from smartsearch.logs._replies import PARTIAL, read_reply, split_by_query

FIRST, SECOND = "The Tern team owns staging.", "Port 9201 is closed, as it was before."
RESULTS = [{"title": "A", "content": FIRST}, {"title": "B", "content": SECOND}]


@pytest.mark.parametrize(
    "reply",
    [
        "Error: 503",
        "Error executing tool search: timeout",
        "requests.ConnectionError: refused",
        "An error occurred while running the tool. Please try again.",
        "Sorry, I ran into an unexpected error.",
        "The search service is temporarily unavailable.",
        "Tool search failed with status 500",
        "Search timed out after 30 seconds",
        "Rate limit exceeded. Try again later.",
        "429 Too Many Requests",
        "Unable to connect to the index",
        "No such index\n\nFix the errors and try again.",
        '{"error": {"code": 429}}',
        "{'success': False, 'message': 'down'}",
        {"isError": True, "content": [{"type": "text", "text": "down"}]},
        {"type": "error-text", "value": "down"},
        {"type": "tool", "content": "down", "status": "error"},
    ],
)
def test_an_error_is_a_failed_search(reply):
    assert read_reply(reply).observation.refused


@pytest.mark.parametrize(
    "reply",
    [
        "Error handling\nWrap each call.",
        '"Search tips"\nDo this:\n1. Ask.\n2. Read.',
        "The search failed to find any survivors.",
        "An error occurred in the reactor in 1986.",
        "Timeout is the setting that limits a call.",
        "Forbidden Planet is a film of 1956.",
        '{"retries": 3} is the default, and it suits most of the services.',
        "No Country for Old Men is a novel.",
        [{"title": "Errors", "content": "Error: 503 means that the service is down."}],
        [{"title": "Build 7", "status": "failed", "content": "It ran out of memory."}],
        {"summary": "The Tern team has owned staging since March."},
    ],
)
def test_a_passage_is_neither_an_error_nor_nothing(reply):
    found = read_reply(reply).observation
    assert (found.refused, len(found.passages)) == (False, 1)


@pytest.mark.parametrize(
    "reply",
    [
        "[]",
        '{"error": null, "results": []}',
        {"query": "who owns the staging cluster now", "hits": {"total": 0, "hits": []}},
        "No results found.",
        "No good DuckDuckGo Search Result was found",
        "Your search returned no results.",
        "Could not find [Tern]. Similar: ['Arctic tern', 'Turn']",
        {"type": "tool", "content": "[]"},
    ],
)
def test_only_a_reply_that_says_so_has_no_results(reply):
    found = read_reply(reply).observation
    assert (found.refused, found.passages) == (False, ())


@pytest.mark.parametrize(
    "reply",
    [
        *(None, "", "null", "{}", "[REDACTED]", "__REDACTED__", "<output omitted>", "***"),
        {"num_results": 2},
        {"status": "ok", "results": None, "errors": []},
        ["doc_12", "doc_7"],
        ["https://a.example/x", "https://a.example/y"],
        [{"title": "Who owns staging", "url": "https://a.example", "score": 0.9}],
        [{"id": 3, "score": 0.9}],
        [{"title": "Owners", "content": ""}],
        [{"title": "Owners", "content": "[redacted]"}],
        [{"title": "Owners", "encrypted_content": "EqgfCioIARgB" * 9}],
        '[{"title": "Own',
        '{"results": [',
    ],
)
def test_results_without_their_text_are_hidden(reply):
    found, gaps = read_reply(reply)
    assert (found, [gap.kind for gap in gaps]) == (None, ["hidden"])


@pytest.mark.parametrize(
    "reply",
    [
        f"[snippet: {FIRST}, title: A, link: a], [snippet: {SECOND}, title: B, link: b]",
        f"Title: A | URL: a | Snippet: {FIRST}\nTitle: B | URL: b | Snippet: {SECOND}",
        f"Page: A\nSummary: {FIRST}\n\nPage: B\nSummary: {SECOND}",
        "".join(
            f"<doc id='1'><title>{t}</title><text>{c}</text></doc>"
            for t, c in map(dict.values, RESULTS)
        ),
        f"Results: {json.dumps(RESULTS)}",
        f"content={json.dumps(RESULTS)!r} name='search' tool_call_id='a'",
        json.dumps(json.dumps(RESULTS)),
        {"content": [{"type": "text", "text": json.dumps(result)} for result in RESULTS]},
        {"text": "Two hits.", "results": RESULTS},
        {"hits": {"hits": [{"_id": "1", "_source": result} for result in RESULTS]}},
        {
            "web": {
                "results": [{"title": t, "description": c} for t, c in map(dict.values, RESULTS)]
            }
        },
    ],
)
def test_results_are_told_apart(reply):
    found, gaps = read_reply(reply)
    assert ([(p.title, p.text) for p in found.passages], gaps) == (
        [("A", FIRST), ("B", SECOND)],
        [],
    )


def test_a_text_that_cannot_be_split_stays_whole():
    text = f"{FIRST}\n{SECOND}"
    (passage,) = read_reply(text).observation.passages
    assert (passage.id.startswith(UNSPLIT), passage.text) == (True, text)


def test_text_beside_the_passages_is_named():
    remark = "It is most likely owned by a team of birds."
    for reply in ({"answer": remark, "results": RESULTS}, f"1. {FIRST}\n2. {SECOND}\n\n{remark}"):
        found, gaps = read_reply(reply)
        assert (len(found.passages), gaps) == (2, [("text", remark)])


def test_results_that_the_log_cut_are_partial_unless_the_agent_saw_the_cut():
    cut = json.dumps(RESULTS)[:-12]
    for is_as_seen in (False, True):
        passages = read_reply(cut, is_as_seen=is_as_seen).observation.passages
        assert [p.text for p in passages] == [FIRST, "Port 9201 is closed, as it wa"]
        assert passages[0].id.endswith(PARTIAL) != is_as_seen


@pytest.mark.parametrize(
    "reply",
    [
        f"Query: a b\nDocument 1:\n{FIRST}\nQuery: c\nDocument 1:\n{SECOND}\n",
        f"A search for 'a b' found:\n1. {FIRST}\n=======\nA search for 'c' found:\n1. {SECOND}",
        json.dumps({"result": f"Doc 1 (Title: A) {FIRST}\n---\nDoc 1 (Title: B) {SECOND}"}),
        {"a b": RESULTS[:1], "c": RESULTS[1:]},
        [{"query": "a b", "results": RESULTS[:1]}, {"query": "c", "results": RESULTS[1:]}],
    ],
)
def test_each_of_several_queries_gets_its_own_results(reply):
    parts = [read_reply(part).observation for part in split_by_query(reply, ["a b", "c"])]
    assert [[p.text for p in part.passages] for part in parts] == [[FIRST], [SECOND]]
    assert split_by_query(RESULTS, ["a b", "c"]) is None
