"""Makes multi-hop questions from linked pages, as Iris does, with hops and gold passages.

Beyond Iris: code checks each path, citation and name, and a writer of triples needs no model.
"""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from smartsearch.base import (
    SmartSearchError,
    derive_seed,
    file_digest,
    heading,
    locate,
    normalize_words,
    say,
)
from smartsearch.data import as_row
from smartsearch.lab import World
from smartsearch.retrieval import PASSAGE_COLUMNS
from smartsearch.runs import Funnel, our_path, write_json_lines
from smartsearch.synthesis import (
    Candidate,
    FactFiles,
    Graph,
    Page,
    Reference,
    Synthesizer,
    read_page_file,
    read_page_folder,
)
from stages import _build as build
from stages._cli.command import run_command
from stages._config import ClimbCommand, SynthesizeCommand
from stages._experiment import Experiment
from stages._loaded import Loaded


def main(experiment: Experiment[SynthesizeCommand]) -> None:
    run, settings = experiment.run, experiment.config.synthesis
    synthesizer = make_synthesizer(experiment.config, experiment.loaded)
    run.wait(build.greet_endpoints(experiment.loaded))
    heading(f"Questions of {settings.hops} hops")
    seeds = synthesizer.require_seed_pages(run)
    if not synthesizer.reference:
        say("With no reference model, no question is tried closed-book.")

    funnel = Funnel("synthesis", "candidates")
    kept: dict[str, Candidate] = {}
    try:
        for candidate in synthesizer.candidates(run, "synthesis/candidates", seeds):
            words = normalize_words(candidate.question.text) if candidate.question else ""
            if funnel.passes(candidate.fault or ("asked before" if words in kept else None)):
                kept[words] = candidate
            if len(kept) == settings.questions:
                break
    finally:  # A run that reaches its spending cap still leaves what it has finished.
        funnel.report(run)
        if kept:
            write_data_set(run.folder, list(kept.values()), synthesizer.graph, settings.eval_share)
    funnel.require_any("Give it more pages, fewer synthesis.hops, or a stronger writer.")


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
        raise SmartSearchError("There are no pages. Set data.pages=, or data=world.")
    return world.linked_pages


def write_data_set(
    folder: Path, kept: Sequence[Candidate], graph: Graph, eval_share: float
) -> None:
    """Write the questions and their corpus, and say how to train on them."""
    splits: dict[str, list[object]] = {"train": [], "eval": []}
    for candidate in kept:
        assert candidate.question is not None
        # A page's split follows from its title alone, so it holds across runs and seeds.
        split = "eval" if derive_seed(candidate.page) % 1000 < 1000 * eval_share else "train"
        splits[split].append(as_row(candidate.question))
    overrides = []
    for split, rows in splits.items():
        path = _write_rows(folder, split, rows)
        if rows:
            overrides.append(f"data.{split}={path}")
    corpus = ({"id": passage.id, "contents": passage.contents} for passage in graph.passages())
    overrides.append(f"data.corpus={_write_rows(folder, 'corpus', corpus)}")
    say(f"Questions to train on: {len(splits['train'])}. To evaluate on: {len(splits['eval'])}.")
    say("They follow links backwards, so train with a retriever.top_k of 3 or more.")
    say("Add this to any training command:")
    say("  " + shlex.join(overrides))


def _write_rows(folder: Path, name: str, rows: Iterable[object]) -> Path:
    """Write a file of rows, but never over a user's file. Ours are known by their hashes."""
    hashes = folder / "synthesis/.written"

    def is_ours(path: Path) -> bool:
        return path.is_file() and (hashes / file_digest(path)).exists()

    fresh = hashes / "rows"
    write_json_lines(fresh, rows)
    (hashes / file_digest(fresh)).touch()
    return fresh.replace(our_path(folder / f"{name}.jsonl", is_ours))


if __name__ == "__main__":
    run_command("synthesize", main, "writes")
