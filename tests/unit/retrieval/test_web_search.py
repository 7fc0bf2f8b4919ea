import asyncio
import time
from statistics import fmean

import pytest

from smartsearch.base import OutageError, SmartSearchError
from smartsearch.records import Group, Passage
from smartsearch.retrieval import Hit
from smartsearch.retrieval._blocking import Blocked, BlockList
from smartsearch.runs._record_file import RecordFile

from support import riddles
from support.commands import read_json, run
from support.searching import find, find_each, search_service, search_with

KEY = "k3y/secret"
PAGES = [
    {"title": "A", "link": "https://www.leaks.org/x", "snippet": "The answer."},
    {"title": "B", "link": "https://b.org/"},
]


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("SERPER_API_KEY", KEY)
    with search_service(lambda _: (200, {"organic": PAGES})) as service:
        yield service


def serper(web, folder, *overrides):
    return search_with(folder, "retriever=serper", f"retriever.url={web.url}", *overrides)


def test_serper_is_asked_and_read_in_its_format(web, tmp_path):
    box = {"title": "Box", "answer": "42\ud83d", "link": "https://c.org"}
    web.respond = lambda _: (200, {"answerBox": box, "organic": PAGES})
    assert find(serper(web, tmp_path), 'a "{key}" {k}') == (
        Passage("https://c.org", "Box", "42?"),
        Passage("https://www.leaks.org/x", "A", "The answer."),
        Passage("https://b.org/", "B", ""),
    )
    ((route, fields, headers),) = web.requests
    assert (route, headers["X-API-KEY"]) == ("/search", KEY)
    assert fields == {"q": 'a "{key}" {k}', "num": 10, "gl": "us", "hl": "en"}
    web.respond = lambda _: (200, {})
    assert find(serper(web, tmp_path), "nothing") == ()


@pytest.mark.parametrize(
    ("status", "text", "advice"),
    [(403, KEY, "api_key_env"), (400, "Not enough credits", "Add credit"), (404, "", "url")],
)
def test_a_fatal_reply_stops_at_once_and_hides_the_key(web, tmp_path, status, text, advice):
    web.respond = lambda _: (status, {"message": text})
    with pytest.raises(SmartSearchError, match=advice) as caught:
        find(serper(web, tmp_path), "q")
    assert not isinstance(caught.value, OutageError)
    assert KEY not in str(caught.value)
    assert len(web.requests) == 1


def test_a_refused_query_fails_alone_until_there_are_too_many(web, tmp_path):
    web.respond = lambda fields: (400, {}) if "bad" in fields["q"] else (200, {"organic": PAGES})
    assert list(map(len, find_each(serper(web, tmp_path), ["bad", "good"]))) == [0, 2]
    with pytest.raises(SmartSearchError, match="max_outage_rate"):
        find_each(serper(web, tmp_path), ["bad", "bad 2", "bad 3"])


def test_an_outage_is_retried_and_never_becomes_a_result(web, tmp_path):
    web.respond = lambda _: (503, {})
    with pytest.raises(OutageError):
        find(serper(web, tmp_path, "retriever.patience=0"), "q")
    replies = iter([(429, {}), (200, {"organic": PAGES})])
    web.respond = lambda _: next(replies)
    assert len(find(serper(web, tmp_path), "q")) == 2


def test_a_search_is_paid_for_once_and_the_cap_holds_across_reruns(web, tmp_path):
    capped = ("retriever.price=100", "retriever.max_cost=0.3")
    find_each(serper(web, tmp_path, *capped), ["a", "a", "b"])
    find_each(serper(web, tmp_path, *capped), ["a", "c"])
    with pytest.raises(SmartSearchError, match=r"max_cost=0.3"):
        find(serper(web, tmp_path, *capped), "d")
    assert sorted(fields["q"] for _, fields, _ in web.requests) == ["a", "b", "c"]


def test_two_clients_share_one_rate_limit(web, tmp_path):
    clients = [serper(web, tmp_path, "retriever.requests_per_minute=600") for _ in range(2)]

    async def search():
        await asyncio.gather(*(clients[n % 2].retriever().search(str(n), 1) for n in range(6)))

    start = time.time()
    asyncio.run(search())
    assert time.time() - start >= 0.5


