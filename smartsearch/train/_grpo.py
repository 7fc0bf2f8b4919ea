"""GRPO: starts verl's driver, waits for it, and checks that its groups taught something."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import NamedTemporaryFile
from uuid import uuid4

import cloudpickle
from msgspec.structs import replace

from smartsearch.agent import Limits, Model
from smartsearch.agent._policy import TokenPolicy
from smartsearch.base import SmartSearchError, say
from smartsearch.base._parts import Description, key_of
from smartsearch.llm import model_shape
from smartsearch.records import Group, Question
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._run import Run
from smartsearch.runs._stored import write_json, write_json_lines
from smartsearch.train import _jobs as jobs
from smartsearch.train import _verl_settings as verl_settings
from smartsearch.train._checkpoints import Checkpoints
from smartsearch.train._launch import Destination, supervise, train_model
from smartsearch.train._ray_guard import private_ray_environment
from smartsearch.train._rollouts import Rollouts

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
    """Train with GRPO into `folder/model`.

    `rollouts` is called in the trainer's process, with the policy that is being trained. We cannot
    see what it depends on: name that in `cache_key`, and a rerun resumes or skips the training.
    """
    output = Destination.of(folder)
    settings = settings or jobs.GrpoSettings()
    limits = limits or Limits()
    # Ray's workers have another working folder.
    path = str(Path(model.path).resolve()) if Path(model.path).exists() else model.path
    job = jobs.RlJob(
        path, output.name, settings, limits, model.hardware, output.watch, seed, questions, valid
    )
    batch = job.schedule.batch_size
    if batch < settings.batch_size:
        say(f"Few questions are hard: the batch shrinks from {settings.batch_size} to {batch}.")
    if job.schedule.left_out:
        say(f"Each epoch leaves out {job.schedule.left_out} questions, which do not fill a batch.")

    def train(folder: Path) -> None:
        shape = model_shape(path)
        problems = list(verl_settings.unfit_settings(model.path, shape, model.hardware))
        if problems:
            raise SmartSearchError("\n".join(problems))
        model.unload()
        sized_job = replace(job, shape=shape, longest_context=model.serving.longest_context)
        _run_verl(sized_job, model.at(path), rollouts, output, folder)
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
    kept = Checkpoints(output.training).kept
    if kept.best != kept.last:
        last = output.training / jobs.LAST
        say(f"Step {kept.best} validated best, and is the model. The last step's is in {last}")
    say(jobs.describe_change(output.training, "reward/total", "Mean reward"))
    return model.at(trained)


def _run_verl(
    job: jobs.RlJob, model: Model, rollouts: Recipe, output: Destination, folder: Path
) -> None:
    write_json(folder / jobs.JOB, job)
    rows = (  # verl wants a prompt, but our renderer writes its own.
        {
            "prompt": [{"role": "user", "content": question.text}],
            "data_source": "smartsearch",
            "extra_info": {"index": index},
        }
        for index, question in enumerate(job.questions)
    )
    write_json_lines(folder / jobs.EXAMPLES, rows)
    command = [sys.executable, "-m", "smartsearch.train._worker", "verl_trainer", str(folder)]
    guard = (
        nullcontext[dict[str, str]]({}) if job.hardware.ray_address else private_ray_environment()
    )
    # The pickle stays out of the run folder, since a user's function may hold an API key.
    with NamedTemporaryFile() as file, guard as ray_environment:
        # It has two layers, because the child needs our import path to load the inner one.
        file.write(cloudpickle.dumps((sys.path, cloudpickle.dumps((model, rollouts)))))
        file.flush()
        environment = {
            **verl_settings.environment(job, folder),
            **output.logger_environment(folder),
            **ray_environment,
            jobs.ROLLOUTS_VARIABLE: file.name,
        }
        supervise(f"{output.stage}/training", command, folder, job.schedule.steps, environment)


def _check_groups(run: Run, stage: str, folder: Path) -> None:
    """Report the funnels of the groups and their repairs. Fail if no group had a signal."""
    useful = Funnel(stage, "groups")
    rewritten = Funnel(stage, "bad queries")
    for group in RecordFile(folder / jobs.GROUPS, Group):
        for _ in group.passed_over:
            useful.drop("replaced for having no signal")
        useful.passes(None if group.has_signal else "whose rewards were all equal")
        for repair in group.repairs:
            rewritten.passes(f"whose {repair.discarded}" if repair.discarded else None)
    rewritten.report(run)
    useful.report(run)
    useful.require_any(
        "GRPO learns from differences within a group. Raise rl.questions, rl.group_size or "
        "agent.temperature, or start from a model that searches."
    )
