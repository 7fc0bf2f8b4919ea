"""Before stage 1 in `+exp=lab`: a small model learns to read, but not to search."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from judge import EvidenceJudge
from judge._model import NO, YES, JudgePrompt
from smartsearch import train
from smartsearch.agent import Model, TokenSequence, Tool
from smartsearch.agent import _tags as tags
from smartsearch.agent.harness._context import CARRIED, WRITE_NOTE, note
from smartsearch.agent.harness._reading import Reader
from smartsearch.base import heading
from smartsearch.lab._world import PREAMBLE, generate_world
from smartsearch.lab._world_reading import VARYING_WORDS, readings
from smartsearch.records import Observation, Round, ToolCall, Turn
from smartsearch.retrieval._document_store import DocumentStore
from stages._config import PretrainConfig
from stages._experiment import Experiment

_TOKENIZER_READINGS, _MOST_TOKENS = 6000, 4096


def pretrain(experiment: Experiment, *later_stages: str) -> None:
    """Makes `model.path`, where the config asks for that. Like a download, it ignores `seed=`."""
    config, run = experiment.config, experiment.run
    if not (settings := config.pretraining):
        return
    with run.step("base/model", (settings.cache_key, config.model.instructions)) as step:
        if step.finished:
            return
        experiment.require_ready(*later_stages)
        heading("Pretraining")
        untrained = _build(experiment, settings)
        tokenizer = untrained.tokenizer
        texts = islice(readings(settings.seed, settings.hops), settings.readings)
        examples = [TokenSequence.completing((), tokenizer.encode(text)) for text in texts]
        output = experiment.destination("base/reader")
        trained = train.sft(untrained, examples, output, settings.train, settings.seed)
        step.fill_from(Path(trained.path))
        step.publish()


def _build(experiment: Experiment, settings: PretrainConfig) -> Model:
    from smartsearch.lab._small_model import save_small_model, train_tokenizer

    texts = [
        *islice(readings(settings.seed, settings.hops), _TOKENIZER_READINGS),
        *experiment.run.wait(_phrases(experiment.config.model.instructions, settings.hops)),
        *(_tool_phrases(experiment.config.model.instructions) if settings.tools else ()),
    ]
    folder = save_small_model(
        experiment.run.folder / "base/untrained",
        width=settings.width,
        layers=settings.layers,
        seed=settings.seed,
        spread=settings.width**-0.5,  # From the usual 0.02, so narrow a model learns to copy late.
        tokenizer=train_tokenizer(texts, _MOST_TOKENS, f"</?[a-z]+>|{VARYING_WORDS}"),
    )
    return experiment.model(str(folder))


def _tool_phrases(instructions: str) -> Iterator[str]:
    reader = Reader(cast(DocumentStore, None), 0)
    specs = {"open": Tool(reader.open).spec, "note": Tool(note).spec}
    for page in generate_world(0, 100, 0, 2, 0, 0, long_share=1).pages:
        calls = (
            ToolCall("open", {"document": page.id}),
            ToolCall("note", {"text": f"The mentor is {page.title}."}),
        )
        for call in calls:
            yield tags.write_turn(Turn("", (call,)), tools=[specs[call.name]])
            yield f"system\n{instructions}{tags.describe_tools([specs[call.name]])}"
        yield tags.write_results(Observation((page,), labels=(page.id,)))
        yield tags.write_results(Observation((replace(page, text=PREAMBLE.strip()),)))
        yield from (f"user\n{WRITE_NOTE.text}", f"?\n\n{CARRIED}The mentor is {page.title}.")


async def _phrases(instructions: str, hops: int) -> list[str]:
    """What agents and judges write. Only the tokenizer sees it, so that it takes few tokens."""
    world = generate_world(0, 100, 0, hops, 0, 0)
    prompt, texts = JudgePrompt("", 1, lambda _: 0), list[str]()
    pages = {page.title: page for page in world.pages}
    for question in world.train:
        rounds: list[Round] = []
        for hop in question.hops:
            found = (pages[str(hop.passage_title)],)
            search = Turn(f"I need the {hop.relation}.", (ToolCall.search(f"A {hop.relation}"),))
            rounds.append(Round(0, search.thought, f"A {hop.relation}", found))
            fault = await EvidenceJudge().explain(question, rounds)
            asked = (
                *prompt.to_judge(question.text, rounds, question.answers),
                *prompt.to_rewrite(question.text, rounds, fault),
            )
            texts += [tags.write_turn(search), tags.write_results(Observation(found))]
            texts += [YES, f"{NO} {fault}", *(message["content"] for message in asked)]
        texts.append(tags.write_turn(Turn("I have the answer.", answer=question.answers[0])))
        texts += [f"system\n{instructions}", f"user\n{question.text}", "assistant\n"]
    return texts
