"""Fits a judge's probabilities to people's labels, and gives the judge that results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from judge._statistics import Floats
from judge._usefulness import Assessment, UsefulnessJudge, reason_from
from smartsearch.base._parts import key_of
from smartsearch.records import Aspect, Question, Round, Verdict

FORMAT = 1
_SUREST = 1e-4  # A probability of 0 or 1 has no log-odds.
_PULL = 0.5  # Towards the judge as it was, which a few labels should not overturn.


def _log_odds(said: Assessment | Verdict) -> dict[str, float]:
    """Of both aspects where the judge gives them, and otherwise of "useful"."""
    aspects = {"answered": said.answered, "needed": said.needed}
    given = {
        n: a.probability for n, a in aspects.items() if a is not None and a.probability is not None
    }
    if len(given) < len(aspects):
        given = {"useful": said.probability or 0.0}
    clipped = {name: np.clip(p, _SUREST, 1 - _SUREST) for name, p in given.items()}
    return {name: float(np.log(p / (1 - p))) for name, p in clipped.items()}


class Calibration(Struct, frozen=True):
    """Platt's scaling: a slope and an intercept for each of the log-odds that `judge` gives."""

    judge: str
    lines: Mapping[str, tuple[float, float]]
    format: int = FORMAT

    @classmethod
    def fit(cls, judge: str, labels: Sequence[bool], said: Sequence[Verdict]) -> "Calibration":
        """People say only whether a search was useful, so it is the aspects' product that fits."""
        from scipy.optimize import minimize
        from scipy.special import expit
        from sklearn.metrics import log_loss

        odds = list(map(_log_odds, said))
        names = sorted(set[str]().union(*odds))
        table = np.array([[row.get(name, np.nan) for name in names] for row in odds])
        unchanged = np.array([1.0, 0.0] * len(names))

        def loss(lines: Floats) -> float:
            useful = np.nanprod(expit(table * lines[::2] + lines[1::2]), axis=1)
            misfit = log_loss(labels, useful, normalize=False, labels=[False, True])
            return float(misfit + _PULL * np.square(lines - unchanged).sum())

        best = minimize(loss, unchanged, bounds=[(0, None), (None, None)] * len(names)).x
        return cls(
            judge,
            {n: (a, b) for n, (a, b) in zip(names, best.reshape(-1, 2).tolist(), strict=True)},
        )

    def apply(self, said: Assessment | Verdict) -> Assessment:
        new = {}
        for name, odds in _log_odds(said).items():
            slope, intercept = self.lines.get(name, (1, 0))
            probability = float(1 + np.tanh((slope * odds + intercept) / 2)) / 2
            new[name] = Aspect(probability > 0.5, probability)
        if (useful := new.get("useful")) is None:
            result = Assessment.of(new["answered"], new["needed"], said.quote)
        else:
            result = Assessment(useful.holds, useful.probability or 0.0, quote=said.quote)
        return replace(result, ambiguous=said.ambiguous, namesakes=said.namesakes)


@dataclass(frozen=True)
class Calibrated:
    judge: UsefulnessJudge
    calibration: Calibration

    @property
    def cache_key(self) -> object:
        return key_of(self.judge), self.calibration

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment | None:
        said = await self.judge.assess(question, rounds)
        return said and self.calibration.apply(said)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        """The fit may have moved the fault from one aspect to the other."""
        if "needed" in self.calibration.lines and (said := await self.assess(question, rounds)):
            return reason_from(said)
        return await self.judge.explain(question, rounds)
