"""Builds the agent's tools."""

from collections.abc import Sequence

from smartsearch.agent import Handover, SearchTool, Tool
from smartsearch.agent.harness import NOTE_TOOL, Documents, Reader
from smartsearch.base import SmartSearchError, say
from smartsearch.llm import CachedChat
from smartsearch.records import ToolSpec
from smartsearch.retrieval import BlockList
from smartsearch.runs import OutageMeter
from stages._build.models import chat
from stages._build.plugins import build_plugin
from stages._build.search import index, retriever
from stages._config import AgentConfig, SearchConfig
from stages._loaded import Loaded, shared


def prepare_search(config: SearchConfig, loaded: Loaded) -> None:
    """Build the index, or find what is wrong with the settings of a service or a tool."""
    if isinstance(config, AgentConfig):
        tools(config, loaded)
    else:
        search_tool(config, loaded)
    if not config.retriever.is_local:
        return
    local = index(config, loaded)
    if config.needs_provenance:
        local.require_provenance()
    local.build()
    if _can_open(config):
        local.documents(BlockList(()))
    top_k, size = config.retriever.top_k, len(local.store)
    if top_k > size:
        say(f"retriever.top_k={top_k} is above the corpus's {size} passages, so all are shown.")


def _can_open(config: SearchConfig) -> bool:
    return isinstance(config, AgentConfig) and bool(config.agent.reads)


@shared
def tools(config: AgentConfig, loaded: Loaded) -> tuple[Tool, ...]:
    """Build the agent's tools. Search comes first, and the user's own come last."""
    return search_tool(config, loaded), *_other_tools(config, loaded)


def tool_specs(config: AgentConfig, loaded: Loaded) -> tuple[ToolSpec, ...]:
    """Return what the model is told of its tools, without building the retriever."""
    return SearchTool.spec, *(tool.spec for tool in _other_tools(config, loaded))


@shared
def _other_tools(config: AgentConfig, loaded: Loaded) -> tuple[Tool, ...]:
    notes = [NOTE_TOOL] if config.agent.context == "notes" else []
    custom = [build_plugin(f"tools.{name}", tool, "spec") for name, tool in config.tools.items()]
    return *reading_tools(config, loaded, config.agent.reads), *notes, *custom


def reading_tools(
    config: AgentConfig, loaded: Loaded, names: Sequence[str], own_model: CachedChat | None = None
) -> list[Tool]:
    """Build the tools that read the index's documents, and with `harness.scrape` the web too."""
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


def _summariser(config: AgentConfig, loaded: Loaded) -> CachedChat | None:
    kind = config.summariser.kind
    return chat(config, loaded, "summariser", kind) if kind else None


@shared
def search_tool(config: SearchConfig, loaded: Loaded) -> SearchTool:
    return SearchTool(
        retriever(config, loaded),
        config.retriever.top_k,
        config.retriever.passage_words,
        refusals=OutageMeter("the retriever", config.max_outage_rate),
        extracts=config.retriever.extracts,
        shows=labels(config, _can_open(config)),
    )


def handover(config: AgentConfig, loaded: Loaded, with_reader: bool = False) -> Handover | None:
    """Build what follows a searcher's searches. Training needs no reader."""
    if not config.searcher.enabled:
        return None
    kind = config.reader.kind
    reader = chat(config, loaded, "reader", kind) if with_reader and kind else None
    return Handover(search_tool(config, loaded), config.searcher, reader)


def labels(config: SearchConfig, can_open: bool) -> tuple[str, ...]:
    """Return what stands before each result. To open a document, an agent needs its name."""
    return ("document", *config.retriever.shows) if can_open else config.retriever.shows
