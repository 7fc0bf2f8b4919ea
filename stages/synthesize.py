"""Makes questions about a corpus's passages or, as Iris does, of several hops over linked pages."""

from collections.abc import Iterable

from smartsearch.base import SmartSearchError, locate
from smartsearch.lab import World
from smartsearch.retrieval import PASSAGE_COLUMNS
from smartsearch.synthesis import (
    FactFiles,
    Page,
    Reference,
    Synthesizer,
    read_page_file,
    read_page_folder,
    suggest_overrides,
    synthesize_from_links,
)
from stages import _build as build
from stages._cli.command import run_command
from stages._config import ClimbCommand, SynthesizeCommand
from stages._experiment import Experiment
from stages._loaded import Loaded


def main(experiment: Experiment[SynthesizeCommand]) -> None:
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    if config.data.corpus and not config.data.pages:
        files = build.questions_from_passages(config, loaded, run)
        suggest_overrides({**files, "corpus": config.data.corpus})
    else:
        synthesizer = make_synthesizer(config, loaded)
        run.wait(build.greet_endpoints(loaded))
        suggest_overrides(synthesize_from_links(run, synthesizer))


def make_synthesizer(config: SynthesizeCommand | ClimbCommand, loaded: Loaded) -> Synthesizer:
    """Build the synthesizer with its writer and reference model. No page is read yet."""
    facts = FactFiles([locate(name) for name in config.data.facts])
    writer_chat = None
    if config.writer.kind != "facts":
        writer_chat = build.chat(config, loaded, "writer", config.writer.kind)
    reference_chat = writer_chat
    if config.reference.kind != "writer":
        reference_chat = build.chat(config, loaded, "reference", config.reference.kind)
    reference = None
    if reference_chat:
        answer_judge = build.answer_judge(config, loaded, falls_back=False)
        reference = Reference(reference_chat, answer_judge, config.synthesis.reply_tokens)
    return Synthesizer(
        read_pages=lambda: facts.add_to(_read_pages(config, loaded)),
        source=config.data.pages or "the generated world",
        settings=config.synthesis,
        cut_words=config.data.cut_words,
        chat=writer_chat,
        reference=reference,
        seed=config.seed,
    )


def _read_pages(config: SynthesizeCommand | ClimbCommand, loaded: Loaded) -> Iterable[Page]:
    if config.data.pages:
        path = locate(config.data.pages)
        columns = PASSAGE_COLUMNS.with_user_names(config.data.columns)
        return read_page_folder(path) if path.is_dir() else read_page_file(path, columns)
    world = build.data(config, loaded).world
    if not isinstance(world, World):
        raise SmartSearchError("There are no pages. Set data.corpus=, data.pages=, or data=world.")
    return world.linked_pages


if __name__ == "__main__":
    run_command("synthesize", main, "writes")
