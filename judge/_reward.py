"""The bounded reward."""

from datetime import date
from functools import partial

from msgspec import field

from judge import _penalties as penalties
from smartsearch.base._settings import Positive, Settings, Share
from smartsearch.records import Graded, Reward, Trajectory, Verdict


class RewardRule(Settings, frozen=True):
    """The reward for an answer, its queries and its format. A wrong answer never beats a right one.

    `process=False` leaves the outcome and the format, as in plain GRPO. With `needs_evidence`, a
    right answer that no good search led to earns the floor. The penalties for cost, untrusted
    sources and old sources stay within the same bounds. `conf/common.yaml` explains each key.
    """

    process: bool = True
    per_round: Share = 0.1
    correct_floor: Share = 0.7
    wrong_cap: Share = 0.3
    format: Share = 0.1
    allow_overlap: bool = False
    continuous: bool = False
    needs_evidence: bool = False
    per_call: Share = 0.0
    per_1000_tokens: Share = 0.0
    trust: Share = 0.0
    sources: dict[str, Share] = field(default_factory=dict)
    freshness: Share = 0.0
    half_life_days: Positive = 365.0
    today: date | None = None

    def __post_init__(self) -> None:
        if bool(self.trust) != bool(self.sources):
            raise ValueError("trust and sources need each other")
        best_wrong = round(self.wrong_cap + self.format, 9)
        if self.correct_floor <= best_wrong and not self.allow_overlap:
            raise ValueError(
                f"a wrong answer could score {best_wrong} (wrong_cap + format) and a correct one "
                f"only {self.correct_floor} (correct_floor). Move the bounds apart, or set "
                "reward.allow_overlap=true"
            )

    def __call__(self, graded: Graded) -> Reward:
        outcome = float(graded.correct)
        process = self._process(graded)
        floor = self.correct_floor if graded.correct else 0.0
        above_floor = max(0, outcome + process - floor)
        penalty = min(self._penalty(graded.trajectory), above_floor)
        format_reward = self.format if graded.trajectory.valid_format else 0.0
        return Reward(outcome, process, format_reward, -penalty if penalty else 0.0)

    def credit(self, verdict: Verdict) -> float:
        """Return what a round is worth, from 0 to 1. A repeated or unjudged one is worth 0."""
        return (verdict.probability or 0.0) if self.continuous else float(verdict.good)

    def _process(self, graded: Graded) -> float:
        """Return what bad queries take from a right answer, or good ones add to a wrong one."""
        if not self.process:
            return 0.0
        good = sum(map(self.credit, graded.verdicts))
        if not graded.correct:
            return min(self.per_round * good, self.wrong_cap)
        if self.needs_evidence and not graded.good_rounds:
            return self.correct_floor - 1
        bad = len(graded.verdicts) - good
        return max(1 - self.per_round * bad, self.correct_floor) - 1

    def _penalty(self, trajectory: Trajectory) -> float:
        penalty = self.per_call * len(trajectory.exchanges)
        penalty += self.per_1000_tokens * penalties.written_tokens(trajectory) / 1000
        if self.trust:
            trust = partial(penalties.trust, self.sources)
            penalty += self.trust * (1 - penalties.support(trajectory, trust))
        if self.freshness:
            today = self.today or date.today()
            freshness = partial(penalties.freshness, self.half_life_days, today)
            penalty += self.freshness * (1 - penalties.support(trajectory, freshness))
        return penalty
