"""Makes multi-hop questions from linked pages, as Iris does, with hops and gold passages.

Beyond Iris: code checks each path, citation and name, and a writer of triples needs no model.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from smartsearch.base import SmartSearchError, derive_seed, digest, heading, say
from smartsearch.base._hashing import file_digest
from smartsearch.base._text import normalize_words
from smartsearch.data._questions import as_row
from smartsearch.records import Question
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._stored import our_path, write_json_lines
from smartsearch.synthesis._chains import RejectedError, as_question, require_sound
from stages._cli.command import run_command
from stages._experiment import Experiment
from stages._synthesis import Synthesis


class Candidate(msgspec.Struct, frozen=True):
    """What became of one seed page: a question, or the reason why there is none."""

    page: str
    question: Question | None = None
    fault: str | None = None


def main(experiment: Experiment) -> None:
    settings, run = experiment.config.synthesis, experiment.run
    synthesis = Synthesis(experiment.config, experiment.loaded)
    run.wait(synthesis.prepare())
    heading(f"Questions of {settings.hops} hops")
    seeds = _find_seeds(experiment, synthesis)
    if not synthesis.reference:
        say("With no reference model, no question is tried closed-book.")

    funnel, kept = Funnel("synthesis", "candidates"), dict[str, Candidate]()
    try:
        for candidate in _candidates(experiment, synthesis, seeds, "synthesis/candidates"):
            words = normalize_words(candidate.question.text) if candidate.question else ""
            if funnel.passes(candidate.fault or ("asked before" if words in kept else None)):
                kept[words] = candidate
            if len(kept) == settings.questions:
                break
    finally:  # A run that reaches its spending cap still leaves what it has finished.
        funnel.report(run)
        if kept:
            _write(experiment, synthesis, list(kept.values()))
    funnel.require_any("Give it more pages, fewer synthesis.hops, or a stronger writer.")


def harder_questions(experiment: Experiment, hops: int, count: int, folder: str) -> list[Question]:
    """Up to `count` to train on, for a climb. No page that a held-out question needs is used."""
    config, splits = experiment.config, experiment.data.splits
    config = replace(config, synthesis=replace(config.synthesis, hops=hops))
    synthesis = Synthesis(config, experiment.loaded)
    held_out = {hop.passage_title for q in (*splits.valid, *splits.eval) for hop in q.hops}
    titles = sorted(
        synthesis.graph.entities.keys() - held_out, key=lambda t: digest(t, config.seed)
    )
    seeds = [title for title in titles if synthesis.writer.can_start(title, hops)]
    funnel, kept = Funnel(folder, "harder questions"), dict[str, Question]()
    tried = seeds[: config.synthesis.candidates]
    for candidate in _candidates(experiment, synthesis, tried, f"{folder}/candidates"):
        question = candidate.question
        is_held = question and (
            splits.holds_out(question) or any(h.passage_title in held_out for h in question.hops)
        )
        if (
            funnel.passes(candidate.fault or ("on a held-out page" if is_held else None))
            and question
        ):
            kept[normalize_words(question.text)] = question
        if len(kept) == count:
            break
    funnel.report(experiment.run)
    experiment.loaded.unload()
    return list(kept.values())


def _find_seeds(experiment: Experiment, synthesis: Synthesis) -> list[str]:
    config, writer, hops = experiment.config, synthesis.writer, experiment.config.synthesis.hops
    titles = sorted(synthesis.graph.entities, key=lambda title: digest(title, config.seed))
    funnel, fault = Funnel("synthesis", "pages"), f"that start no path of {hops} hops"
    seeds = [t for t in titles if funnel.passes(None if writer.can_start(t, hops) else fault)]
    funnel.report(experiment.run)
    if not seeds:
        shorter = (n for n in range(hops - 1, 1, -1) if any(writer.can_start(t, n) for t in titles))
        longest = next(shorter, None)
        raise SmartSearchError(
            f"The {len(titles)} pages of {config.data.pages} are too thin for {hops} hops. "
            + (f"Try synthesis.hops={longest}." if longest else synthesis.what_a_path_needs)
        )
    return seeds[: config.synthesis.candidates]


def _candidates(
    experiment: Experiment, synthesis: Synthesis, seeds: Sequence[str], step: str
) -> Iterator[Candidate]:
    settings, graph = synthesis.settings, synthesis.graph

    async def attempt(page: str) -> Candidate:
        try:
            draft = await synthesis.writer.write(page, settings.hops)
            require_sound(draft, graph, settings.hops)
            question = as_question(draft, graph)
            if synthesis.reference:
                await synthesis.reference.require_hard_and_solvable(question, draft.entity_graph)
        except RejectedError as rejection:
            return Candidate(page, fault=str(rejection))
        return Candidate(page, question)

    for number, first in enumerate(range(0, len(seeds), settings.wave)):
        wave = {digest(page): page for page in seeds[first : first + settings.wave]}
        name = f"{step}/{number}"
        yield from experiment.run.records(name, synthesis.cache_key, Candidate, wave, attempt)


def _write(experiment: Experiment, synthesis: Synthesis, kept: Sequence[Candidate]) -> None:
    """A page's split follows from its title alone, so it holds across runs and seeds."""
    share, folder = experiment.config.synthesis.eval_share, experiment.run.folder
    splits: dict[str, list[object]] = {"train": [], "eval": []}
    for candidate in kept:
        assert candidate.question is not None
        split = "eval" if derive_seed(candidate.page) % 1000 < 1000 * share else "train"
        splits[split].append(as_row(candidate.question))
    corpus = ({"id": p.id, "contents": p.contents} for p in synthesis.graph.passages())
    paths = {n: _write_rows(folder, n, rows) for n, rows in {**splits, "corpus": corpus}.items()}
    say(f"Questions to train on: {len(splits['train'])}. To evaluate on: {len(splits['eval'])}.")
    names = [*filter(splits.get, splits), "corpus"]
    say("They follow links backwards, so train with a retriever.top_k of 3 or more.")
    say("Add this to any training command:")
    say("  " + shlex.join(f"data.{name}={paths[name]}" for name in names))


def _write_rows(folder: Path, name: str, rows: Iterable[object]) -> Path:
    """A user's file has the same shape, so ours are known by their hashes."""
    written = folder / "synthesis/.written"
    write_json_lines(fresh := written / "rows", rows)
    (written / file_digest(fresh)).touch()
    path = our_path(
        folder / f"{name}.jsonl", lambda p: p.is_file() and (written / file_digest(p)).exists()
    )
    return fresh.replace(path)


if __name__ == "__main__":
    run_command("synthesize", main, "writes")
