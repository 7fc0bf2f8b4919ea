"""Turns a run's training data into cases, which show what was trained and what was not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from judge import Decisions, RewardRule, is_screened, stored_demonstrations
from reporting._cases import Cases
from reporting._settings import TrainingSettings
from reporting._views import Case, Describer, Stretch
from rewriter import pair_sequences, query_pair, rank
from smartsearch.agent import Model, TokenSequence
from smartsearch.records import Graded, Group, Pair, Repair, Repaired
from smartsearch.runs import STAGES, RecordFile, read_rounds, stored_records
from smartsearch.train import GROUPS, DpoExample, training_folder

_MASKED_CHARACTERS = 160
_QUERY_REWARD = (
    "In this query group, the process reward scores a query's own results, and the outcome reward "
    "scores what a searcher hands over."
)


@dataclass(frozen=True)
class TrainingCases:
    """Reads the pairs, groups and demonstrations in a run folder, by the settings of training."""

    folder: Path
    describer: Describer
    settings: TrainingSettings

    def add_to(self, cases: Cases) -> None:
        if self.settings.dpo_query_groups:
            queries = stored_records(self.folder / "dpo/groups", Group)
            cases.add_sample("dpo", queries, self._query_pair_cases)
        else:
            rollouts = stored_records(self.folder / "dpo/rollouts", list[Repaired])
            cases.add_sample("dpo", rollouts, self._dpo_cases)

        trainings = {"rl": training_folder(self.folder / "rl")}
        for climbed in read_rounds(self.folder):
            trainings[f"round {climbed.number}"] = self.folder / climbed.folder / "rl/training"
        for stage, training in trainings.items():
            groups = RecordFile(training / GROUPS, Group)
            cases.add_sample(
                stage, groups, self._rl_cases, trajectories_each=self.settings.group_size
            )

        cases.add_sample("sft", stored_demonstrations(self.folder), self._sft_cases)

    def _model(self, stage: str) -> Model | None:
        """Return the stage's model, or an earlier stage's while this one is still training."""
        for name in reversed(STAGES[: STAGES.index(stage) + 1]):
            folder = self.folder / name / "model"
            if folder.is_dir():
                return self.settings.load_model(str(folder))
        return None

    @cached_property
    def _decisions(self) -> Decisions | None:
        """What screening decided, or None if it has not finished for these demonstrations."""
        return Decisions.load(self.folder) if is_screened(self.folder) else None

    def _sft_cases(self, stage: str, graded: Graded) -> list[Case]:
        """Return a demonstration as a case, with what screening decided about it."""
        view = self.describer.view("the teacher", graded)
        trajectory = graded.trajectory.without_tokens()
        if self._decisions is None:
            note = "Not screened yet. Run the training command again, and it resumes."
        elif fault := self._decisions.dropped.get(trajectory.id):
            note = f"Screened out, as one {fault}."
        else:
            note = "Kept for SFT."
            if model := self._model("sft"):
                masked = self._decisions.masked.get(trajectory.id, ())
                sequences = model.renderer.training_sequences(trajectory, masked=masked)
                view.tokens = _all_stretches(model, sequences)
        return [self.describer.case(stage, graded, [view], note)]

    def _dpo_cases(self, stage: str, samples: Sequence[Repaired]) -> Iterator[Case]:
        """Yield a case for each branch of a question's samples, and for each sample with none."""
        for sample in samples:
            branched = [repair for repair in sample.repairs if repair.branch]
            for repair in branched:
                yield self._pair_case(stage, sample, repair)
            if not branched:
                view = self.describer.view("original", sample.original, sample.repairs)
                note = " ".join(f"A {repair.discarded}." for repair in sample.repairs)
                yield self.describer.case(stage, sample.original, [view], note)

    def _pair_case(self, stage: str, sample: Repaired, repair: Repair) -> Case:
        assert repair.branch is not None
        original = self.describer.view("original", sample.original, sample.repairs)
        branch = self.describer.view("repaired branch", repair.branch)
        pair = rank(
            sample.original, repair.branch, self.settings.rank_by_queries, self.settings.at_fork
        )
        if pair is None:
            note = "No pair: neither side is better."
        else:
            branch_wins = pair.chosen is repair.branch
            chosen, rejected = (branch, original) if branch_wins else (original, branch)
            note = f"DPO prefers the {chosen.label}: {pair.rule}."
            chosen.tokens, rejected.tokens = self._pair_stretches(pair)
        return self.describer.case(stage, sample.original, [original, branch], note, repair.round)

    def _query_pair_cases(self, stage: str, group: Group) -> list[Case]:
        """Return the pair that a query group gave, if it gave one."""
        pair = query_pair(group)
        if pair is None:
            return []
        chosen = self.describer.view("best query", pair.chosen)
        rejected = self.describer.view("worst query", pair.rejected)
        chosen.tokens, rejected.tokens = self._pair_stretches(pair)
        note = f"DPO prefers the best of {len(group.members)} queries to the worst."
        shared_rounds = len(pair.chosen.verdicts) - 1
        return [self.describer.case(stage, pair.chosen, [chosen, rejected], note, shared_rounds)]

    def _pair_stretches(self, pair: Pair) -> tuple[list[Stretch], list[Stretch]]:
        """Return the text of the chosen and the rejected side. A pair that is too long has none."""
        model = self._model("dpo")
        if model is None:
            return [], []
        chosen, rejected = pair_sequences(pair, model.renderer)
        if max(len(chosen.ids), len(rejected.ids)) > self.settings.dpo_max_tokens:
            return [], []
        example = DpoExample.of(chosen, rejected)
        return (
            _stretches(model, example.chosen_ids, example.chosen_mask),
            _stretches(model, example.rejected_ids, example.rejected_mask),
        )

    def _rl_cases(self, stage: str, group: Group) -> list[Case]:
        """Return a group as one case, with each member's reward and advantages."""
        model = self._model("rl")
        numbers = {member.trajectory.id: n for n, member in enumerate(group.members, start=1)}
        views = []
        for place, member in enumerate(group.members):
            trajectory = member.trajectory
            label = str(numbers[trajectory.id])
            if trajectory.parent_id:
                label += f", branch of {numbers[trajectory.parent_id]}"
            advantages = group.advantages_by_step(place)
            view = self.describer.view(label, member, group.repairs)
            view.reward = group.rewards[place]
            view.advantages = list(advantages.values())
            if model:
                untrained = [step for step, advantage in advantages.items() if advantage is None]
                sequences = model.renderer.training_sequences(
                    trajectory, self.settings.train_rewrites, masked=untrained
                )
                view.tokens = _all_stretches(model, sequences)
            views.append(view)

        note = f"Step {group.step}. "
        if not group.has_signal:
            note += "All rewards are equal, so it teaches nothing. "
        note += (
            _describe_reward(self.settings.reward) if group.shared_steps is None else _QUERY_REWARD
        )
        return [self.describer.case(stage, group.members[0], views, note)]


def _describe_reward(rule: RewardRule | None) -> str:
    if rule is None:
        return "The reward is this run's own."
    text = f"A right answer earns 1, and a valid format {rule.format:g}."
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


def _all_stretches(model: Model, sequences: Iterable[TokenSequence]) -> list[Stretch]:
    stretches = []
    for sequence in sequences:
        stretches += _stretches(model, sequence.ids, sequence.mask)
    return stretches


def _stretches(model: Model, ids: Sequence[int], mask: Sequence[int]) -> list[Stretch]:
    """Decode a sequence in stretches that were trained or masked.

    Masked text is shortened, because the passages are shown elsewhere.
    """
    stretches = []
    for is_trained, tokens in groupby(zip(ids, mask, strict=True), key=lambda pair: bool(pair[1])):
        text = model.tokenizer.decode([token for token, _ in tokens])
        if not is_trained and len(text) > _MASKED_CHARACTERS:
            half = _MASKED_CHARACTERS // 2
            text = f"{text[:half]} … {text[-half:]}"
        stretches.append((text, is_trained))
    return stretches
