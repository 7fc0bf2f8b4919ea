"""The bounded reward."""

from datetime import date
from functools import partial

from msgspec import field

from judge import _penalties as penalties
from smartsearch.base._settings import Positive, Settings, Share
from smartsearch.records import Graded, Reward, Trajectory, Verdict


class RewardRule(Settings, frozen=True):
    """Queries move the reward, but never so far that a wrong answer beats a right one.

    `process=False` leaves the outcome and the format, as in plain GRPO. With `needs_evidence`, a
    right answer that no good search led to earns the floor. The other aims take from what the
    queries leave, within the same bounds. `conf/common.yaml` says what each key means.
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
        spare = graded.correct + process - self.correct_floor * graded.correct
        taken = min(self._penalty(graded.trajectory), max(0, spare))
        tidy = self.format * graded.trajectory.valid_format
        return Reward(float(graded.correct), process, tidy, -taken or 0.0)

    def _penalty(self, trajectory: Trajectory) -> float:
        penalty = self.per_call * len(trajectory.exchanges)
        penalty += self.per_1000_tokens * penalties.written_tokens(trajectory) / 1000
        for weight, worth in (
            (self.trust, partial(penalties.trust, self.sources)),
            (
                self.freshness,
                partial(penalties.freshness, self.half_life_days, self.today or date.today()),
            ),
        ):
            penalty += weight and weight * (1 - penalties.support(trajectory, worth))
        return penalty

    def credit(self, verdict: Verdict) -> float:
        """A round that is repeated or unjudged has no probability, and earns nothing."""
        return (verdict.probability or 0.0) if self.continuous else float(verdict.good)
