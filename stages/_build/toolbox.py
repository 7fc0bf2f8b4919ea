"""Builds the agent's tools."""

from collections.abc import Sequence

from smartsearch.agent import SearchTool, Tool
from smartsearch.agent.harness._context import NOTE_TOOL
from smartsearch.agent.harness._reading import Documents, Reader
from smartsearch.base import SmartSearchError, say
from smartsearch.llm import CachedChat
from smartsearch.records import ToolSpec
from smartsearch.retrieval._blocking import BlockList
from smartsearch.runs._outages import OutageMeter
from stages._build.models import chat
from stages._build.plugins import build_plugin
from stages._build.search import index, retriever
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
    notes = [NOTE_TOOL] if config.agent.context == "notes" else []
    return *reading_tools(config, loaded, config.agent.reads), *notes, *_own_tools(config, loaded)


def reading_tools(
    config: Config, loaded: Loaded, names: Sequence[str], own_model: CachedChat | None = None
) -> list[Tool]:
    """They read the index's documents, and with `harness.scrape.enabled` the web too."""
    if not names:
        return []
    scraping = config.harness.scrape
    if not (config.retriever.is_local or scraping.enabled):
        raise SmartSearchError(
            "agent.reads needs a local index, or harness.scrape.enabled=true to read the web."
        )
    local = index(config, loaded) if config.retriever.is_local else None
    documents = Documents(scraping, local, BlockList(config.retriever.block))
    summariser = _summariser(config, loaded) or (own_model if scraping.summary else None)
    reader = Reader(documents, config.harness.window_words, summariser)
    return [reader.tool(name) for name in dict.fromkeys(names)]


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
