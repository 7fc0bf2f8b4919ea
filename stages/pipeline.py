"""All three stages, each scored on held-out questions. A rerun skips what has finished."""

import shlex
from collections.abc import Sequence
from functools import partial

from smartsearch.agent import Agent
from smartsearch.base import NothingToTrainOnError, OutageError, heading, say
from smartsearch.evaluation import AgentUnderTest, Benchmark
from smartsearch.lab import ScriptedTeacher
from smartsearch.records import Repaired
from smartsearch.runs import STAGES, Stage, passed_over, stored_records
from stages import _build as build
from stages._cli.catalog import COMMANDS
from stages._cli.command import run_command
from stages._config import TrainingConfig
from stages._display import show_best_repair
from stages._distilling import distil
from stages._experiment import Training
from stages._loaded import Loaded
from stages._scoring import evaluate, held_out, make_examiner, score_plain_search, show_scores
from stages.dpo import train_dpo
from stages.pretrain import pretrain
from stages.report import write_report
from stages.rl import train_rl
from stages.sft import train_sft

_TRAINERS = {"sft": train_sft, "dpo": train_dpo, "rl": train_rl}


def train_stages(experiment: Training, stages: Sequence[Stage], passes_over: bool = False) -> None:
    """Train these stages in order, after any pretraining and distillation that the config needs.

    With `passes_over`, a stage that has nothing to train on hands its model on unchanged.
    """
    if experiment.config.lacks_student:
        pretrain(experiment, ["judge", *stages])
        experiment.require_ready(["judge", *stages])
        distil(experiment)
    else:
        pretrain(experiment, stages)
    model = experiment.begin_training(stages)
    heading("Baselines")
    score_baselines(experiment.config, experiment.loaded, held_out(experiment))
    evaluate(experiment, "base", model)
    for stage in stages:
        try:
            model = _TRAINERS[stage](experiment, model)
        except NothingToTrainOnError as error:
            if not passes_over:
                raise
            experiment.pass_over(stage, str(error))


def score_baselines(config: TrainingConfig, loaded: Loaded, benchmark: Benchmark) -> None:
    """Score the floor and the ceiling: the best constant answer, one plain search, the teacher."""
    questions = benchmark.questions
    if not questions:
        return
    if config.searcher.enabled:
        score_plain_search(config, loaded, benchmark)
        return
    benchmark.score_constant()
    by_id = {question.id: question for question in questions}
    if config.eval.teacher and config.teacher.is_model:
        taught = build.data(config, loaded).splits.train_by_id
        try:
            for name, tested in build.teacher_baselines(config, loaded, taught | by_id).items():
                benchmark.score_agent(name, tested, make_examiner(config, loaded))
        except OutageError as error:  # A finished run may be rerun after its endpoint is gone.
            say(f"The teacher was not scored. {error}", "yellow")
    elif all(question.hops for question in questions):
        teacher = ScriptedTeacher(by_id)
        agent = partial(Agent, teacher, build.tools(config, loaded), config.eval.max_searches)
        tested = AgentUnderTest(teacher, agent)
        benchmark.score_agent("teacher", tested, make_examiner(config, loaded))


def main(experiment: Training) -> None:
    train_stages(experiment, STAGES, passes_over=True)
    heading("Results")
    show_scores(experiment)
    reasons = passed_over(experiment.run.folder)
    for stage, reason in reasons.items():
        say(f"{stage} was passed over. {reason}", "yellow")
    rollouts = stored_records(experiment.run.folder / "dpo/rollouts", list[Repaired])
    show_best_repair(sample for samples in rollouts for sample in samples)
    say(f"\nThe report, with every query and its verdict, is {write_report(experiment)}")
    if all(stage in reasons for stage in STAGES):
        raise NothingToTrainOnError(f"No model was trained. {reasons['sft']}")
    questions = held_out(experiment).questions or experiment.data.splits.train
    _suggest_next_steps(experiment, questions[0].text)
    if experiment.data.world:
        say("To train on your own documents and questions, use +exp=own_data.")


def _suggest_next_steps(experiment: Training, question: str) -> None:
    config, folder = experiment.config, experiment.run.folder
    asking = shlex.join([f"run_dir={folder}", f"question={question}"])
    say(f"To watch the model search:\n  {COMMANDS['ask'].as_typed} {asking}")
    if config.rl.replays and not config.dpo.query_groups:
        reusing = shlex.join([f"from_run={folder}", f"run_dir={folder}-plain"])
        say("To train without rewriting, and reuse stage 1, add to this command:")
        say(f"  {reusing} dpo.rewrite=false rl.branches=0")
    if _trails_teacher(held_out(experiment)):
        say(
            "The trained model scores below its teacher. For the best answers, serve the teacher: "
            "give `smartsearch serve_agent` your corpus, and no run_dir. If the teacher is an "
            "endpoint, name it as the policy.",
            "yellow",
        )
    else:
        serving = shlex.quote(f"run_dir={folder}")
        say(f"To serve it:\n  {COMMANDS['serve_agent'].as_typed} {serving}")


def _trails_teacher(benchmark: Benchmark) -> bool:
    """Return whether the last model scored below its teacher. A scripted teacher is no rival."""
    for gain in benchmark.board.gains(benchmark.entries()):
        if gain.before == "teacher":
            return gain.differences[gain.headline.figure].mean < 0
    return False


if __name__ == "__main__":
    run_command("pipeline", main)
