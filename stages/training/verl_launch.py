"""Starts verl's own trainer, waits for it, and checks that it did what was planned."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from smartsearch.console import say
from smartsearch.errors import SmartSearchError
from smartsearch.records.question import Question
from smartsearch.records.repair import Group
from smartsearch.runs.funnel import Funnel
from smartsearch.runs.record_file import RecordFile
from smartsearch.runs.run import Run
from smartsearch.runs.step import write_json
from stages.training import jobs, verl_settings
from stages.training.launch import supervise, train_model
from stages.training.ray_guard import private_ray_environment
from stages.training.verl_settings import Schedule
from stages.wiring.models import Model
from stages.wiring.workspace import Workspace


def train_with_verl(workspace: Workspace, model: Model, questions: Sequence[Question]) -> Model:
    config, parts, run = workspace.config, workspace.parts, workspace.run
    schedule = Schedule.plan(config.rl, len(questions))
    if (batch := schedule.batch_size) < config.rl.batch_size:
        say(f"Few questions are hard: the batch shrinks from {config.rl.batch_size} to {batch}.")
    if schedule.left_out:
        say(f"Each epoch leaves out {schedule.left_out} of them, which do not fill a batch.")

    def train(folder: Path) -> None:
        folder = folder.resolve()
        model.unload()
        parts.unload()
        if _saved_step(folder) < schedule.steps:
            _write_questions(folder / jobs.EXAMPLES, questions)
            with parts.search.share() as index:
                _run_verl(jobs.RlJob(model.path, config), schedule, folder, index)
        _check_groups(run, schedule, folder)
        trained = folder / jobs.CHECKPOINTS / f"global_step_{schedule.steps}/actor/huggingface"
        shutil.copytree(trained, folder / jobs.EXPORT, dirs_exist_ok=True)
        model.protocol.save(folder / jobs.EXPORT)

    rewriter = config.rl.branches and parts.judging.rewriter_identity
    inputs = (model.identity, parts.identity, rewriter, questions, config.rl, config.reward)
    return Model(str(train_model(run, "rl", inputs, train)), config)


def _write_questions(path: Path, questions: Sequence[Question]) -> None:
    """verl wants a prompt, but our loop builds its own from the question's id."""
    rows = [
        {
            "prompt": [{"role": "user", "content": question.text}],
            "data_source": "smartsearch",
            "extra_info": {"index": index, "question_id": question.id},
        }
        for index, question in enumerate(questions)
    ]
    path.write_bytes(msgspec.json.Encoder().encode_lines(rows))


def _saved_step(folder: Path) -> int:
    marker = folder / jobs.CHECKPOINTS / "latest_checkpointed_iteration.txt"
    return int(marker.read_text() or 0) if marker.exists() else 0


def _run_verl(job: jobs.RlJob, schedule: Schedule, folder: Path, index: Mapping[str, str]) -> None:
    write_json(folder / jobs.JOB, job)
    overrides = verl_settings.overrides(job.config, job.model, schedule, folder)
    command = [sys.executable, "-m", "verl.trainer.main_ppo", *overrides]
    _gather_history(folder)
    resumed = _saved_step(folder)

    def steps_done() -> int:
        return resumed + len(jobs.read_history(folder, jobs.LATEST_HISTORY))

    with private_ray_environment() as guard:
        environment = {**verl_settings.environment(job.config, folder), **guard, **index}
        supervise("rl/training", command, folder, schedule.steps, steps_done, environment)
    if (reached := _saved_step(folder)) < schedule.steps:
        raise SmartSearchError(
            f"verl ended with {reached} of {schedule.steps} steps saved. See {folder / jobs.LOG}."
        )


def _gather_history(folder: Path) -> None:
    """verl starts its file of figures afresh when it resumes."""
    rows = [*jobs.read_history(folder), *jobs.read_history(folder, jobs.LATEST_HISTORY)]
    by_step = {row["step"]: row for row in rows}
    (folder / jobs.HISTORY).write_bytes(msgspec.json.Encoder().encode_lines(by_step.values()))
    (folder / jobs.LATEST_HISTORY).unlink(missing_ok=True)


def _check_groups(run: Run, schedule: Schedule, folder: Path) -> None:
    _gather_history(folder)
    groups = RecordFile(folder / jobs.GROUPS, Group)
    if len(groups) < (planned := schedule.steps * schedule.batch_size):
        raise SmartSearchError(
            f"verl trained on {len(groups)} of {planned} groups. See {folder / jobs.LOG}."
        )
    useful, rewritten = Funnel("rl", "groups"), Funnel("rl", "bad queries")
    for group in groups:
        useful.passes(None if group.has_signal else "whose rewards were all equal")
        for repair in group.repairs:
            rewritten.passes(repair.discarded and f"whose {repair.discarded}")
    rewritten.report(run)
    useful.report(run)
    useful.require_any(
        "GRPO learns from differences within a group. Raise rl.questions, rl.group_size or "
        "agent.temperature, or start from a model that searches."
    )
