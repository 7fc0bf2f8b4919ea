"""Builds the agent's tools, and says what shapes all that they show."""

from collections.abc import Sequence

from smartsearch.agent import SearchTool, Tool
from smartsearch.agent.harness._context import note
from smartsearch.agent.harness._reading import Reader
from smartsearch.base import SmartSearchError, say
from smartsearch.base._hashing import key_of
from smartsearch.base._text import WORDS_VERSION
from smartsearch.llm import CachedChat
from smartsearch.records import ToolSpec
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._document_store import DocumentStore, LazyDocuments
from smartsearch.retrieval._scraping import WebDocuments
from smartsearch.runs._outages import OutageMeter
from stages._build.models import chat
from stages._build.plugins import build_plugin
from stages._build.search import index, ranking_key, retriever
from stages._config import Config
from stages._loaded import Loaded, shared


def prepare_search(config: Config, loaded: Loaded) -> None:
    """Builds the index, or finds what is wrong with the settings of a service or a tool."""
    tools(config, loaded)
    if config.retriever.is_local:
        if config.needs_provenance:
            index(config, loaded).require_provenance()
        index(config, loaded).build()
        if config.agent.reads:
            index(config, loaded).documents(BlockList(()))
        if (k := config.retriever.top_k) > (size := len(index(config, loaded).store)):
            say(f"retriever.top_k={k} is above the corpus's {size} passages, so all are shown.")


@shared
def tools(config: Config, loaded: Loaded) -> tuple[Tool, ...]:
    """Search comes first, and the user's own come last."""
    return search_tool(config, loaded), *_other_tools(config, loaded)


def tool_specs(config: Config, loaded: Loaded) -> tuple[ToolSpec, ...]:
    """It opens no retriever."""
    return SearchTool.spec, *(tool.spec for tool in _other_tools(config, loaded))


@shared
def _other_tools(config: Config, loaded: Loaded) -> tuple[Tool, ...]:
    notes = [Tool(note)] if config.agent.context == "notes" else []
    return *reading_tools(config, loaded, config.agent.reads), *notes, *_own_tools(config, loaded)


def reading_tools(
    config: Config, loaded: Loaded, names: Sequence[str], own_model: CachedChat | None = None
) -> list[Tool]:
    """They read the index's documents, and with `harness.scrape.enabled` the web too."""
    if not names:
        return []
    block_list, scrape = BlockList(config.retriever.block), config.harness.scrape
    documents: DocumentStore | None = None
    if config.retriever.is_local:
        documents = LazyDocuments(lambda: index(config, loaded).documents(block_list))
    if scrape.enabled:
        documents = WebDocuments(block_list, int(scrape.max_mb * 2**20), scrape.seconds, documents)
    if documents is None:
        raise SmartSearchError(
            "agent.reads needs a local index, or harness.scrape.enabled=true to read the web."
        )
    summariser = _summariser(config, loaded) or (own_model if scrape.summary else None)
    reader = Reader(documents, config.harness.window_words, summariser)
    return [Tool(getattr(reader, name)) for name in dict.fromkeys(names)]


def _summariser(config: Config, loaded: Loaded) -> CachedChat | None:
    return chat(config, loaded, "summariser", kind) if (kind := config.summariser.kind) else None


@shared
def _own_tools(config: Config, loaded: Loaded) -> tuple[Tool, ...]:
    return tuple(build_plugin(f"tools.{name}", own, "spec") for name, own in config.tools.items())


@shared
def search_tool(config: Config, loaded: Loaded) -> SearchTool:
    settings, refusals = config.retriever, OutageMeter("the retriever", config.max_outage_rate)
    shown = (settings.top_k, settings.passage_words)
    shows = labels(config, can_open=bool(config.agent.reads))
    return SearchTool(retriever(config, loaded), *shown, refusals, settings.extracts, shows)


def labels(config: Config, can_open: bool) -> tuple[str, ...]:
    """What stands before a result. An agent that can open its document needs that one's name."""
    return ("document",) * can_open + config.retriever.shows


def search_key(config: Config, loaded: Loaded) -> object:
    """All that shapes what the tools show, but for BM25's words: no cause to train again."""
    settings, own = config.retriever, list(map(key_of, _own_tools(config, loaded)))
    own += [settings.shows] * bool(settings.shows)
    if reads := config.agent.reads:
        summariser, harness = _summariser(config, loaded), config.harness
        own.append((reads, harness.window_words, harness.scrape, summariser and key_of(summariser)))
    if config.agent.context == "notes":
        own.append("notes")
    words = settings.passage_words
    cut = (words, "extracts") if words and settings.extracts else words
    return ranking_key(config, loaded), settings.block, settings.top_k, cut, *own


def results_key(config: Config, loaded: Loaded) -> object:
    """The same with them, for scores."""
    key = search_key(config, loaded)
    return (key, WORDS_VERSION) if config.retriever.matches_words else key


def sampling_key(config: Config, loaded: Loaded) -> object:
    """All that shapes a rollout, besides its model and its question."""
    return search_key(config, loaded), config.agent.cache_key, config.seed
