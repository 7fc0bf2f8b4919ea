"""Stage 3: GRPO on the questions that the model cannot yet answer.

A group holds fresh rollouts and their branches, which are replays from a rewritten query.
A query group holds only queries, all sampled at the same search.
Beyond the paper: the search for hard questions stops sampling one at its first correct answer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from judge import Advantage, GroupAdvantage, InformationGain, RewardRule, VerdictAdvantage
from rewriter import GroupBuilder, Method, MixedGroups
from smartsearch import train
from smartsearch.agent import Model, TokenPolicy
from smartsearch.base import Part, heading, say, seeded_sample
from smartsearch.evaluation import F1Threshold
from smartsearch.records import Graded, Question, Reward, Trajectory
from smartsearch.runs import Funnel, OutageMeter, Run
from stages import _build as build
from stages._cli.command import run_command
from stages._config import TrainingConfig
from stages._experiment import Training
from stages._scoring import score_and_export, show_scores
from stages._sections import EvalConfig, RlConfig


@dataclass(frozen=True)
class RlRecipe(Part):
    """All that stage 3 is made of. It is the stage's cache key, and all that the trainer receives.

    The fields with `compare=False` are no part of that key.
    """

    method: Method
    settings: RlConfig
    reward_rule: RewardRule
    questions: Sequence[Question] = field(compare=False)
    validation: EvalConfig = field(compare=False)
    outages: OutageMeter = field(compare=False)
    custom_reward: Callable[[Graded], Reward] | None = None
    custom_advantage: Advantage | None = None

    def rollouts(self, policy: TokenPolicy) -> train.Rollouts:
        """Build the groups and their advantages, in the trainer's process and on its weights."""
        rollouts = GroupBuilder(
            self.method.replayer(policy),
            reward=self.custom_reward or self.reward_rule,
            size=self.settings.group_size,
            branches=self.settings.branches,
            outages=self.outages,
        )
        queries = self.method.query_groups(policy, self.settings.group_size)
        groups = MixedGroups(
            rollouts,
            queries,
            share=self.settings.query_groups,
            usual_advantage=self.advantage(policy),
            query_advantage=self.custom_advantage,
        )
        by_answers = isinstance(self.method.grader.answers, F1Threshold)
        scores_by_f1 = by_answers and not self.method.handover
        return train.Rollouts(
            groups.build,
            advantage=groups.advantages if groups.share else groups.usual_advantage,
            validate=lambda question: self.outages.retry(lambda: self.validate(policy, question)),
            best_by="f1" if scores_by_f1 else "accuracy",
            load=self.method.load,
            curriculum=train.PassRateCurriculum() if self.settings.draws == "pass_rate" else None,
        )

    def advantage(self, policy: TokenPolicy) -> Advantage | None:
        """Choose how a group's rewards become advantages. None leaves that to verl."""
        if self.custom_advantage:
            return self.custom_advantage
        if self.settings.uses_verls_advantage:
            return None
        scheme = self.settings.credit
        if scheme == "information_gain":
            return InformationGain(policy, {question.id: question for question in self.questions})
        rewards_queries = self.reward_rule.process and self.method.grader.judges_rounds
        if scheme == "auto" and rewards_queries and not self.custom_reward:
            scheme = "verdict"
        if scheme == "verdict":
            likelihood = self.settings.likelihood
            return VerdictAdvantage(likelihood=likelihood, credit=self.reward_rule.credit)
        return GroupAdvantage()

    async def validate(self, policy: TokenPolicy, question: Question) -> Graded:
        """Answer a validation question greedily, within the limits of an evaluation."""
        greedy = replace(policy, temperature=0, response_tokens=self.validation.response_tokens)
        agent = replace(self.method.agent(greedy), max_searches=self.validation.max_searches)
        trajectory = await agent.run(Trajectory.start(question, "valid"))
        return await self.method.grader.grade(question, trajectory)


def train_rl(experiment: Training, model: Model) -> Model:
    heading("Stage 3: query-aware GRPO")
    trained = reinforce(experiment, model, "rl")
    return score_and_export(experiment, "rl", trained)


def reinforce(
    experiment: Training, model: Model, stage: str, questions: Sequence[Question] = ()
) -> Model:
    """Run GRPO in the folder `stage`, on the hard ones among `questions`, by default the run's."""
    config, settings = experiment.config, experiment.config.rl
    method = experiment.method()
    candidates = questions or experiment.training_questions(stage, count=None)
    hard = find_hard_questions(experiment.run, stage, model, method, candidates, settings)
    if settings.replays:
        method = experiment.repairing_method(hard)
    recipe = make_recipe(config, method, hard)
    for role, own in (("reward", config.reward.custom), ("advantage", settings.advantage)):
        if own:
            say(f"The {role} is your own, {own['_target_']}.")
    trained = train.grpo(
        model,
        hard,
        recipe.rollouts,
        experiment.destination(stage),
        settings,
        limits=method.limits,
        valid=seeded_sample(experiment.data.splits.valid, settings.valid_questions, config.seed),
        seed=config.seed,
        cache_key=recipe.cache_key,
    )
    return experiment.model(trained.path)


def make_recipe(config: TrainingConfig, method: Method, questions: Sequence[Question]) -> RlRecipe:
    return RlRecipe(
        method,
        config.rl,
        reward_rule=config.reward,
        questions=questions,
        validation=config.eval,
        outages=OutageMeter("RL's rollouts", config.max_outage_rate),
        custom_reward=build.optional_plugin("reward.custom", config.reward.custom),
        custom_advantage=build.optional_plugin("rl.advantage", config.rl.advantage),
    )


def find_hard_questions(
    run: Run,
    stage: str,
    model: Model,
    method: Method,
    candidates: Sequence[Question],
    settings: RlConfig,
) -> list[Question]:
    """Return up to `rl.questions` candidates that the model fails in all its `rl.attempts`."""
    if not settings.attempts:  # With no attempts, every candidate counts as hard.
        return list(candidates[: settings.questions])
    agent = method.agent(method.policy(model))

    async def attempt(question: Question) -> list[Graded]:
        attempts: list[Graded] = []
        for number in range(settings.attempts):
            trajectory = await agent.run(Trajectory.start(question, "attempt", number))
            correct = await method.grader.is_correct(question, trajectory)
            attempts.append(Graded(trajectory, correct, verdicts=()))
            if correct:
                break
        return attempts

    cache_key = (model, method, settings.attempts)
    funnel = Funnel(stage, "hard questions")
    hard: list[Question] = []
    # The candidates are tried in waves, so that sampling stops once enough are hard.
    for number, first in enumerate(range(0, len(candidates), settings.wave)):
        wave = {question.id: question for question in candidates[first : first + settings.wave]}
        tried = run.records(f"{stage}/attempts/{number}", cache_key, list[Graded], wave, attempt)
        for attempts in tried:
            if attempts[-1].correct:
                funnel.drop("answered correctly")
            elif len(hard) == settings.questions:
                funnel.drop("beyond rl.questions")
            else:
                funnel.keep()
                hard.append(wave[attempts[-1].trajectory.question_id])
        if len(hard) == settings.questions:
            break
    funnel.report(run)
    funnel.require_any("Give it more or harder questions, or lower rl.attempts.")
    return hard


def main(experiment: Training) -> None:
    model = experiment.begin_training(["rl"])
    train_rl(experiment, model)
    show_scores(experiment)


if __name__ == "__main__":
    run_command("rl", main)
