"""`smartsearch distill`: labels rounds, trains the student, sets its thresholds and scores it."""

import dataclasses
from collections.abc import Iterable, Mapping

from judge import (
    Adviser,
    Distillation,
    Grader,
    NoveltyRule,
    Student,
    fit_thresholds,
    label_rounds,
    score_rewrites,
    score_verdicts,
    show_agreements,
    split_questions,
    train_student,
)
from rewriter import ModelRewriter, reason_to_discard
from smartsearch.agent import Model
from smartsearch.agent.harness import training_agent
from smartsearch.base import heading, say
from smartsearch.evaluation import F1Threshold
from smartsearch.lab import ScriptedTeacher
from smartsearch.records import Question, Trajectory
from smartsearch.runs import OutageMeter, save_report
from stages import _build as build
from stages._config import TrainingConfig
from stages._experiment import Training
from stages._loaded import Loaded
from stages.pretrain import pretrain


def distil(experiment: Training) -> None:
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    settings = config.distill
    experiment.require_ready(["judge"])
    grader = build.grader(config, loaded, config.labeller)
    base = experiment.model(settings.model)
    questions = _choose_questions(config, loaded)
    every_question = [question for split in questions.values() for question in split.values()]
    distillation = Distillation(
        run,
        settings,
        teacher=Adviser(grader, build.rewriter(config, loaded, every_question, config.labeller)),
        reason_to_discard=reason_to_discard,
        search=build.search_tool(config, loaded) if _can_search(config, loaded) else None,
        seed=config.seed,
        unload=loaded.unload,
    )

    heading("Distilling the judge and the rewriter")
    needs_policy = not config.traces and "policy" in (settings.train_on, settings.test_on)
    policy = experiment.model_before("dpo") if needs_policy else None
    rollouts = {s: _roll_out(experiment, s, questions[s], policy) for s in questions}
    loaded.unload()  # A large judge needs the GPUs to itself.
    cases = {s: label_rounds(distillation, s, questions[s], rollouts[s]) for s in questions}

    student = train_student(distillation, base, cases["train"], experiment.destination)
    adviser = _as_adviser(config, loaded, student, questions["test"].values())
    spec = fit_thresholds(distillation, adviser.grader, student.spec, cases["valid"])
    student = dataclasses.replace(student, spec=spec)
    student.export(run)
    if config.rewriter.candidates > 1:  # The choice among candidates rests on the new thresholds.
        adviser = _as_adviser(config, loaded, student, questions["test"].values())

    verdicts = score_verdicts(distillation, adviser.grader, spec, cases["train"], cases["test"])
    if verdicts:
        show_agreements("against the teacher", verdicts)
    report = {
        "teacher": config.labeller,
        "student": spec,
        "verdicts": verdicts,
        "rewrites": score_rewrites(distillation, adviser, cases["test"]),
    }
    save_report(run.folder / "judge/report.json", report)
    loaded.unload()
    say(f"The student is in {run.folder / 'judge/model'}. Use it with judge=student.")


def _choose_questions(config: TrainingConfig, loaded: Loaded) -> dict[str, dict[str, Question]]:
    """Return each split's questions by id: those of the logs if there are any, or the run's."""
    splits = build.data(config, loaded).splits
    if not config.traces:
        train = splits.require("train")
        return split_questions(train, config.distill, config.seed, splits.valid, splits.eval)
    logged = {trace.question.id: trace.question for trace in build.logs(config, loaded).traces}
    usable = [question for question in logged.values() if not splits.holds_out(question)]
    return split_questions(usable, config.distill, config.seed)


def _roll_out(
    experiment: Training, split: str, questions: Mapping[str, Question], policy: Model | None
) -> Iterable[Trajectory]:
    """Return a split's trajectories: from the logs, or sampled from the policy or the teacher."""
    config, loaded = experiment.config, experiment.loaded
    if config.traces:
        traces = build.logs(config, loaded).traces
        return [trace.trajectory for trace in traces if trace.question.id in questions]
    settings, limits = config.distill, config.agent
    tools = build.tools(config, loaded)
    source = settings.train_on if split == "train" else settings.test_on
    if policy and source == "policy":
        source_key: object = policy
        agent = training_agent(policy.policy(limits, config.seed), tools, limits)
    else:
        teacher = build.teacher(config, loaded, questions)
        source_key = (teacher, settings.fault_rate)
        if isinstance(teacher, ScriptedTeacher):
            teacher = dataclasses.replace(teacher, fault_rate=settings.fault_rate)
        measured_by = None if limits.context == "keep" else experiment.model(config.model.path)
        agent = training_agent(teacher.policy(limits, config.seed), tools, limits, measured_by)
    samples = settings.samples if split == "train" else settings.test_samples
    starts = [Trajectory.start(q, "distill", n) for q in questions.values() for n in range(samples)]
    by_id = {start.id: start for start in starts}
    inputs = (questions, source_key, tools, limits, config.seed)
    return experiment.run.records(f"judge/rollouts/{split}", inputs, Trajectory, by_id, agent.run)


def _as_adviser(
    config: TrainingConfig, loaded: Loaded, student: Student, questions: Iterable[Question]
) -> Adviser:
    """Load the student as a local judge and rewriter."""
    judge = build.student(config, loaded, student.model.path, student.spec, student.encoder)
    novelty = NoveltyRule(config.judge.max_repeated)
    outages = OutageMeter("the judge", config.max_outage_rate)
    grader = Grader(judge, novelty, F1Threshold(config.correct_f1), outages)
    rewriter = ModelRewriter(judge.chat, judge.instructions, judge.max_tokens, judge.reply_tokens)
    if not _can_search(config, loaded):
        return Adviser(grader, rewriter)
    return Adviser(grader, build.best_rewrite(config, loaded, rewriter, grader, questions))


def _can_search(config: TrainingConfig, loaded: Loaded) -> bool:
    retriever = config.retriever
    return bool(not retriever.is_local or retriever.index or build.data(config, loaded).has_corpus)


def main(experiment: Training) -> None:
    pretrain(experiment, ["judge"])
    distil(experiment)
    experiment.record_settings()
