"""GRPO: starts verl's driver, waits for it, and checks that its groups taught something."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal
from uuid import uuid4

import cloudpickle

from smartsearch.agent import Limits, Model
from smartsearch.agent._policy import TokenPolicy
from smartsearch.base import say
from smartsearch.base._parts import Description, key_of
from smartsearch.records import Graded, Group, Question
from smartsearch.records._verdict import Advantages
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._run import Run
from smartsearch.runs._stored import write_json, write_json_lines
from smartsearch.train import _jobs as jobs
from smartsearch.train import _verl_settings as verl_settings
from smartsearch.train._checkpoints import Checkpoints
from smartsearch.train._curriculum import Curriculum
from smartsearch.train._launch import Destination, supervise, train_model, watching
from smartsearch.train._ray_guard import private_ray_environment


@dataclass(frozen=True)
class Rollouts:
    """What GRPO trains on.

    `group` is given a question, the step, and how many groups that step has begun for it. With no
    `advantage`, verl's estimator decides. `validate` answers a held-out question, and the best
    checkpoint by `best_by` is the model. `load` runs before the sampler takes the free memory.
    With no `curriculum`, each question comes once an epoch.
    """

    group: Callable[[Question, int, int], Awaitable[Group]]
    advantage: Callable[[Group], Advantages | Awaitable[Advantages]] | None = None
    validate: Callable[[Question], Awaitable[Graded]] | None = None
    best_by: Literal["f1", "accuracy"] = "f1"
    load: Callable[[], Awaitable[None]] | None = None
    curriculum: Curriculum | None = None


Recipe = Callable[[TokenPolicy], Rollouts]


def grpo(
    model: Model,
    questions: Sequence[Question],
    rollouts: Recipe,
    folder: str | Path | Destination,
    settings: jobs.GrpoSettings | None = None,
    limits: Limits | None = None,
    valid: Sequence[Question] = (),
    seed: int = 0,
    cache_key: object = None,
) -> Model:
    """Trains into `folder/model`. `rollouts` is called in the trainer's process, with its policy.

    We cannot see what it depends on. Name that in `cache_key`, and a rerun resumes or skips.
    """
    output = Destination.of(folder)
    settings, limits = settings or jobs.GrpoSettings(), limits or Limits()
    # Ray's workers have another working folder.
    path = str(Path(model.path).resolve()) if Path(model.path).exists() else model.path
    name, hardware = str(output.run.folder / output.stage), model.hardware
    job = jobs.RlJob(path, name, settings, limits, hardware, output.watch, seed, questions, valid)
    if (batch := job.schedule.batch_size) < settings.batch_size:
        say(f"Few questions are hard: the batch shrinks from {settings.batch_size} to {batch}.")
    if job.schedule.left_out:
        say(f"Each epoch leaves out {job.schedule.left_out} of them, which do not fill a batch.")

    def train(folder: Path) -> None:
        model.unload()
        _run_verl(job, (model.at(path), rollouts), output, folder)
        _check_groups(output.run, output.stage, folder)
        for name in (jobs.EXPORT, jobs.LAST):
            if (folder / name).exists():
                model.renderer.save(folder / name)

    inputs = {
        "model": key_of(model),
        "rollouts": cache_key or uuid4().hex,
        "settings": settings.cache_key,
        "limits": limits.cache_key,
        "seed": seed,
        "questions": questions,
        "valid": valid,
    }
    trained = train_model(output, Description("GrpoTraining", inputs), train)
    if (kept := Checkpoints(output.training).kept).best != kept.last:
        last = output.training / jobs.LAST
        say(f"Step {kept.best} validated best, and is the model. The last step's is in {last}")
    say(jobs.describe_change(output.training, "reward/total", "Mean reward"))
    return model.at(trained)


def _run_verl(
    job: jobs.RlJob, code: tuple[Model, Recipe], output: Destination, folder: Path
) -> None:
    write_json(folder / jobs.JOB, job)
    rows = (  # verl wants a prompt, but our renderer writes its own.
        {
            "prompt": [{"role": "user", "content": q.text}],
            "data_source": "smartsearch",
            "extra_info": {"index": n},
        }
        for n, q in enumerate(job.questions)
    )
    write_json_lines(folder / jobs.EXAMPLES, rows)
    command = [sys.executable, "-m", "smartsearch.train._worker", "verl_trainer", str(folder)]
    guard = (
        nullcontext[dict[str, str]]({}) if job.hardware.ray_address else private_ray_environment()
    )
    # Not in the run folder, since a user's function may hold a key.
    with NamedTemporaryFile() as file, guard as guarded:
        file.write(cloudpickle.dumps((sys.path, cloudpickle.dumps(code))))
        file.flush()
        environment = {**verl_settings.environment(job, folder), **watching(output, folder)}
        environment |= {**guarded, jobs.ROLLOUTS_VARIABLE: file.name}
        supervise(f"{output.stage}/training", command, folder, job.schedule.steps, environment)


def _check_groups(run: Run, stage: str, folder: Path) -> None:
    useful, rewritten = Funnel(stage, "groups"), Funnel(stage, "bad queries")
    for group in RecordFile(folder / jobs.GROUPS, Group):
        for _ in group.passed_over:
            useful.passes("replaced for having no signal")
        useful.passes(None if group.has_signal else "whose rewards were all equal")
        for repair in group.repairs:
            rewritten.passes(repair.discarded and f"whose {repair.discarded}")
    rewritten.report(run)
    useful.report(run)
    useful.require_any(
        "GRPO learns from differences within a group. Raise rl.questions, rl.group_size or "
        "agent.temperature, or start from a model that searches."
    )
