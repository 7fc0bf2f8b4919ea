"""The bounded reward, and the advantages that a group's rewards become."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Protocol

from smartsearch._base.settings import Settings, Share
from smartsearch.records import Graded, Group, Reward, Verdict


class RewardRule(Settings, frozen=True):
    """Queries move the reward, but never so far that a wrong answer beats a right one.

    `process=False` leaves the outcome and the format, as in plain GRPO.
    """

    process: bool = True
    per_round: Share = 0.1
    correct_floor: Share = 0.7
    wrong_cap: Share = 0.3
    format: Share = 0.1
    allow_overlap: bool = False
    continuous: bool = False

    def __post_init__(self) -> None:
        best_wrong = round(self.wrong_cap + self.format, 9)
        if self.correct_floor <= best_wrong and not self.allow_overlap:
            raise ValueError(
                f"a wrong answer could score {best_wrong} (wrong_cap + format) and a correct one "
                f"only {self.correct_floor} (correct_floor). Part the bounds, or set "
                "reward.allow_overlap=true"
            )

    def __call__(self, graded: Graded) -> Reward:
        good = sum(map(self._credit, graded.verdicts))
        bad = len(graded.verdicts) - good
        if not self.process:
            process = 0.0
        elif graded.correct:
            process = max(1 - self.per_round * bad, self.correct_floor) - 1
        else:
            process = min(self.per_round * good, self.wrong_cap)
        return Reward(float(graded.correct), process, self.format * graded.trajectory.valid_format)

    def _credit(self, verdict: Verdict) -> float:
        """A round that is repeated or unjudged has no probability, and earns nothing."""
        return (verdict.probability or 0.0) if self.continuous else float(verdict.good)


class Advantage(Protocol):
    def __call__(self, group: Group) -> Sequence[Sequence[float]]:
        """For each of the group's members, a number for each of its turns."""


class GroupAdvantage:
    """GRPO's: every turn gets its member's reward, in standard deviations from the group's mean."""

    def __call__(self, group: Group) -> list[list[float]]:
        totals = [reward.total for reward in group.rewards]
        mean, spread = fmean(totals), stdev(totals) + 1e-6
        members = zip(totals, group.members, strict=True)
        return [[(total - mean) / spread] * len(m.trajectory.turns) for total, m in members]
