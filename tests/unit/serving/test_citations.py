"""Links and the list of sources, read back by a real Markdown parser."""

import lxml.html
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from smartsearch.agent.harness import supporting_passages
from smartsearch.records import Passage, Question
from smartsearch.retrieval import BlockList
from smartsearch.retrieval._documents import with_provenance
from smartsearch.serving._citations import with_citations, without_citations
from smartsearch.serving._sources import Links

from support.records import searched, trajectory

BASE = "https://docs.example/v2"
PIECES = [
    *"[]()<>`*_~|\\!#&;$\"' \n\t-+=.:/@1a",
    *("](", "![", "&lt;", "&copy;", "```", "<img src=x>", "<!--", "javascript:x", "1. ", "\n\n"),
    *("https://b.example", "[a](b)", "[a]: b", "    ", "**Sources**", "é", "東"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def shown(message):
    """The page that a chat program would make if it allowed HTML, and links of any scheme."""
    parser = MarkdownIt().enable(["table", "strikethrough"])
    parser.validateLink = lambda _: True
    return lxml.html.fragment_fromstring(parser.render(message), create_parent="div")


def cited(answer, *passages, base=None):
    return with_citations(answer, [Links(base).source(passage) for passage in passages])


@pytest.mark.parametrize(
    ("name", "suffix", "page"),
    [
        ("ops/a.md#3", None, "ops/a.md"),
        ("ops/a.md#3", ".html", "ops/a.html"),
        ("ops/a.v2.rst#0", "/", "ops/a.v2/"),
        ("ops/a.md#3", "", "ops/a"),
        ("ops/index.md#0", "/", "ops/"),
        ("ops/index.md#0", ".html", "ops/index.html"),
        ("ops/a.pdf#1", ".html", "ops/a.pdf"),
        ("C# (new) 100%?.md#2", None, "C%23%20%28new%29%20100%25%3F.md"),
        ("//b.example/a.md#0", None, "b.example/a.md"),
    ],
)
def test_a_link_is_the_base_the_path_and_the_anchor(name, suffix, page):
    passage = Passage(name, "A", "", anchor="café")
    for base in (BASE, f"{BASE}/"):
        assert Links(base, suffix).link(passage) == f"{BASE}/{page}#caf%C3%A9"


@pytest.mark.parametrize(
    ("row", "link"),
    [
        ({"url": "https://a.example/x?p=1&q=a%20b"}, "https://a.example/x?p=1&q=a%20b#port"),
        ({"url": " HTTP://a.example:81/x y#own "}, "http://a.example:81/x%20y#own"),
        ({"source": "wiki", "url": "https://a.example/x"}, "https://a.example/x#port"),
        ({"metadata": {"source": "https://a.example/x"}}, "https://a.example/x#port"),
        *(
            ({"url": url}, f"{BASE}/a.md#port")
            for url in (
                *("javascript:alert(1)", "data:text/html,x", "file:///a", "//a.example", "wiki"),
                *("https://", "https://[", "https://a.example)<b>", "https://me:pw@a.example/"),
            )
        ),
    ],
)
def test_a_documents_own_web_address_comes_first(row, link):
    assert Links(BASE).link(with_provenance(Passage("a.md#0", "A", "", anchor="port"), row)) == link


def test_a_web_result_is_linked_by_its_id_and_never_under_the_base():
    assert Links(BASE).link(Passage("https://a.example/x", "A", "")) == "https://a.example/x"
    assert Links(BASE).link(Passage("s3://bucket/x.md", "A", "")) is None


def test_a_block_list_sees_a_url_beside_a_source():
    row = {"source": "wiki", "url": "https://a.example/x"}
    assert BlockList(["a.example"]).blocks(with_provenance(Passage("1", "A", ""), row))


def test_each_page_is_listed_once_and_one_with_no_link_by_its_path():
    first = Passage("a.md#0", "Ports", "", source="https://a.example/", anchor="one")
    second = Passage("a.md#1", "Ports", "", source="https://a.example/", anchor="two")
    message, (citation,) = cited("9201", first, second, Passage("ops/b_c.md#4", "Teams", ""))
    link = "[Ports](https://a.example/#one)"
    assert message == f"9201\n\n**Sources**\n\n1. {link}\n2. Teams (ops/b_c.md)"
    assert message[citation.start_index : citation.end_index] == link
    assert cited("9201", Passage("17", "Ports", "")) == ("9201", [])


@seeded
@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_titles_and_addresses_stay_text_and_leave_the_history(title, name, path, anchor):
    linked = Passage("1", f"{title}x", "", source=f"https://a.example/{path}", anchor=anchor)
    filed = Passage(f"{name}x.md#0", f"{title}x", "")
    message, (citation,) = cited("9201", linked, filed)
    page = shown(message)
    assert [node.tag for node in page.iter()] == ["div", "p", "p", "strong", "ol", "li", "a", "li"]
    link, item = page.xpath("//a | //li[2]")
    assert link.text == " ".join(linked.title.split())
    assert item.text == " ".join(f"{filed.title} ({filed.document})".split())
    assert link.get("href").replace("%25", "%") == citation.url.replace("%25", "%")
    for sent_back in (
        message,
        message.replace("\n", "\r\n"),
        message.replace("\n\n", "\n") + " \n",
    ):
        assert without_citations(sent_back) == "9201"


@seeded
@given(TEXTS)
def test_no_answer_loads_or_runs_anything_or_swallows_its_sources(answer):
    page = shown(cited(answer, Passage("a.md#0", "A", ""), base=BASE)[0])
    *own_links, last = page.xpath("//a/@href")
    assert last == f"{BASE}/a.md"
    assert all(link.startswith("https://") for link in own_links)
    assert not page.xpath("//img | //comment()")


@pytest.mark.parametrize(
    "answer",
    [
        "![a](https://b.example/a.png)",
        "Use s3://<bucket>/data.",
        "[a](javascript:alert(1))",
        "```\nunclosed",
        "> " * 30 + "![a](https://b.example/a.png)",
        "[" * 30 + "![a](https://b.example/a.png)",
    ],
)
def test_an_answer_that_would_act_is_shown_as_it_was_written(answer):
    assert shown(cited(answer)[0]).xpath("pre/code/text()") == [f"{answer}\n"]


@pytest.mark.parametrize(
    "answer",
    [
        "If a < b, use `<br>`. See [this](https://a.example).",
        "Run:\n\n```html\n<img src=x>\n```",
        "**Sources**\n\n1. Kinesis\n2. S3",
    ],
)
def test_ordinary_markdown_is_left_alone(answer):
    assert cited(answer)[0] == without_citations(answer) == answer


def test_a_sentence_is_supported_by_the_passage_that_it_rewords():
    top = Passage("top", "Staging", "The staging cluster is rebuilt each week.")
    second = Passage("second", "Teams", "Staging is owned by the Tern team, on call by day.")
    question = Question("q", "Who looks after the staging cluster?")

    def support(answer):
        ended = trajectory(searched("staging", top, second), answer=answer, question=question)
        return supporting_passages(ended)

    assert support("The staging cluster is owned by the Tern team.") == [second, top]
    assert support("Nobody at all does, so far as anyone is able to tell.") == [top]
