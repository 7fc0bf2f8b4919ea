"""Before stage 1 in `+exp=lab`: a small model learns to read, but not to search."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from judge import NO, YES, EvidenceJudge, JudgePrompt
from smartsearch import train
from smartsearch.agent import TokenSequence
from smartsearch.base import heading
from smartsearch.lab import readings, sample_searches, save_untrained_model
from stages._experiment import Training


def pretrain(experiment: Training, later_stages: Sequence[str]) -> None:
    """Make `model.path`, if the config asks for that. Like a download, it ignores `seed=`."""
    config, run = experiment.config, experiment.run
    settings = config.pretraining
    if settings is None:
        return
    instructions = config.model.instructions
    with run.step("base/model", (settings, instructions)) as step:
        if step.finished:
            return
        experiment.require_ready(later_stages)
        heading("Pretraining")
        folder = run.folder / "base/untrained"
        phrases = run.wait(_judge_phrases(settings.hops))
        save_untrained_model(folder, settings, instructions, phrases)
        untrained = experiment.model(str(folder))
        texts = islice(readings(settings.seed, settings.hops), settings.readings)
        examples = [TokenSequence.completing((), untrained.tokenizer.encode(t)) for t in texts]
        output = experiment.destination("base/reader")
        trained = train.sft(untrained, examples, output, settings.train, settings.seed)
        step.fill_from(Path(trained.path))
        step.publish()


async def _judge_phrases(hops: int) -> list[str]:
    """Return what a judge reads and writes, so that the tokenizer learns to keep it short."""
    prompt = JudgePrompt("", max_tokens=1, count_tokens=lambda _: 0)  # This one never cuts.
    phrases = []
    for question, rounds in sample_searches(hops):
        for count in range(1, len(rounds) + 1):
            fault = await EvidenceJudge().explain(question, rounds[:count])
            messages = (
                *prompt.to_judge(question.text, rounds[:count], question.answers),
                *prompt.to_rewrite(question.text, rounds[:count], fault),
            )
            phrases += [YES, f"{NO} {fault}", *(message["content"] for message in messages)]
    return phrases
