"""Turns DPO's records into cases, which say which side DPO prefers and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from reporting._groups import describe_query_group
from reporting._settings import TrainingSettings
from reporting._tokens import model_of, stretches
from reporting._views import Case, Describer, TrajectoryView, describe_fork, searches_before
from rewriter import pair_sequences, query_pair
from rewriter._pairs import pair_or_reason
from smartsearch.records import Graded, Group, Pair, Repaired
from smartsearch.train import DpoExample

_MODEL = "the one that DPO began with"
_NOT_KNOWN = "Which side DPO prefers depends on the run's settings. `smartsearch report` has them."


@dataclass(frozen=True)
class PairCases:
    """Makes a case of each two sides that DPO compared, whether or not they gave a pair."""

    folder: Path
    describer: Describer
    settings: TrainingSettings | None

    def of_samples(self, stage: str, samples: Sequence[Repaired]) -> Iterator[Case]:
        """Yield a case for each comparison among a question's samples and their branches."""
        if self.settings and not self.settings.dpo_rewrites:
            numbered = {f"sample {n}": each.original for n, each in enumerate(samples, start=1)}
            for (label, first), (other_label, second) in combinations(numbered.items(), 2):
                views = [
                    self.describer.view(label, first),
                    self.describer.view(other_label, second),
                ]
                yield self._comparison(stage, first, second, views)
            return

        for sample in samples:
            parent, *branches = sample.members
            for branch in branches:
                views = [
                    self.describer.view("original", parent, sample.repairs),
                    self.describer.view("repaired branch", branch),
                ]
                yield self._comparison(stage, parent, branch, views)
            if not branches:
                view = self.describer.view("original", parent, sample.repairs)
                case = self.describer.case(stage, _MODEL, parent, [view])
                if self.settings:  # With other settings, samples are paired with each other.
                    case.notes.append("No pair: it has no branch.")
                case.notes += [f"A {repair.discarded}." for repair in sample.repairs]
                yield case

    def _comparison(
        self, stage: str, first: Graded, second: Graded, views: list[TrajectoryView]
    ) -> Case:
        case = self.describer.case(stage, _MODEL, first, views)
        fork = second.trajectory.fork
        case.fork = searches_before(fork or 0, first.trajectory)
        if fork is not None:
            case.mended = second.correct and not first.correct
            case.notes.append(describe_fork(first.trajectory, second.trajectory))
        if self.settings is None:
            case.notes.append(_NOT_KNOWN)
            return case

        pair = pair_or_reason(first, second, self.settings.rank_by_queries, self.settings.at_fork)
        if isinstance(pair, str):
            case.notes.append(f"No pair: {pair}.")
            return case
        chosen, rejected = views if pair.chosen is first else views[::-1]
        name = chosen.label if fork is None else f"the {chosen.label}"
        case.notes.append(f"DPO prefers {name}: {pair.rule}. {_outcomes(pair)}")
        self._add_tokens(case, pair, chosen, rejected)
        return case

    def of_query_group(self, stage: str, group: Group) -> list[Case]:
        """Return the pair that a query group gave, or the whole group if it gave none."""
        pair = query_pair(group)
        if pair is None:
            views = [
                self.describer.view(str(number), member)
                for number, member in enumerate(group.members, start=1)
            ]
            case = self.describer.case(stage, _MODEL, group.members[0], views)
            case.notes.append("No pair: no good query has a higher reward than another query.")
            describe_query_group(case, group)
            return [case]

        chosen = self.describer.view("best query", pair.chosen)
        rejected = self.describer.view("worst query", pair.rejected)
        case = self.describer.case(stage, _MODEL, pair.chosen, [chosen, rejected])
        case.fork = searches_before(group.shared_steps or 0, pair.chosen.trajectory)
        best = group.rewards[group.members.index(pair.chosen)].total
        worst = group.rewards[group.members.index(pair.rejected)].total
        case.notes.append(
            f"Of {len(group.members)} queries sampled at this point, DPO prefers the best "
            f"good one, with a reward of {best:.2f}, to the worst, with {worst:.2f}."
        )
        self._add_tokens(case, pair, chosen, rejected)
        return [case]

    def _add_tokens(
        self, case: Case, pair: Pair, chosen: TrajectoryView, rejected: TrajectoryView
    ) -> None:
        """Give each side the text that was trained, or note that the pair was too long for that."""
        model = model_of("dpo", self.folder, self.settings)
        if model is None or self.settings is None:
            return
        sequences = pair_sequences(pair, model.renderer)
        if max(len(sequence.ids) for sequence in sequences) > self.settings.dpo_max_tokens:
            case.notes.append("It was not trained, as it is longer than dpo.train.max_tokens.")
            return
        example = DpoExample.of(*sequences)
        chosen.tokens = stretches(model, example.chosen_ids, example.chosen_mask)
        rejected.tokens = stretches(model, example.rejected_ids, example.rejected_mask)


def _outcomes(pair: Pair) -> str:
    """Say how the two sides ended. The rejected side is never the only correct one."""
    is_searcher = pair.chosen.trajectory.handed is not None
    succeeds = "hands over all the evidence" if is_searcher else "answers correctly"
    if pair.rejected.correct:
        return f"Each side {succeeds}."
    return f"Only that side {succeeds}." if pair.chosen.correct else f"Neither side {succeeds}."
