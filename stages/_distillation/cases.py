"""Collects rounds, has the teacher judge them, and balances the verdicts."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import cycle, islice

from judge import Grader
from smartsearch.agent import Model
from smartsearch.agent.harness._assembly import training_agent
from smartsearch.base import SmartSearchError, digest, seeded_sample
from smartsearch.lab._scripted_teacher import ScriptedTeacher
from smartsearch.records import Graded, Question, Round, Trajectory, Verdict
from smartsearch.runs._funnel import Funnel
from stages import _build as build
from stages._experiment import Experiment

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Case:
    """One round with all that came before it, and the teacher's verdict."""

    question: Question
    trajectory: Trajectory
    position: int
    verdict: Verdict

    @property
    def rounds(self) -> list[Round]:
        return self.trajectory.rounds[: self.position + 1]

    @cached_property
    def id(self) -> str:
        return digest(self.question.text, self.rounds)


def split_questions(experiment: Experiment) -> dict[str, list[Question]]:
    """The run's own splits where they will do. Otherwise seeded slices leave the training split."""
    config, splits = experiment.config, experiment.data.splits
    given: tuple[list[Question], list[Question]]
    if config.traces:
        logged = {
            trace.question.id: trace.question
            for trace in build.logs(config, experiment.loaded).traces
        }
        train, given = [q for q in logged.values() if not splits.holds_out(q)], ([], [])
    else:
        train, given = splits.require("train"), (splits.valid, splits.eval)
    rest = seeded_sample(train, None, config.seed, "distill")
    size = max(1, int(len(rest) * config.distill.held_out_share))
    held_out = {}
    for split, questions in zip(SPLITS[1:], given, strict=True):
        held_out[split], rest = (questions, rest) if questions else (rest[:size], rest[size:])
        if len(held_out[split]) > ((most := config.distill.test_questions) or math.inf):
            held_out[split] = seeded_sample(held_out[split], most, config.seed, split)
    if not rest:
        raise SmartSearchError(f"{len(train)} questions are too few to train and test a judge on.")
    return {"train": rest[: config.distill.questions], **held_out}


def collect(
    experiment: Experiment, teacher: Grader, questions: Mapping[str, Sequence[Question]]
) -> dict[str, list[Case]]:
    """For each split, the distinct rounds that the teacher could judge."""
    by_id = {split: {q.id: q for q in asked} for split, asked in questions.items()}
    policy = cache(lambda: experiment.model_before("dpo"))
    rollouts = {split: _roll_out(experiment, split, by_id[split], policy) for split in by_id}
    experiment.loaded.unload()  # A large judge needs the GPUs to itself.
    return {s: _label(experiment, teacher, s, by_id[s], rollouts[s]) for s in by_id}


def _label(
    experiment: Experiment,
    teacher: Grader,
    split: str,
    by_id: Mapping[str, Question],
    rollouts: Iterable[Trajectory],
) -> list[Case]:
    async def judge(trajectory: Trajectory) -> Graded:
        return await teacher.grade(by_id[trajectory.question_id], trajectory)

    inputs, items = (by_id, teacher.cache_key), {t.id: t for t in rollouts}
    funnel, cases = Funnel("judge", f"{split} rounds"), dict[str, Case]()
    for graded in experiment.run.records(f"judge/labels/{split}", inputs, Graded, items, judge):
        question = by_id[graded.trajectory.question_id]
        for position, verdict in enumerate(graded.verdicts):
            case = Case(question, graded.trajectory, position, verdict)
            fault = "seen before" if case.id in cases else "unjudged" if verdict.unjudged else None
            if funnel.passes(fault):
                cases[case.id] = case
    funnel.report(experiment.run)
    return list(cases.values())


def _roll_out(
    experiment: Experiment,
    split: str,
    questions: Mapping[str, Question],
    policy: Callable[[], Model],
) -> Iterable[Trajectory]:
    config, loaded = experiment.config, experiment.loaded
    if config.traces:
        return [
            t.trajectory for t in build.logs(config, loaded).traces if t.question.id in questions
        ]
    settings = config.distill
    tools, limits = build.tools(config, loaded), config.agent
    source: object
    if (settings.train_on if split == "train" else settings.test_on) == "policy":
        source = policy()
        agent = training_agent(policy().policy(limits, config.seed), tools, limits)
    else:
        teacher = build.teacher(config, loaded, questions)
        source = (teacher, settings.fault_rate)
        if isinstance(teacher, ScriptedTeacher):
            teacher = dataclasses.replace(teacher, fault_rate=settings.fault_rate)
        student = None if limits.context == "keep" else experiment.model(config.model.path)
        agent = training_agent(teacher.policy(limits, config.seed), tools, limits, student)
    samples = range(settings.samples if split == "train" else settings.test_samples)
    starts = (Trajectory.start(q, "distill", n) for q in questions.values() for n in samples)
    inputs = (questions, source, tools, limits, config.seed)
    items = {start.id: start for start in starts}
    return experiment.run.records(f"judge/rollouts/{split}", inputs, Trajectory, items, agent.run)


def balance(cases: Sequence[Case], most: int | None, seed: int) -> list[Case]:
    """As many useful rounds as useless ones. The rule deals with those that are not novel."""
    classes = [[case for case in cases if case.verdict.useful is label] for label in (True, False)]
    size = min(*map(len, classes), (most or len(cases)) // 2)
    return [case for members in classes for case in seeded_sample(members, size, seed)]


def weigh(cases: Sequence[Case], most: int | None, seed: int) -> list[Case]:
    """Balanced with none left out: the rarer class is repeated until it weighs as much."""
    classes = [[case for case in cases if case.verdict.useful is label] for label in (True, False)]
    size = min(max(map(len, classes)), (most or 2 * len(cases)) // 2) * all(classes)
    return [
        c for members in classes for c in islice(cycle(seeded_sample(members, size, seed)), size)
    ]


def can_search(experiment: Experiment) -> bool:
    retriever = experiment.config.retriever
    return bool(not retriever.is_local or retriever.index or experiment.data.has_corpus)
