"""Has a model write questions about the corpus."""

from pathlib import Path

from msgspec.structs import replace

from smartsearch.runs import Run
from smartsearch.synthesis import PassageWriter, synthesize_from_passages
from stages._build.models import chat, greet_endpoints
from stages._build.sources import data
from stages._build.toolbox import prepare_search, search_tool
from stages._config import SynthesizeCommand, TrainingConfig
from stages._loaded import Loaded


def questions_from_passages(
    config: SynthesizeCommand | TrainingConfig, loaded: Loaded, run: Run
) -> dict[str, Path]:
    """Write the questions into the run's folder, and return each split's file."""
    kind, settings = config.writer.kind, config.synthesis
    if kind == "facts" and config.writer.base_url:  # Passages have no triples, so a model writes.
        kind = "endpoint"
    elif kind == "facts":
        kind = "teacher" if config.teacher.is_model and not config.writer.model else "local"
    writer = reference = chat(config, loaded, "writer", kind)
    if config.reference.kind != "writer":
        reference = chat(config, loaded, "reference", config.reference.kind)
    if config.data.eval:
        settings = replace(settings, eval_share=0)
    run.wait(greet_endpoints(loaded))
    prepare_search(config, loaded)
    asker = PassageWriter(writer, reference, search_tool(config, loaded), settings.reply_tokens)
    passages = data(config, loaded).corpus.read()
    return synthesize_from_passages(run, asker, passages, settings, config.seed)
