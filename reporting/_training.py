"""Turns a run's training data into cases, which show what was trained and what was not."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from judge import Decisions, is_screened, stored_demonstrations
from reporting._cases import Cases
from reporting._groups import GroupCases
from reporting._pairs import PairCases
from reporting._settings import TrainingSettings
from reporting._tokens import all_stretches, model_of
from reporting._views import Case, Describer
from smartsearch.records import Graded, Group, Repaired
from smartsearch.runs import RecordFile, read_rounds, stored_records
from smartsearch.train import GROUPS, training_folder


@dataclass(frozen=True)
class TrainingCases:
    """Reads the pairs, groups and demonstrations in a run folder.

    With no `settings`, it leaves out what only they can tell: DPO's choices, and trained tokens.
    """

    folder: Path
    describer: Describer
    settings: TrainingSettings | None

    def add_to(self, cases: Cases) -> None:
        pairs = PairCases(self.folder, self.describer, self.settings)
        queries = stored_records(self.folder / "dpo/groups", Group)
        # A run whose settings were changed may hold both kinds of record.
        has_query_groups = self.settings.dpo_query_groups if self.settings else len(queries) > 0
        if has_query_groups:
            cases.add_sample("dpo", queries, pairs.of_query_group)
        else:
            rollouts = stored_records(self.folder / "dpo/rollouts", list[Repaired])
            cases.add_sample("dpo", rollouts, pairs.of_samples)

        rl = GroupCases(self.folder, self.describer, self.settings)
        trainings = {"rl": training_folder(self.folder / "rl")}
        for climbed in read_rounds(self.folder):
            trainings[f"round {climbed.number}"] = self.folder / climbed.folder / "rl/training"
        for stage, training in trainings.items():
            groups = RecordFile(training / GROUPS, Group)
            first = next(iter(groups), None)
            if first:
                cases.add_sample(stage, groups, rl.of_group, trajectories_each=len(first.members))

        cases.add_sample("sft", stored_demonstrations(self.folder), self._sft_cases)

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
        elif trajectory.id in self._decisions.dropped:
            note = f"Screened out, as one {self._decisions.dropped[trajectory.id]}."
        else:
            note = "Kept for SFT."
            model = model_of("sft", self.folder, self.settings)
            if model:
                masked = self._decisions.masked.get(trajectory.id, ())
                sequences = model.renderer.training_sequences(trajectory, masked=masked)
                view.tokens = all_stretches(model, sequences)
        case = self.describer.case(stage, "the teacher", graded, [view])
        case.notes.append(note)
        return [case]
