"""Before stage 1 in `+exp=lab`: a small model learns to read, but not to search."""

from itertools import islice
from pathlib import Path

from judge._briefing import NO, YES, Briefing
from judge._evidence import EvidenceJudge
from smartsearch._agent import tags
from smartsearch._console import heading, say
from smartsearch._data.world import generate_world
from smartsearch._data.world_reading import VARYING_WORDS, readings
from smartsearch._records.trajectory import Observation, Round, ToolCall, Turn
from stages._training.jobs import describe_change
from stages._training.trl_launch import SftExample, train_with_trl
from stages._wiring.config.training import PretrainConfig
from stages._wiring.models import Model
from stages._wiring.workspace import Workspace

_TOKENIZER_READINGS, _MOST_TOKENS = 6000, 4096


def pretrain(workspace: Workspace, *later_stages: str) -> None:
    """Makes `model.path`, where the config asks for that. Like a download, it ignores `seed=`."""
    config, run = workspace.config, workspace.run
    if not (settings := config.pretraining):
        return
    with run.step("base/model", (settings, config.model.instructions)) as step:
        if step.finished:
            return
        workspace.require_ready(*later_stages)
        heading("Pretraining")
        untrained = _build(workspace, settings)
        vocabulary = untrained.vocabulary
        texts = islice(readings(settings.seed, settings.hops), settings.readings)
        examples = [SftExample.completing((), vocabulary.encode(text)) for text in texts]
        trained = train_with_trl(
            workspace, "base/reader", untrained, examples, settings.train, seed=settings.seed
        )
        say(describe_change(run.folder / "base/reader/training", "loss", "Loss"))
        step.fill_from(Path(trained.path))
        step.publish()


def _build(workspace: Workspace, settings: PretrainConfig) -> Model:
    from smartsearch._llm.small_model import save_small_model, train_tokenizer

    texts = [
        *islice(readings(settings.seed, settings.hops), _TOKENIZER_READINGS),
        *workspace.run.wait(_phrases(workspace.config.model.instructions, settings.hops)),
    ]
    folder = save_small_model(
        workspace.run.folder / "base/untrained",
        width=settings.width,
        layers=settings.layers,
        seed=settings.seed,
        spread=settings.width**-0.5,  # From the usual 0.02, so narrow a model learns to copy late.
        tokenizer=train_tokenizer(texts, _MOST_TOKENS, f"</?[a-z]+>|{VARYING_WORDS}"),
    )
    return workspace.model(str(folder))


async def _phrases(instructions: str, hops: int) -> list[str]:
    """What agents and judges write. Only the tokenizer sees it, so that it takes few tokens."""
    world = generate_world(0, 100, 0, hops, 0, 0)
    briefing, texts = Briefing("", 1, lambda _: 0), list[str]()
    pages = {page.title: page for page in world.pages}
    for question in world.train:
        rounds: list[Round] = []
        for hop in question.hops:
            found = (pages[str(hop.passage_title)],)
            search = Turn(f"I need the {hop.relation}.", (ToolCall.search(f"A {hop.relation}"),))
            rounds.append(Round(0, search.thought, f"A {hop.relation}", found))
            fault = await EvidenceJudge().explain(question, rounds)
            asked = (
                *briefing.to_judge(question.text, rounds, question.answers),
                *briefing.to_rewrite(question.text, rounds, fault),
            )
            texts += [tags.write_turn(search), tags.write_results(Observation(found))]
            texts += [YES, f"{NO} {fault}", *(message["content"] for message in asked)]
        texts.append(tags.write_turn(Turn("I have the answer.", answer=question.answers[0])))
        texts += [f"system\n{instructions}", f"user\n{question.text}", "assistant\n"]
    return texts
