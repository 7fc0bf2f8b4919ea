"""Reads a run's records into the cases that the report's browser shows."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from judge._audit import Finding
from rewriter import pair_sequences, rank
from smartsearch.agent import TokenSequence
from smartsearch.base._files import reading
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.records import Graded, Group, Repair, Repaired
from smartsearch.records._verdict import EvaluationResult
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._record_step import stored_records
from smartsearch.runs._stored import our_json_path, read_report
from smartsearch.train import _jobs as jobs
from smartsearch.train._trl import DpoExample
from stages._climbing import read_rounds
from stages._experiment import Experiment
from stages._reporting.views import Case, Describer, SearchView, TrajectoryView
from stages._selection import Decisions

Record = TypeVar("Record")
_BLAME = {
    "no_search": "It made no search.",
    "query": "The query's fault: evidence was missing, and a better query finds it.",
    "retriever": "The retriever's fault: even the best query does not show the missing evidence.",
    "reading": "The reading's fault: all the evidence was shown.",
}


@dataclass(frozen=True)
class Source:
    stage: str
    shown: int
    total: int

    @property
    def label(self) -> str:
        """A stage's training data must not pass for the model that it gave."""
        if self.stage.startswith("eval: "):
            return f"held-out answers of {self.stage.removeprefix('eval: ')}"
        known = {
            "grade": "the audited log",
            "sft": "SFT's training data",
            "dpo": "DPO's training pairs",
        }
        return known.get(self.stage, f"training groups of {self.stage}")


