"""Builds RL's reward and its advantage."""

import re
from collections.abc import Callable, Iterable
from typing import cast

from judge import Advantage, GroupAdvantage, InformationGain, VerdictAdvantage
from smartsearch.agent._policy import TokenPolicy
from smartsearch.records import Graded, Question, Reward
from stages._build.plugins import build_plugin
from stages._config import Config

_VERLS_ADVANTAGE = re.compile(r"\W*algorithm\.(?:adv_estimator|norm_adv_by_std|use_kl_in_reward)")


def reward(config: Config) -> Callable[[Graded], Reward]:
    rule = config.reward
    return build_plugin("reward.custom", rule.custom, "__call__") if rule.custom else rule


def advantage(
    config: Config, policy: TokenPolicy, questions: Iterable[Question]
) -> Advantage | None:
    """None where `rl.verl` asks for one of verl's own."""
    settings, rule, credit = config.rl, config.reward, config.rl.credit
    if settings.advantage:
        return own_advantage(config)
    if any(map(_VERLS_ADVANTAGE.match, settings.verl)):
        return None
    if credit == "information_gain":
        return InformationGain(policy, {question.id: question for question in questions})
    is_ours = rule.process and config.judge.rounds and not rule.custom
    if credit == "verdict" or (credit == "auto" and is_ours):
        return VerdictAdvantage(likelihood=settings.likelihood, credit=rule.credit)
    return GroupAdvantage()


def own_advantage(config: Config) -> Advantage | None:
    own = config.rl.advantage
    return cast(Advantage, build_plugin("rl.advantage", own, "__call__")) if own else None