@pytest.mark.parametrize(
    ("pattern", "name", "blocked"),
    [
        ("leaks.org", "https://user@WWW.Leaks.org:8443/x?y", True),
        ("leaks.org", "https://noleaks.org/leaks.org", False),
        ("https://leaks.org/data/", "http://leaks.org/data/set", True),
        ("leaks.org/data", "http://leaks.org/database", False),
        ("*gaia*", "https://a.org/GAIA-answers", True),
        ("why? [film]", "7", True),
        ("7", "77", False),
    ],
)
def test_what_a_block_list_matches(pattern, name, blocked):
    class Found:
        async def search(self, query, k):
            return [Hit(Passage(name, "Why? [film]", ""), 1), Hit(Passage("spare", "", ""), 0)][:k]

    (hit,) = asyncio.run(Blocked(Found(), BlockList([pattern]), 1).search("q", 1))
    assert hit.passage.id == ("spare" if blocked else name)


def test_a_teams_own_api_is_mapped_in_yaml(web, tmp_path):
    web.respond = lambda _: (200, {"hits": {"hits": [{"_id": 7, "_source": {"body": "Text."}}]}})
    api = tmp_path / "api.yaml"
    api.write_text(
        f"url: {web.url}/v2/find\nmethod: GET\nrequest: {{q: 'text:{{query}}', size: '{{k}}'}}\n"
        "results: hits.hits\nid: _id\ntext: _source.body\n"
    )
    settings = ("retriever=http", f"retriever.api={api}")
    assert find(search_with(tmp_path, *settings), "a&size=9#") == (Passage("7", "", "Text."),)
    ((route, fields, headers),) = web.requests
    assert (route, fields) == ("/v2/find", {"q": "text:a&size=9#", "size": "5"})
    assert "Authorization" not in headers
    web.respond = lambda _: (200, {"other": []})
    with pytest.raises(SmartSearchError, match="finds no list"):
        find(search_with(tmp_path, *settings), "q")
    api.write_text("request: {q: '{query}'}\nresults: 'hits['\n")
    with pytest.raises(SmartSearchError, match=r"api.yaml"):
        search_with(tmp_path, *settings).prepare_search()


@pytest.mark.soak
def test_the_guards_hold_inside_rl(web, careless_model, riddle_settings, tmp_path):
    """Starting a trainer is slow, so this run also tries credit by information gain."""

    def pages(fields):
        found = [
            ("leaks.org", riddles.WRONG),
            ("a.org", riddles.RIGHT if fields["q"] == "tower" else riddles.WRONG),
        ]
        rows = [{"link": f"https://{s}", "title": p.title, "snippet": p.text} for s, p in found]
        return 200, {"organic": rows}

    web.respond = pages
    run(
        "stages.rl",
        *(setting for setting in riddle_settings if not setting.startswith("retriever=")),
        *("retriever=serper", f"retriever.url={web.url}", "retriever.block=[leaks.org]"),
        *("retriever.price=1000", "data.eval=null", "rl.attempts=1"),
        *("rl.credit=information_gain", "rl.branches=0", "rl.group_size=8"),
        *(f"model.path={careless_model}", f"run_dir={tmp_path}"),
    )
    groups = RecordFile(tmp_path / "rl/training/groups.jsonl", Group)
    rounds = [r for group in groups for member in group.members for r in member.trajectory.rounds]
    assert {passage.id for r in rounds for passage in r.passages} == {"https://a.org"}
    asked = [fields["q"] for _, fields, _ in web.requests]
    assert len(asked) == len(set(asked)) < len(rounds)
    assert list(read_json(tmp_path / "spending.json")["spent"].values()) == [len(asked)]
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert not any(KEY.encode() in path.read_bytes() for path in files)
    # An answer's turn has the reward's part alone, so the rest of a search's is its gain.
    gains = {"tower": [], "garden": []}
    for group in groups:
        for member, turns in zip(group.members, group.advantages, strict=True):
            if len(turns) == 2 and member.trajectory.rounds[0].query in gains:
                gains[member.trajectory.rounds[0].query].append(turns[0] - turns[1])
    assert fmean(gains["tower"]) > fmean(gains["garden"])
