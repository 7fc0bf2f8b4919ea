"""Builds the agent's tools, and says what shapes all that they show."""

from collections.abc import Sequence

from smartsearch._base import SmartSearchError, say
from smartsearch._base.hashing import key_of
from smartsearch._base.text import WORDS_VERSION
from smartsearch._runs.outages import OutageMeter
from smartsearch.agent import SearchTool, Tool
from smartsearch.agent._harness.context import note
from smartsearch.agent._harness.reading import Reader
from smartsearch.llm import CachedChat
from smartsearch.records import ToolSpec
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._document_store import DocumentStore, LazyDocuments
from smartsearch.retrieval._scraping import WebDocuments
from stages._build.models import chat
from stages._build.plugins import build_plugin
from stages._build.search import index, ranking_key, retriever
from stages._config import Config
from stages._pool import Pool, shared


def prepare_search(config: Config, pool: Pool) -> None:
    """Builds the index, or finds what is wrong with the settings of a service or a tool."""
    tools(config, pool)
    if config.retriever.is_local:
        if config.needs_provenance:
            index(config, pool).require_provenance()
        index(config, pool).build()
        if config.agent.reads:
            index(config, pool).documents(BlockList(()))
        if (k := config.retriever.top_k) > (size := len(index(config, pool).store)):
            say(f"retriever.top_k={k} is above the corpus's {size} passages, so all are shown.")


@shared
def tools(config: Config, pool: Pool) -> tuple[Tool, ...]:
    """Search comes first, and the user's own come last."""
    return search_tool(config, pool), *_other_tools(config, pool)


def tool_specs(config: Config, pool: Pool) -> tuple[ToolSpec, ...]:
    """It opens no retriever."""
    return SearchTool.spec, *(tool.spec for tool in _other_tools(config, pool))


@shared
def _other_tools(config: Config, pool: Pool) -> tuple[Tool, ...]:
    notes = [Tool(note)] if config.agent.context == "notes" else []
    return *reading_tools(config, pool, config.agent.reads), *notes, *_own_tools(config, pool)


def reading_tools(
    config: Config, pool: Pool, names: Sequence[str], own_model: CachedChat | None = None
) -> list[Tool]:
    """They read the index's documents, and with `harness.scrape.enabled` the web too."""
    if not names:
        return []
    block_list, scrape = BlockList(config.retriever.block), config.harness.scrape
    documents: DocumentStore | None = None
    if config.retriever.is_local:
        documents = LazyDocuments(lambda: index(config, pool).documents(block_list))
    if scrape.enabled:
        documents = WebDocuments(block_list, int(scrape.max_mb * 2**20), scrape.seconds, documents)
    if documents is None:
        raise SmartSearchError(
            "agent.reads needs a local index, or harness.scrape.enabled=true to read the web."
        )
    summariser = _summariser(config, pool) or (own_model if scrape.summary else None)
    reader = Reader(documents, config.harness.window_words, summariser)
    return [Tool(getattr(reader, name)) for name in dict.fromkeys(names)]


def _summariser(config: Config, pool: Pool) -> CachedChat | None:
    return chat(config, pool, "summariser", kind) if (kind := config.summariser.kind) else None


@shared
def _own_tools(config: Config, pool: Pool) -> tuple[Tool, ...]:
    return tuple(build_plugin(f"tools.{name}", own, "spec") for name, own in config.tools.items())


@shared
def search_tool(config: Config, pool: Pool) -> SearchTool:
    settings, refusals = config.retriever, OutageMeter("the retriever", config.max_outage_rate)
    shown = (settings.top_k, settings.passage_words)
    shows = labels(config, can_open=bool(config.agent.reads))
    return SearchTool(retriever(config, pool), *shown, refusals, settings.extracts, shows)


def labels(config: Config, can_open: bool) -> tuple[str, ...]:
    """What stands before a result. An agent that can open its document needs that one's name."""
    return ("document",) * can_open + config.retriever.shows


def search_key(config: Config, pool: Pool) -> object:
    """All that shapes what the tools show, but for BM25's words: no cause to train again."""
    settings, own = config.retriever, list(map(key_of, _own_tools(config, pool)))
    own += [settings.shows] * bool(settings.shows)
    if reads := config.agent.reads:
        summariser, harness = _summariser(config, pool), config.harness
        own.append((reads, harness.window_words, harness.scrape, summariser and key_of(summariser)))
    if config.agent.context == "notes":
        own.append("notes")
    words = settings.passage_words
    cut = (words, "extracts") if words and settings.extracts else words
    return ranking_key(config, pool), settings.block, settings.top_k, cut, *own


def results_key(config: Config, pool: Pool) -> object:
    """The same with them, for scores."""
    key = search_key(config, pool)
    return (key, WORDS_VERSION) if config.retriever.matches_words else key


def sampling_key(config: Config, pool: Pool) -> object:
    """All that shapes a rollout, besides its model and its question."""
    return search_key(config, pool), config.agent.cache_key, config.seed
