"""The bounded reward."""

from smartsearch._base.settings import Settings, Share
from smartsearch.records import Graded, Reward, Verdict


class RewardRule(Settings, frozen=True):
    """Queries move the reward, but never so far that a wrong answer beats a right one.

    `process=False` leaves the outcome and the format, as in plain GRPO. With `needs_evidence`, a
    right answer that no good search led to earns the floor.
    """

    process: bool = True
    per_round: Share = 0.1
    correct_floor: Share = 0.7
    wrong_cap: Share = 0.3
    format: Share = 0.1
    allow_overlap: bool = False
    continuous: bool = False
    needs_evidence: bool = False

    def __post_init__(self) -> None:
        best_wrong = round(self.wrong_cap + self.format, 9)
        if self.correct_floor <= best_wrong and not self.allow_overlap:
            raise ValueError(
                f"a wrong answer could score {best_wrong} (wrong_cap + format) and a correct one "
                f"only {self.correct_floor} (correct_floor). Part the bounds, or set "
                "reward.allow_overlap=true"
            )

    def __call__(self, graded: Graded) -> Reward:
        good = sum(map(self.credit, graded.verdicts))
        bad = len(graded.verdicts) - good
        if not self.process:
            process = 0.0
        elif graded.correct and self.needs_evidence and not graded.good_rounds:
            process = self.correct_floor - 1
        elif graded.correct:
            process = max(1 - self.per_round * bad, self.correct_floor) - 1
        else:
            process = min(self.per_round * good, self.wrong_cap)
        return Reward(float(graded.correct), process, self.format * graded.trajectory.valid_format)

    def credit(self, verdict: Verdict) -> float:
        """A round that is repeated or unjudged has no probability, and earns nothing."""
        return (verdict.probability or 0.0) if self.continuous else float(verdict.good)
