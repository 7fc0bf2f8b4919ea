"""Label, balance, fine-tune, set the thresholds, export, and report."""

from pathlib import Path

from judge import Grader, NoveltyRule
from judge._model import INSTRUCTIONS, JudgePrompt, StudentSpec
from rewriter import ModelRewriter
from smartsearch import train
from smartsearch._base import heading, say
from smartsearch._evaluation.answer_judge import F1Threshold
from smartsearch._runs.outages import OutageMeter
from smartsearch._runs.stored import save_report
from smartsearch.agent import Model
from smartsearch.agent import _tags as tags
from stages import _build as build
from stages._distillation import testing
from stages._distillation.cases import collect, split_questions
from stages._distillation.examples import Adviser, write_examples
from stages._experiment import Experiment
from stages.pretrain import pretrain


def distil(experiment: Experiment) -> None:
    config, pool, run = experiment.config, experiment.pool, experiment.run
    experiment.require_ready("judge")
    settings, grader = config.distill, build.grader(config, pool, config.labeller)
    base = experiment.model(settings.model)
    questions = split_questions(experiment)
    asked = (question for split in questions.values() for question in split)
    teacher = Adviser(grader, build.rewriter(config, pool, asked, config.labeller))

    heading("Distilling the judge and the rewriter")
    cases = collect(experiment, grader, questions)
    spec = StudentSpec(settings.instructions or INSTRUCTIONS)
    prompt = JudgePrompt(
        spec.instructions, settings.train.max_tokens, lambda m: len(base.tokenizer.chat(m))
    )
    examples = write_examples(experiment, teacher, cases["train"], base.tokenizer, prompt)
    trained = train.sft(
        base, examples, experiment.output("judge/student"), settings.train, config.seed
    )

    student = _as_judge(experiment, trained, spec)
    spec = testing.set_thresholds(experiment, student.grader, spec, cases["valid"])
    _export(experiment, trained, spec)
    verdicts = testing.score_verdicts(
        experiment, student.grader, spec, cases["train"], cases["test"]
    )
    rewrites = testing.score_rewrites(experiment, student, teacher, cases["test"])
    report = {
        "teacher": config.labeller,
        "student": spec,
        "verdicts": verdicts,
        "rewrites": rewrites,
    }
    save_report(run.folder / "judge/report.json", report)
    pool.unload()
    say(f"The student is in {run.folder / 'judge/model'}. Use it with judge=student.")


def _as_judge(experiment: Experiment, trained: Model, spec: StudentSpec) -> Adviser:
    """The new weights as a local judge and rewriter, which has no thresholds yet."""
    config = experiment.config
    judge = build.student(config, experiment.pool, trained.path, spec)
    novelty, outages = (
        NoveltyRule(config.judge.max_repeated),
        OutageMeter("the judge", config.max_outage_rate),
    )
    rewriter = ModelRewriter(judge.chat, judge.instructions, judge.max_tokens, judge.reply_tokens)
    return Adviser(Grader(judge, novelty, F1Threshold(config.correct_f1), outages), rewriter)


def _export(experiment: Experiment, trained: Model, spec: StudentSpec) -> None:
    with experiment.run.step("judge/model", (trained.cache_key, spec)) as step:
        if step.finished:
            return
        folder = step.fill_from(Path(trained.path), tags.FILE)
        spec.save(folder)
        step.publish()


def main(experiment: Experiment) -> None:
    pretrain(experiment, "judge")
    distil(experiment)
    experiment.record_settings()