class Cases:
    def __init__(self, experiment: Experiment) -> None:
        self.cases: list[Case] = []
        self.sources: list[Source] = []
        self.sealed = 0
        self.describer = Describer(experiment)
        self._config = experiment.config
        self._folder = folder = experiment.run.folder
        self._decisions = Decisions.load(folder)

        self._add_audit()
        self._add("dpo", stored_records(folder / "dpo/rollouts", list[Repaired]), self._repaired)
        training = jobs.training_of(folder / "rl")
        size = self._config.rl.group_size
        self._add("rl", RecordFile(training / jobs.GROUPS, Group), self._grouped, size)
        for climbed in read_rounds(folder):
            groups = folder / climbed.folder / "rl/training" / jobs.GROUPS
            self._add(f"round {climbed.number}", RecordFile(groups, Group), self._grouped, size)
        self._add("sft", stored_records(folder / "sft/demonstrations", Graded), self._screened)
        for entry in Scoreboard(folder).entries():
            path = folder / self._config.eval.split / entry
            self._add(f"eval: {entry}", stored_records(path, EvaluationResult), self._examined)

    def _add(
        self,
        stage: str,
        records: RecordFile[Record],
        convert: Callable[[str, Record], Iterable[Case]],
        trajectories_each: int = 1,
    ) -> None:
        if not records:
            return
        most = max(1, self._config.report_size // trajectories_each)
        keys = sorted(random.Random(0).sample(records.keys(), min(most, len(records))))
        if cases := [case for record in records.read(keys) for case in convert(stage, record)]:
            self.cases += cases
            self.sources.append(Source(stage, len(keys), len(records)))

    def _case(
        self,
        stage: str,
        first: Graded,
        members: list[TrajectoryView],
        note: str,
        fork: int | None = None,
    ) -> Case:
        question = self.describer.question(first.trajectory)
        return Case(
            stage,
            question.text,
            members,
            question.answers,
            note,
            fork,
            first.trajectory.question_id,
        )

    def _add_audit(self) -> None:
        """A sample keeps the trajectories that the findings name."""
        summary = read_report(self._folder / "summary.json")
        named = {e["trajectory"] for cause in summary.get("causes", ()) for e in cause["examples"]}
        names = list(dict.fromkeys(finding.trajectory for finding in self._findings()))
        drawn = random.Random(0).sample(names, min(self._config.report_size, len(names)))
        shown: dict[str, list[Finding]] = {name: [] for name in (*named, *drawn)}
        for finding in (finding for finding in self._findings() if finding.trajectory in shown):
            shown[finding.trajectory].append(finding)
        self.cases += (cases := [self._audited(shown[name]) for name in names if name in shown])
        self.sources += [Source("grade", len(cases), len(names))] * bool(cases)

    def _findings(self) -> Iterator[Finding]:
        paths = (
            our_json_path(self._folder / f"{name}.jsonl", Finding)
            for name in ("failures", "verdicts")
        )
        for path in filter(Path.exists, paths):
            with path.open("rb") as file, reading(path):
                yield from map(msgspec.json.Decoder(Finding).decode, file)

    def _audited(self, findings: Sequence[Finding]) -> Case:
        place, last = self.describer.shelf.place, findings[-1]
        searches = [
            SearchView(
                *(
                    f.query,
                    f.status,
                    f.explanation,
                    list(map(place, f.passages)),
                    "",
                    f.probability,
                ),
                repeats=f.repeats,
                causes=f.causes,
                better=f.better_query,
            )
            for f in sorted(findings, key=lambda finding: finding.round)
        ]
        member = TrajectoryView(
            last.trajectory, searches, last.answer, last.correct, id=last.trajectory
        )
        return Case("grade", last.question, [member])

    def _examined(self, stage: str, result: EvaluationResult) -> Iterator[Case]:
        if result.sealed and not self._config.report_sealed:
            self.sealed += 1
            return
        note = _BLAME[result.blame] if result.blame else ""
        yield self._case(stage, result, [self.describer.view("", result)], note)

    def _screened(self, stage: str, graded: Graded) -> Iterator[Case]:
        view = self.describer.view("the teacher", graded)
        trajectory = graded.trajectory.in_words()
        fault = self._decisions.dropped.get(trajectory.id)
        if not fault and (model := self.describer.model("sft")):
            masked = self._decisions.masked.get(trajectory.id, ())
            contexts = model.renderer.training_sequences(trajectory, masked=masked)
            view.tokens = self._tokens("sft", contexts)
        note = f"Screened out, as one {fault}." if fault else "Kept for SFT."
        yield self._case(stage, graded, [view], note)

    def _tokens(self, stage: str, contexts: Iterable[TokenSequence]) -> list[tuple[str, bool]]:
        return [part for c in contexts for part in self.describer.tokens(stage, c.ids, c.mask)]

    def _repaired(self, stage: str, samples: Sequence[Repaired]) -> Iterator[Case]:
        for sample in samples:
            branched = [repair for repair in sample.repairs if repair.branch]
            yield from (self._pair(stage, sample, repair) for repair in branched)
            if not branched:
                discards = (f"A {repair.discarded}." for repair in sample.repairs)
                view = self.describer.view("original", sample.original, sample.repairs)
                yield self._case(stage, sample.original, [view], " ".join(discards))

    def _pair(self, stage: str, sample: Repaired, repair: Repair) -> Case:
        assert repair.branch is not None
        original = self.describer.view("original", sample.original, sample.repairs)
        branch = self.describer.view("repaired branch", repair.branch)
        note = "No pair: neither side is better."
        settings = self._config.dpo
        if pair := rank(sample.original, repair.branch, settings.rank_by_queries, settings.at_fork):
            chosen, rejected = (branch, original)[:: 1 if pair.chosen is repair.branch else -1]
            note = f"DPO prefers the {chosen.label}: {pair.rule}."
            if model := self.describer.model("dpo"):
                ids = DpoExample.of(*pair_sequences(pair, model.renderer))
                if max(len(ids.chosen_ids), len(ids.rejected_ids)) <= settings.train.max_tokens:
                    chosen.tokens = self.describer.tokens("dpo", ids.chosen_ids, ids.chosen_mask)
                    rejected.tokens = self.describer.tokens(
                        "dpo", ids.rejected_ids, ids.rejected_mask
                    )
        return self._case(stage, sample.original, [original, branch], note, repair.round)

    def _grouped(self, stage: str, group: Group) -> Iterator[Case]:
        numbers = {member.trajectory.id: n for n, member in enumerate(group.members, start=1)}
        views = []
        for place, (member, reward) in enumerate(zip(group.members, group.rewards, strict=True)):
            trajectory, parent = member.trajectory, member.trajectory.parent_id
            label = f"{numbers[trajectory.id]}" + (
                f", branch of {numbers[parent]}" if parent else ""
            )
            view = self.describer.view(label, member, group.repairs)
            credit = group.advantages_by_step(place)
            view.reward, view.advantages = reward, list(credit.values())
            untrained = [step for step, value in credit.items() if value is None]
            if model := self.describer.model("rl"):
                contexts = model.renderer.training_sequences(
                    trajectory, self._config.rl.train_rewrites, untrained
                )
                view.tokens = self._tokens("rl", contexts)
            views.append(view)
        note = f"Step {group.step}." + " All rewards are equal, so it teaches nothing." * (
            not group.has_signal
        )
        yield self._case(stage, group.members[0], views, f"{note} {self._reward_rule()}")

    def _reward_rule(self) -> str:
        rule = self._config.reward
        if rule.custom:
            return "The reward is this run's own."
        outcome = f"A right answer earns 1, and a valid format {rule.format:g}."
        if rule.per_call or rule.per_1000_tokens or rule.trust or rule.freshness:
            outcome += " Its cost, and untrusted or old sources, take from that as its aims."
        if not rule.process:
            return f"{outcome} Queries earn nothing."
        return (
            f"{outcome} From a right answer each bad query takes {rule.per_round:g}, down to "
            f"{rule.correct_floor:g}. To a wrong one each good query adds {rule.per_round:g}, up "
            f"to {rule.wrong_cap:g}. So a bad query is never paid for, though its rollout may be, "
            "for its answer."
            + " A right answer with no good query earns the floor." * rule.needs_evidence
            + " A query counts as good by the judge's probability." * rule.continuous
        )
