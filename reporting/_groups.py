"""Turns a group of RL into a case, with each member's reward and each turn's advantage."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from judge import RewardRule
from reporting._advantages import Explanation, explain_advantages, member_numbers
from reporting._settings import TrainingSettings
from reporting._tokens import all_stretches, model_of
from reporting._views import (
    Case,
    Describer,
    TrajectoryView,
    TurnView,
    describe_fork,
    searches_before,
)
from smartsearch.records import Group, Turn

_ROLLOUT_PARTS = {"outcome": "outcome", "process": "process", "format": "format", "aims": "aims"}
_QUERY_PARTS = {"process": "own results", "format": "format"}
_SEARCHER_PARTS = {"outcome": "handed over", **_QUERY_PARTS}
_QUERY_GROUP = (
    "This is a query group: each query was sampled at the same point, and nothing was replayed. "
    "Results score by the rank of their first wanted passage, or by the judge's probability where "
    "the gold data names none."
)
_SEARCHER_GROUP = (
    "A searcher earns the score of what is handed over, and a part of that of its own results."
)


@dataclass(frozen=True)
class GroupCases:
    """Makes a case of each group that RL was trained on."""

    folder: Path
    describer: Describer
    settings: TrainingSettings | None

    def of_group(self, stage: str, group: Group) -> list[Case]:
        by_gain = bool(self.settings and self.settings.by_information_gain)
        explanation = explain_advantages(group, by_gain)
        views = [self._view(group, place, explanation) for place in range(len(group.members))]
        model = f"the policy in training, for step {group.step}"
        case = self.describer.case(stage, model, group.members[0], views)
        if group.shared_steps is None:
            self._describe_rollouts(case, group)
        else:
            describe_query_group(case, group)
        case.notes.append(explanation.rule)
        if not (group.advantages or group.has_signal):
            case.notes.append("All rewards are equal, so it teaches nothing.")
        return [case]

    def _describe_rollouts(self, case: Case, group: Group) -> None:
        """Add the rule of the reward to a case of whole rollouts, and what its branches did."""
        case.reward_parts = _ROLLOUT_PARTS
        rule = self.settings.reward if self.settings else None
        if rule and _gave_rewards(rule, group):
            is_searcher = group.members[0].trajectory.handed is not None
            case.notes.append(_describe_reward(rule, is_searcher))
        elif self.settings and rule is None:
            case.notes.append("The reward is this run's own.")

        by_id = {member.trajectory.id: member for member in group.members}
        for view, member in zip(case.members, group.members, strict=True):
            if member.trajectory.parent_id:
                parent = by_id[member.trajectory.parent_id]
                view.note = describe_fork(parent.trajectory, member.trajectory)
                case.mended |= member.correct and not parent.correct
                if self.settings and not self.settings.train_rewrites:
                    view.note += " With rl.train_rewrites=false, no rewritten token is trained."

    def _view(self, group: Group, place: int, explanation: Explanation) -> TrajectoryView:
        member = group.members[place]
        trajectory = member.trajectory
        label = str(place + 1)
        if trajectory.parent_id:
            label += f", branch of {member_numbers(group)[trajectory.parent_id]}"
        view = self.describer.view(label, member, group.repairs)
        view.reward = group.rewards[place]

        advantages = group.advantages_by_step(place)
        rounds = trajectory.rounds
        for number, (step, advantage) in enumerate(advantages.items()):
            searches = [n for n, search in enumerate(rounds) if search.step == step]
            action = "" if searches else _action(trajectory.turns[number])
            reason = explanation.reason(place, number)
            view.turns.append(TurnView(searches, action, advantage, reason))

        model = model_of("rl", self.folder, self.settings)
        if model and self.settings:
            untrained = [step for step, advantage in advantages.items() if advantage is None]
            sequences = model.renderer.training_sequences(
                trajectory, self.settings.train_rewrites, masked=untrained
            )
            view.tokens = all_stretches(model, sequences)
        return view


def describe_query_group(case: Case, group: Group) -> None:
    """Add the rewards and their rule to a case whose members are a query group's."""
    case.shared = searches_before(group.shared_steps or 0, group.members[0].trajectory)
    case.reward_parts = _SEARCHER_PARTS if group.has_outcomes else _QUERY_PARTS
    case.notes.append(f"{_QUERY_GROUP} {_SEARCHER_GROUP}" if group.has_outcomes else _QUERY_GROUP)
    for view, reward in zip(case.members, group.rewards, strict=True):
        view.reward = reward
        if not group.has_outcomes:  # It was asked for a query, and no answer counts.
            view.correct = None


def _action(turn: Turn) -> str:
    """Say what a turn did that made no search."""
    if turn.answer is not None:
        return f"Answer: {turn.answer}"
    if not turn.calls:
        return "Neither a call nor an answer"
    calls = ", ".join(" ".join([call.name, *call.arguments.values()]) for call in turn.calls)
    has_run = any(not reply.refused for reply in turn.observations)
    return f"Call: {calls}" if has_run else f"Call that was not run: {calls}"


def _gave_rewards(rule: RewardRule, group: Group) -> bool:
    """Return whether the rule gives the stored rewards. Their aims may depend on the day."""
    rewarded = zip(group.members, group.rewards, strict=True)
    return all(replace(rule(member), aims=reward.aims) == reward for member, reward in rewarded)


def _describe_reward(rule: RewardRule, is_searcher: bool) -> str:
    text = f"A right answer earns 1, and a valid format {rule.format:g}."
    if is_searcher:
        text += " A searcher counts as right if all the evidence is handed over."
    if rule.per_call or rule.per_1000_tokens or rule.trust or rule.freshness:
        text += " Its cost, and untrusted or old sources, take from that as its aims."
    if not rule.process:
        return f"{text} Queries earn nothing."
    text += (
        f" From a right answer each bad query takes {rule.per_round:g}, down to "
        f"{rule.correct_floor:g}. To a wrong one each good query adds {rule.per_round:g}, up to "
        f"{rule.wrong_cap:g}. So a bad query is never paid for, though its rollout may be, for "
        "its answer."
    )
    if rule.needs_evidence:
        text += " A right answer with no good query earns the floor."
    if rule.continuous:
        text += " A query counts as good by the judge's probability."
    return text
