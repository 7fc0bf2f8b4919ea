"""Label, balance, fine-tune, set the thresholds, export, and report."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from judge import Grader, NoveltyRule
from judge._model import INSTRUCTIONS, JudgePrompt
from judge._student import ENCODER, StudentSpec
from rewriter import ModelRewriter
from smartsearch import train
from smartsearch.agent import Model, TagRenderer
from smartsearch.agent import _tags as tags
from smartsearch.base import heading, say
from smartsearch.evaluation._answer_judge import F1Threshold
from smartsearch.llm._checkpoints import model_key
from smartsearch.records import Question
from smartsearch.runs._outages import OutageMeter
from smartsearch.runs._step import MANIFEST
from smartsearch.runs._stored import save_report
from smartsearch.train._trl import fit_encoder
from stages import _build as build
from stages._distillation import testing
from stages._distillation.cases import can_search, collect, split_questions
from stages._distillation.examples import Adviser, write_examples, write_readings
from stages._distillation.negatives import hard_negatives
from stages._experiment import Experiment
from stages.pretrain import pretrain


class _NoAgent(TagRenderer):
    """A student keeps its plain chat template."""

    def export(self, folder: Path, tools: tags.Tools = ()) -> None:
        pass


def distil(experiment: Experiment) -> None:
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    experiment.require_ready("judge")
    settings, grader = config.distill, build.grader(config, loaded, config.labeller)
    base = experiment.model(settings.model)
    base = Model(base.path, base.hardware, partial(_NoAgent, spec=base.spec), base.spec)
    questions = split_questions(experiment)
    asked = (question for split in questions.values() for question in split)
    teacher = Adviser(grader, build.rewriter(config, loaded, asked, config.labeller))

    heading("Distilling the judge and the rewriter")
    cases = collect(experiment, grader, questions)
    spec = StudentSpec(settings.instructions or INSTRUCTIONS)
    prompt = JudgePrompt(
        spec.instructions, settings.train.max_tokens, lambda m: len(base.tokenizer.chat(m))
    )
    taught = cases["train"]
    negatives = hard_negatives(experiment, grader, taught) if settings.spoiled_rounds != 0 else []
    examples = write_examples(experiment, teacher, taught, negatives, base.tokenizer, prompt)
    encoder = None
    if settings.encoder:
        readings = write_readings(experiment, [*taught, *negatives])
        place, how = experiment.destination("judge/encoder"), settings.encoder_train
        encoder = fit_encoder(settings.encoder, readings, place, how, config.hardware, config.seed)
    trained = train.sft(
        base, examples, experiment.destination("judge/student"), settings.train, config.seed
    )

    student = _as_judge(experiment, trained, spec, encoder, questions["test"])
    spec = testing.set_thresholds(experiment, student.grader, spec, cases["valid"])
    _export(experiment, trained, spec, encoder)
    if config.rewriter.candidates > 1:  # Its choice among them rests on the thresholds.
        student = _as_judge(experiment, trained, spec, encoder, questions["test"])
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
    loaded.unload()
    say(f"The student is in {run.folder / 'judge/model'}. Use it with judge=student.")


def _as_judge(
    experiment: Experiment,
    trained: Model,
    spec: StudentSpec,
    encoder: Path | None,
    questions: Sequence[Question],
) -> Adviser:
    """The new weights as a local judge and rewriter."""
    config, loaded = experiment.config, experiment.loaded
    judge = build.student(config, loaded, trained.path, spec, encoder)
    novelty = NoveltyRule(config.judge.max_repeated)
    outages = OutageMeter("the judge", config.max_outage_rate)
    rewriter = ModelRewriter(judge.chat, judge.instructions, judge.max_tokens, judge.reply_tokens)
    grader = Grader(judge, novelty, F1Threshold(config.correct_f1), outages)
    if not can_search(experiment):
        return Adviser(grader, rewriter)
    return Adviser(grader, build.best_rewrite(config, loaded, rewriter, grader, questions))


def _export(
    experiment: Experiment, trained: Model, spec: StudentSpec, encoder: Path | None
) -> None:
    inputs = (trained.cache_key, spec, model_key(str(encoder)) if encoder else None)
    with experiment.run.step("judge/model", inputs) as step:
        if step.finished:
            return
        folder = step.fill_from(Path(trained.path), tags.FILE)
        if encoder:
            ignored = shutil.ignore_patterns(MANIFEST)
            shutil.copytree(encoder, folder / ENCODER, ignore=ignored, dirs_exist_ok=True)
        spec.save(folder)
        step.publish()


def main(experiment: Experiment) -> None:
    pretrain(experiment, "judge")
    distil(experiment)
    experiment.record_settings()
