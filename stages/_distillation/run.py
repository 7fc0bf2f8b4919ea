"""Label, balance, fine-tune, set the thresholds, export, and report."""

from pathlib import Path

from msgspec.structs import replace

from judge._briefing import INSTRUCTIONS, Briefing
from judge._student import StudentSpec
from smartsearch._agent import tags
from smartsearch._console import heading, say
from smartsearch._runs.reports import save_report
from stages._distillation import exam
from stages._distillation.cases import collect, split_questions
from stages._distillation.lessons import write_lessons
from stages._training.jobs import describe_change
from stages._training.trl_launch import train_with_trl
from stages._wiring.judging import Judging, labelling_kind
from stages._wiring.models import Model
from stages._wiring.workspace import Workspace


def distil(workspace: Workspace) -> None:
    config, parts, run = workspace.config, workspace.parts, workspace.run
    settings, teacher = config.distill, parts.judging_by(labelling_kind(config))
    workspace.require_ready("judge")
    base = workspace.model(settings.model)
    questions = split_questions(workspace)

    heading("Distilling the judge and the rewriter")
    cases = collect(workspace, teacher, questions)
    spec = StudentSpec(settings.instructions or INSTRUCTIONS)
    briefing = Briefing(
        spec.instructions, settings.train.max_tokens, lambda m: len(base.vocabulary.chat(m))
    )
    lessons = write_lessons(workspace, teacher, cases["train"], base.vocabulary, briefing)
    workspace.unload()
    trained = train_with_trl(workspace, "judge/student", base, lessons, settings.train)
    say(describe_change(run.folder / "judge/student/training", "loss", "Loss"))

    student = _as_judge(workspace, trained, spec)
    spec = exam.set_thresholds(workspace, student, spec, cases["valid"])
    _export(workspace, trained, spec)
    verdicts = exam.score_verdicts(workspace, student, spec, cases["train"], cases["test"])
    rewrites = exam.score_rewrites(workspace, student, teacher, cases["test"])
    report = {"teacher": teacher.kind, "student": spec, "verdicts": verdicts, "rewrites": rewrites}
    save_report(run.folder / "judge/report.json", report)
    workspace.unload()
    say(f"The student is in {run.folder / 'judge/model'}. Use it with judge=student.")


def _as_judge(workspace: Workspace, trained: Model, spec: StudentSpec) -> Judging:
    """The new weights as a local judge and rewriter, which has no thresholds yet."""
    config = workspace.config
    judge = replace(config.judge, kind="student", path=trained.path, threshold=None)
    alone = replace(
        config, judge=judge, rewriter=replace(config.rewriter, kind="judge"), correctness="f1"
    )
    return Judging(alone, workspace.parts.askers, "student", spec)


def _export(workspace: Workspace, trained: Model, spec: StudentSpec) -> None:
    with workspace.run.step("judge/model", (trained.identity, spec)) as step:
        if step.finished:
            return
        folder = step.fill_from(Path(trained.path), tags.FILE)
        spec.save(folder)
        step.publish()
