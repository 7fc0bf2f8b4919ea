"""Collects the drafts of a synthesis, and writes the data set's files into the run's folder."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from smartsearch.base import SmartSearchError, derive_seed, heading, say
from smartsearch.base._hashing import file_digest
from smartsearch.base._text import normalize_words
from smartsearch.data._questions import as_row
from smartsearch.records import Passage, Question
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._run import Run
from smartsearch.runs._stored import our_path, write_json_lines
from smartsearch.synthesis._passage_writer import PassageDraft, PassageWriter
from smartsearch.synthesis._synthesizer import Candidate, SynthesisConfig, Synthesizer
from smartsearch.synthesis._topics import choose_topics

_HASHES = "synthesis/.written"  # It holds an empty file for each file of rows that we wrote.
_ASKED_BEFORE = "asked before"
Dialogue = list[Question]


def synthesize_from_passages(
    run: Run,
    writer: PassageWriter,
    passages: Iterable[Passage],
    settings: SynthesisConfig,
    seed: int,
) -> dict[str, Path]:
    """Write questions about these passages. Return the file of each split that has any."""
    heading("Questions from passages")
    topics = choose_topics(
        passages, settings.passages, settings.follow_ups, settings.unanswerable, seed
    )
    if not topics:
        raise SmartSearchError("data.corpus has no passage with whole sentences to ask about.")
    funnel = Funnel("synthesis", "drafts")
    collected = _Collected(funnel)
    size = min(settings.wave, settings.questions or settings.wave)
    try:
        for number, first in enumerate(range(0, len(topics), size)):
            wave = {topic.passage.id: topic for topic in topics[first : first + size]}
            step = f"synthesis/drafts/{number}"
            for drafts in run.records(step, writer, list[PassageDraft], wave, writer.write):
                collected.add(drafts, settings.questions)
            if funnel.kept == settings.questions:
                break
    finally:  # A run that reaches its spending cap still leaves what it has finished.
        funnel.report(run)
        _write_dropped(run.folder, collected.dropped)
        splits = _split(collected.dialogues, settings.eval_share)
        files = _write_splits(run.folder, splits) if funnel.kept else {}
    funnel.require_any("Raise synthesis.passages, or name a stronger writer.")
    return files


class _Collected:
    """The dialogues that are kept so far, and the rows of the drafts that are not."""

    def __init__(self, funnel: Funnel) -> None:
        self.dialogues: list[Dialogue] = []
        self.dropped: list[object] = []
        self._funnel = funnel
        self._asked: set[str] = set()

    def add(self, drafts: Sequence[PassageDraft], most: int | None) -> None:
        """Take one topic's drafts, until `most` questions are kept."""
        dialogue: Dialogue = []
        for draft in drafts:
            if self._funnel.kept == most:
                break
            question = draft.question
            words = normalize_words(question.prompt)
            fault = draft.fault or (_ASKED_BEFORE if words in self._asked else None)
            if not fault and question.history and not dialogue:
                fault = "that follow a dropped question"
            if self._funnel.passes(fault):
                self._asked.add(words)
                dialogue.append(question)
            else:
                self.dropped.append({"reason": fault, "source": draft.source, **as_row(question)})
        if dialogue:
            self.dialogues.append(dialogue)


def _split(dialogues: Sequence[Dialogue], eval_share: float) -> dict[str, list[Question]]:
    """Hold out a share of the dialogues, whole. Any share below 1 leaves one to train on."""
    ordered = sorted(dialogues, key=lambda dialogue: dialogue[0].id)  # An id is a hash.
    count = math.ceil(eval_share * len(ordered))
    if eval_share < 1:
        count = min(count, len(ordered) - 1)
    return {
        "train": [question for dialogue in ordered[count:] for question in dialogue],
        "eval": [question for dialogue in ordered[:count] for question in dialogue],
    }


