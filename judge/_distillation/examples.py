"""Turns the teacher's verdicts, explanations and rewrites into the student's training examples."""

from collections.abc import Sequence

from judge._distillation.cases import oversample, undersample
from judge._distillation.parts import Advice, Case, Distillation
from judge._grader import namesake_feedback, novelty_feedback
from judge._model import NO, YES, JudgePrompt
from judge._student import encoder_context
from judge._usefulness import new_passages
from smartsearch.agent import TokenSequence
from smartsearch.base import UnreadableError, seeded_sample
from smartsearch.base._errors import NothingToTrainOnError
from smartsearch.llm import Tokenizer
from smartsearch.llm._chat import Messages
from smartsearch.retrieval._ranking import pair_text
from smartsearch.runs._funnel import Funnel
from smartsearch.train._trl import EncoderExample

# The student never judges a repeat, but it must explain and rewrite one.
_REPEATS_SHARE = 0.125
_NEEDS_BOTH = (
    "A judge learns from both useful and useless rounds. Raise distill.questions, "
    "distill.samples or distill.fault_rate, or use distill.train_on=policy."
)


def language_examples(
    distillation: Distillation,
    cases: Sequence[Case],
    negatives: Sequence[Case],
    tokenizer: Tokenizer,
    instructions: str,
) -> list[TokenSequence]:
    """Return the examples from which the language model learns to judge, explain and rewrite.

    The `negatives` teach a verdict alone, since nothing is wrong with their queries.
    """
    settings = distillation.settings
    gives_verdicts = settings.encoder is None
    chosen = _balance(distillation, [*cases, *negatives]) if gives_verdicts else cases
    real_ids = {case.id for case in cases}
    advice = _ask_for_advice(distillation, [case for case in chosen if case.id in real_ids])
    prompt = JudgePrompt(
        instructions, settings.train.max_tokens, lambda messages: len(tokenizer.chat(messages))
    )
    rewrites = Funnel("judge", "rounds to rewrite")

    def examples_of(case: Case, answers: Sequence[str]) -> list[TokenSequence]:
        to_judge = prompt.to_judge(case.question.text, case.rounds, answers, case.question.history)
        # A case that balancing has repeated teaches its advice only once.
        advised = advice.pop(case.id, None)
        if advised is None:
            if not (gives_verdicts and case.verdict.novel):
                return []
            return [_example(tokenizer, to_judge, YES if case.verdict.good else NO, ends=False)]

        examples = []
        reason = advised.explanation.removeprefix(novelty_feedback(case.verdict))
        reason = reason.removesuffix(namesake_feedback(case.verdict)).strip()
        if case.verdict.novel:
            reply = f"{NO} {reason}".strip()
            examples.append(_example(tokenizer, to_judge, reply, ends=bool(reason)))
        elif reason:
            examples.append(_example(tokenizer, to_judge, f" {reason}", opening=NO))
        fault = distillation.reason_to_discard(advised.query, case.question, case.rounds)
        if rewrites.passes(f"whose {fault}" if fault else None):
            to_rewrite = prompt.to_rewrite(
                case.question.text, case.rounds, advised.explanation, case.question.history
            )
            examples.append(_example(tokenizer, to_rewrite, advised.query))
        return examples

    fitting = Funnel("judge", "rounds to learn from")
    examples: list[TokenSequence] = []
    share = settings.withhold_answer
    for number, case in enumerate(chosen):
        # Answers are withheld at even intervals, so a missing one says nothing about the verdict.
        withheld = int((number + 1) * share) > int(number * share)
        try:
            examples += examples_of(case, () if withheld else case.question.answers)
            fitting.keep()
        except UnreadableError:
            fitting.drop("longer than distill.train.max_tokens")
    rewrites.report(distillation.run)
    fitting.report(distillation.run)
    fitting.require_any("Raise distill.train.max_tokens.")
    return examples


def encoder_examples(distillation: Distillation, cases: Sequence[Case]) -> list[EncoderExample]:
    """Return the examples from which an encoder learns to judge a round's new passages."""
    novel = (case for case in cases if case.verdict.novel and new_passages(case.rounds))
    examples = [
        EncoderExample(
            encoder_context(case.question, case.rounds),
            [pair_text(passage) for passage in new_passages(case.rounds)],
            case.verdict.good,
        )
        for case in seeded_sample(novel, distillation.settings.rounds, distillation.seed)
    ]
    if len({example.useful for example in examples}) < 2:
        raise NothingToTrainOnError(_NEEDS_BOTH)
    return examples


def _balance(distillation: Distillation, cases: Sequence[Case]) -> list[Case]:
    """Return as many useful rounds as useless ones, and a few repeats."""
    settings, seed = distillation.settings, distillation.seed
    resample = oversample if settings.class_weights else undersample
    chosen = resample(cases, settings.rounds, seed)
    repeats = (case for case in cases if not case.verdict.novel)
    chosen += seeded_sample(repeats, int(len(chosen) * _REPEATS_SHARE), seed)

    chosen_ids = {case.id for case in chosen}
    funnel = Funnel("judge", "balanced rounds")
    for case in cases:
        if case.id in chosen_ids:
            funnel.keep()
        elif case.verdict.good:
            funnel.drop("spare useful ones")
        else:
            funnel.drop("spare useless ones" if case.verdict.novel else "spare repeated ones")
    funnel.report(distillation.run)
    funnel.require_any(_NEEDS_BOTH)
    return chosen


def _ask_for_advice(distillation: Distillation, cases: Sequence[Case]) -> dict[str, Advice]:
    """Have the teacher explain and rewrite a sample of the bad cases. Return that by case id."""
    teacher = distillation.teacher
    bad = {case.id: case for case in cases if not case.verdict.good}
    sample = seeded_sample(bad.values(), distillation.settings.advised_rounds, distillation.seed)
    by_id = {case.id: case for case in sample}
    records = distillation.run.records("judge/advice", teacher, Advice, by_id, teacher.advise)
    return {advice.case: advice for advice in records}


def _example(
    tokenizer: Tokenizer, messages: Messages, reply: str, opening: str = "", ends: bool = True
) -> TokenSequence:
    """Return a sequence that trains on `reply`, which follows an untrained `opening`."""
    prompt_ids = tokenizer.chat(messages) + tokenizer.encode(opening)
    reply_ids = tokenizer.encode(tokenizer.escape(reply))
    if ends:
        reply_ids += (tokenizer.end_of_turn,)
    return TokenSequence.completing(prompt_ids, reply_ids)
