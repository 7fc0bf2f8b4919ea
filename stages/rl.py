"""Stage 3: GRPO on the questions that the model cannot yet answer, with branches in each group.

Beyond the paper: a question is no longer sampled once it has been answered correctly.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rewriter import GroupBuilder
from smartsearch import train
from smartsearch.agent import Model
from smartsearch.agent._policy import TokenPolicy
from smartsearch.base import heading, seeded_sample
from smartsearch.base._hashing import key_of
from smartsearch.records import Graded, Question, Trajectory
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._outages import OutageMeter
from stages import _build as build
from stages._cli.command import run_command
from stages._config import Config
from stages._experiment import Experiment
from stages._loaded import Loaded
from stages._scoring import score_and_export, show_scores


def rollouts(config: Config, questions: Sequence[Question], policy: TokenPolicy) -> train.Rollouts:
    """Runs in the trainer's process, on the weights that are being trained."""
    loaded, outages = Loaded.of(config), OutageMeter("RL's rollouts", config.max_outage_rate)
    agent, grader = build.agent(config, loaded, policy), build.grader(config, loaded)
    replayer = build.replayer(config, loaded, agent, questions if config.rl.branches else None)
    groups = GroupBuilder(
        replayer, build.reward(config), config.rl.group_size, config.rl.branches, outages
    )

    greedy = replace(policy, temperature=0, response_tokens=config.eval.response_tokens)
    examined = replace(build.agent(config, loaded, greedy), max_searches=config.eval.max_searches)

    async def validate(question: Question) -> Graded:
        return await grader.grade(question, await examined.run(Trajectory.start(question, "valid")))

    return train.Rollouts(
        groups.build,
        build.advantage(config, policy, questions),
        validate=lambda question: outages.retry(partial(validate, question)),
        best_by="f1" if config.correctness == "f1" else "accuracy",
        load=loaded.load,
        curriculum=train.PassRateCurriculum() if config.rl.draws == "pass_rate" else None,
    )


def train_rl(experiment: Experiment, model: Model) -> Model:
    heading("Stage 3: query-aware GRPO")
    return score_and_export(experiment, "rl", reinforce(experiment, model, "rl"))


def reinforce(
    experiment: Experiment, model: Model, stage: str, questions: Sequence[Question] = ()
) -> Model:
    """Runs GRPO in the folder `stage`, on the hard ones of the run's questions or of these."""
    config, loaded, settings = experiment.config, experiment.loaded, experiment.config.rl
    hard = _unsolved(
        experiment, model, stage, questions or experiment.training_questions(stage, None)
    )
    valid = seeded_sample(experiment.data.splits.valid, settings.valid_questions, config.seed)
    rewriter = settings.branches and build.repair_key(config, loaded)
    advantage = [key_of(build.own_advantage(config))] if settings.advantage else []
    method = (settings.cache_key, key_of(build.reward(config)), rewriter, *advantage)
    output = experiment.output(stage, build.rollout_key(config, loaded), method)
    recipe = partial(rollouts, config, hard)
    trained = train.grpo(model, hard, recipe, output, settings, config.agent, valid, config.seed)
    return experiment.model(trained.path)


def _unsolved(
    experiment: Experiment, model: Model, stage: str, candidates: Sequence[Question]
) -> list[Question]:
    """The questions that the model fails in each of `rl.attempts` samples."""
    config, loaded, settings = experiment.config, experiment.loaded, experiment.config.rl
    if not settings.attempts:
        return list(candidates[: settings.questions])
    agent = build.agent(config, loaded, model.policy(config.agent, config.seed))
    grader = build.grader(config, loaded)

    async def attempt(question: Question) -> list[Graded]:
        attempts: list[Graded] = []
        while len(attempts) < settings.attempts and not any(a.correct for a in attempts):
            trajectory = await agent.run(Trajectory.start(question, "attempt", len(attempts)))
            attempts.append(Graded(trajectory, await grader.is_correct(question, trajectory), ()))
        return attempts

    inputs = (model.cache_key, build.rollout_key(config, loaded), settings.attempts)
    funnel, hard = Funnel(stage, "hard questions"), list[Question]()
    for number, first in enumerate(range(0, len(candidates), settings.wave)):
        wave = {question.id: question for question in candidates[first : first + settings.wave]}
        name = f"{stage}/attempts/{number}"
        for attempts in experiment.run.records(name, inputs, list[Graded], wave, attempt):
            if attempts[-1].correct:
                funnel.passes("answered correctly")
            elif funnel.passes("beyond rl.questions" if len(hard) == settings.questions else None):
                hard.append(wave[attempts[-1].trajectory.question_id])
        if len(hard) == settings.questions:
            break
    funnel.report(experiment.run)
    funnel.require_any("Give it more or harder questions, or lower rl.attempts.")
    return hard


def main(experiment: Experiment) -> None:
    train_rl(experiment, experiment.begin_training("rl"))
    show_scores(experiment)


if __name__ == "__main__":
    run_command("rl", main)