def synthesize_from_links(run: Run, synthesizer: Synthesizer) -> dict[str, Path]:
    """Write multi-hop questions and their corpus. Return the corpus's file, and each split's."""
    settings = synthesizer.settings
    heading(f"Questions of {settings.hops} hops")
    seeds = synthesizer.require_seed_pages(run)
    if not synthesizer.reference:
        say("With no reference model, no question is tried closed-book.")

    funnel = Funnel("synthesis", "candidates")
    kept: dict[str, Candidate] = {}
    dropped = []
    try:
        for candidate in synthesizer.candidates(run, "synthesis/candidates", seeds):
            text = candidate.question.text if candidate.question else candidate.draft
            words = normalize_words(text)
            fault = candidate.fault or (_ASKED_BEFORE if words in kept else None)
            if funnel.passes(fault):
                kept[words] = candidate
            else:
                dropped.append({"reason": fault, "source": candidate.page, "question": text})
            if len(kept) == settings.questions:
                break
    finally:  # A run that reaches its spending cap still leaves what it has finished.
        funnel.report(run)
        _write_dropped(run.folder, dropped)
        files = _write_linked(run.folder, list(kept.values()), synthesizer) if kept else {}
    funnel.require_any("Give it more pages, fewer synthesis.hops, or a stronger writer.")
    say("They follow links backwards, so train with a retriever.top_k of 3 or more.")
    return files


def _write_linked(
    folder: Path, kept: Sequence[Candidate], synthesizer: Synthesizer
) -> dict[str, Path]:
    splits: dict[str, list[Question]] = {"train": [], "eval": []}
    for candidate in kept:
        assert candidate.question is not None
        # A page's split follows from its title alone, so it holds across runs and seeds.
        is_held_out = derive_seed(candidate.page) % 1000 < 1000 * synthesizer.settings.eval_share
        splits["eval" if is_held_out else "train"].append(candidate.question)
    passages = synthesizer.graph.passages()
    corpus = ({"id": passage.id, "contents": passage.contents} for passage in passages)
    return {**_write_splits(folder, splits), "corpus": _write_rows(folder, "corpus", corpus)}


def suggest_overrides(files: Mapping[str, Path | str]) -> None:
    """Say how to train on these files, which are named by their keys under `data`."""
    say("Add this to any training command:")
    say("  " + shlex.join(f"data.{key}={path}" for key, path in files.items()))


def synthesized_file(folders: Iterable[Path], split: str) -> Path | None:
    """Return the first of these runs' files of a split, or None if there are no such questions."""
    path = next(filter(Path.exists, (_place(folder, split) for folder in folders)), None)
    return path if path and path.stat().st_size else None


def _write_splits(folder: Path, splits: Mapping[str, Sequence[Question]]) -> dict[str, Path]:
    files = {name: _write_rows(folder, name, map(as_row, splits[name])) for name in splits}
    held_out = f" Held out, to evaluate on: {len(splits['eval'])}." if splits["eval"] else ""
    say(f"Questions to train on: {len(splits['train'])}.{held_out}")
    return {name: path for name, path in files.items() if splits[name]}


def _write_dropped(folder: Path, rows: Sequence[object]) -> None:
    path = _write_rows(folder, "dropped", rows)
    if rows:
        say(f"The dropped drafts are in {path}, each with its reason.")


def _write_rows(folder: Path, name: str, rows: Iterable[object]) -> Path:
    fresh = folder / _HASHES / "rows"
    write_json_lines(fresh, rows)
    fresh.with_name(file_digest(fresh)).touch()
    return fresh.replace(_place(folder, name))


def _place(folder: Path, name: str) -> Path:
    """Return the path of a file of rows, and never a user's. Ours are known by their hashes."""

    def is_ours(path: Path) -> bool:
        return path.is_file() and (folder / _HASHES / file_digest(path)).exists()

    return our_path(folder / f"{name}.jsonl", is_ours)
