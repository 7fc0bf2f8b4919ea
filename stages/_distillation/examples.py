"""Turns the teacher's verdicts, explanations and rewrites into the student's training examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct

from judge import Grader
from judge._grader import namesake_feedback, novelty_feedback
from judge._model import NO, YES, JudgePrompt
from judge._student import context
from judge._usefulness import new_passages
from rewriter import Rewriter
from rewriter._rewriters import reason_to_discard
from smartsearch.agent import TokenSequence
from smartsearch.base import UnreadableError, seeded_sample
from smartsearch.base._errors import NothingToTrainOnError
from smartsearch.base._parts import key_of
from smartsearch.llm import Tokenizer
from smartsearch.llm._chat import Messages
from smartsearch.retrieval._ranking import pair_text
from smartsearch.runs._funnel import Funnel
from smartsearch.train._trl import EncoderExample
from stages._distillation.cases import Case, balance, weigh
from stages._experiment import Experiment

# The student never judges a repeat, but it must explain and rewrite one.
_REPEATS_SHARE = 0.125
_NEEDS_BOTH = (
    "A judge learns from both useful and useless rounds. Raise distill.questions, "
    "distill.samples or distill.fault_rate, or use distill.train_on=policy."
)


class Advice(Struct, frozen=True):
    case: str
    explanation: str
    query: str


@dataclass(frozen=True)
class Adviser:
    """A judge and its rewriter: the teacher's, or the student's."""

    grader: Grader
    rewriter: Rewriter

    @property
    def cache_key(self) -> object:
        return self.grader.cache_key, key_of(self.rewriter)

    async def advise(self, case: Case) -> Advice:
        """What the stages would get from them for a bad round."""
        explanation = await self.grader.explain(case.question, case.rounds, case.verdict)
        query = await self.rewriter.rewrite(case.trajectory, case.position, explanation)
        return Advice(case.id, explanation, query.strip())


def write_examples(
    experiment: Experiment,
    teacher: Adviser,
    cases: Sequence[Case],
    negatives: Sequence[Case],
    tokenizer: Tokenizer,
    prompt: JudgePrompt,
) -> list[TokenSequence]:
    """The `negatives` teach a verdict alone, since nothing is wrong with their queries."""
    config, run = experiment.config, experiment.run
    judges, real = config.distill.encoder is None, {case.id for case in cases}
    chosen = _choose(experiment, [*cases, *negatives]) if judges else cases
    faulty = {c.id: c for c in chosen if not c.verdict.good and c.id in real}.values()
    bad = {c.id: c for c in seeded_sample(faulty, config.distill.advised_rounds, config.seed)}
    records = run.records("judge/advice", teacher.cache_key, Advice, bad, teacher.advise)
    advice = {record.case: record for record in records}

    def example(messages: Messages, given: str, target: str, ends: bool = True) -> TokenSequence:
        asked = tokenizer.chat(messages) + tokenizer.encode(given)
        reply = tokenizer.encode(tokenizer.escape(target)) + (tokenizer.end_of_turn,) * ends
        return TokenSequence.completing(asked, reply)

    def examples_of(case: Case, withheld: bool) -> Iterator[TokenSequence]:
        question, rounds = case.question, case.rounds
        asked = prompt.to_judge(question.text, rounds, () if withheld else question.answers)
        if (advised := advice.pop(case.id, None)) is None:
            if case.verdict.novel and judges:
                yield example(asked, "", YES if case.verdict.good else NO, ends=False)
            return
        explanation, query = advised.explanation, advised.query
        reason = explanation.removeprefix(novelty_feedback(case.verdict))
        reason = reason.removesuffix(namesake_feedback(case.verdict)).strip()
        if case.verdict.novel:
            yield example(asked, "", f"{NO} {reason}".strip(), ends=bool(reason))
        elif reason:
            yield example(asked, NO, f" {reason}")
        fault = reason_to_discard(query, question, rounds)
        if rewrites.passes(fault and f"whose {fault}"):
            yield example(prompt.to_rewrite(question.text, rounds, explanation), "", query)

    rewrites = Funnel("judge", "rounds to rewrite")
    fitting = Funnel("judge", "rounds to learn from")
    examples: list[TokenSequence] = []
    share = config.distill.withhold_answer
    for number, case in enumerate(chosen):
        try:  # Evenly spread, so that a missing answer says nothing about the verdict.
            examples += list(examples_of(case, int((number + 1) * share) > int(number * share)))
            fitting.passes(None)
        except UnreadableError:
            fitting.passes("longer than distill.train.max_tokens")
    rewrites.report(run)
    fitting.report(run)
    fitting.require_any("Raise distill.train.max_tokens.")
    return examples


def write_readings(experiment: Experiment, cases: Sequence[Case]) -> list[EncoderExample]:
    """What an encoder learns from. A round with no new passage needs no model."""
    config = experiment.config
    novel = (case for case in cases if case.verdict.novel and new_passages(case.rounds))
    readings = [
        EncoderExample(
            context(case.question.text, case.rounds),
            [pair_text(passage) for passage in new_passages(case.rounds)],
            case.verdict.good,
        )
        for case in seeded_sample(novel, config.distill.rounds, config.seed)
    ]
    if len({reading.useful for reading in readings}) < 2:
        raise NothingToTrainOnError(_NEEDS_BOTH)
    return readings


def _choose(experiment: Experiment, cases: Sequence[Case]) -> list[Case]:
    config = experiment.config
    even_out = weigh if config.distill.class_weights else balance
    chosen = even_out(cases, config.distill.rounds, config.seed)
    repeats = (case for case in cases if not case.verdict.novel)
    chosen += seeded_sample(repeats, int(len(chosen) * _REPEATS_SHARE), config.seed)
    funnel, kept = Funnel("judge", "balanced rounds"), {case.id for case in chosen}
    for case in cases:
        kind = "useful" if case.verdict.good else "useless" if case.verdict.novel else "repeated"
        funnel.passes(None if case.id in kept else f"spare {kind} ones")
    funnel.report(experiment.run)
    funnel.require_any(_NEEDS_BOTH)
    return chosen
