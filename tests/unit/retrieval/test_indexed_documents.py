"""An index keeps its documents' anchors, and knows which release read them."""

import asyncio
import logging
import shutil
from pathlib import Path

from smartsearch.agent import SearchTool
from smartsearch.base._parts import Description, key_of
from smartsearch.retrieval import HttpApi, HttpRetriever, ServerLimits, open_index
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._corpus import Corpus
from smartsearch.retrieval._index import Index
from smartsearch.retrieval._retriever import IndexSettings
from smartsearch.retrieval.server import make_app, serving
from smartsearch.runs._migration import released_key

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_the_anchor_reaches_a_client_and_a_whole_document(tmp_path):
    index = open_index(tmp_path / "index", FIXTURES / "documents", kind="bm25")
    api = HttpApi({"query": "{query}"}, results="@", route="/search")
    with serving(make_app(index, ServerLimits(), default_k=1)) as url:
        (hit,) = asyncio.run(HttpRetriever(api, url).search("drain", 1))
    document = asyncio.run(index.documents(BlockList(())).read("runbook.md"))
    assert (hit.passage.anchor, document.anchor) == ("restart", "limits-per-tier")
    assert "\n```\nStaging\n" in document.text


def test_an_earlier_reading_is_replaced_and_only_scores_lose_their_keys(tmp_path, caplog):
    stored = shutil.copytree(FIXTURES / "format_1_d2ed279", tmp_path / "stored")
    settings = IndexSettings(kind="bm25", index=str(stored / "documents_index"))
    shutil.rmtree(stored / "documents_index/vectors")

    def opened():
        return Index(
            settings, tmp_path, lambda: Corpus.from_source(str(stored / "documents")), True
        )

    def keys(index):
        tools = [SearchTool(index)]
        limits = {"max_searches": 1, "response_tokens": 1, "turn_tokens": 1}
        method = Description("Method", {"tools": key_of(tools), "limits": 1, "grader": 1})
        exam = Description("Exam", {"tools": key_of(tools), **limits})
        return released_key("sft/demonstrations", [method, 1]), released_key("eval", exam)

    with caplog.at_level(logging.INFO, "smartsearch"):
        training, scores = keys(opened())
    assert "earlier release" in caplog.text
    assert None not in (training, scores)
    opened().update()
    assert opened().store[0].anchor == "backups"
    assert keys(opened()) == (training, None)
