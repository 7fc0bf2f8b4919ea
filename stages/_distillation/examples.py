"""Turns the teacher's verdicts, explanations and rewrites into the student's training examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct

from judge import Grader
from judge._grader import novelty_feedback
from judge._model import NO, YES, JudgePrompt
from rewriter import Rewriter
from rewriter._rewriters import reason_to_discard
from smartsearch._base import UnreadableError, seeded_sample
from smartsearch._base.hashing import key_of
from smartsearch._runs.funnel import Funnel
from smartsearch.agent import TokenSequence
from smartsearch.llm import Tokenizer
from smartsearch.llm._chat import Messages
from stages._distillation.cases import Case, balance
from stages._experiment import Experiment

# The student never judges a repeat, but it must explain and rewrite one.
_REPEATS_SHARE = 0.125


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
    tokenizer: Tokenizer,
    prompt: JudgePrompt,
) -> list[TokenSequence]:
    config, run = experiment.config, experiment.run
    chosen = _choose(experiment, cases)
    faulty = (case for case in chosen if not case.verdict.good)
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
        if case.id not in bad:
            if case.verdict.novel:
                yield example(asked, "", YES if case.verdict.good else NO, ends=False)
            return
        explanation, query = advice[case.id].explanation, advice[case.id].query
        reason = explanation.removeprefix(novelty_feedback(case.verdict)).strip()
        if case.verdict.novel:
            yield example(asked, "", f"{NO} {reason}".strip(), ends=bool(reason))
        elif reason:
            yield example(asked, NO, f" {reason}")
        fault = reason_to_discard(query, question, rounds)
        if rewrites.passes(fault and f"whose {fault}"):
            yield example(prompt.to_rewrite(question.text, rounds, explanation), "", query)

    rewrites, fitting = (
        Funnel("judge", "rounds to rewrite"),
        Funnel("judge", "rounds to learn from"),
    )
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


def _choose(experiment: Experiment, cases: Sequence[Case]) -> list[Case]:
    config = experiment.config
    chosen = balance(cases, config.distill.rounds, config.seed)
    repeats = (case for case in cases if not case.verdict.novel)
    chosen += seeded_sample(repeats, int(len(chosen) * _REPEATS_SHARE), config.seed)
    funnel, kept = Funnel("judge", "balanced rounds"), {case.id for case in chosen}
    for case in cases:
        kind = "useful" if case.verdict.good else "useless" if case.verdict.novel else "repeated"
        funnel.passes(None if case.id in kept else f"spare {kind} ones")
    funnel.report(experiment.run)
    funnel.require_any(
        "A judge learns from both useful and useless rounds. Raise distill.questions, "
        "distill.samples or distill.fault_rate, or use distill.train_on=policy."
    )
    return chosen
