"""Fits a judge's probabilities to people's labels, and gives the judge that results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from judge._doubt import CALIBRATED
from judge._raters import Judged, Ratings
from judge._statistics import Agreement, folds, kappa_gain, measure
from judge._usefulness import Assessment, UsefulnessJudge, reason_from
from smartsearch.base import SmartSearchError
from smartsearch.base._parts import key_of
from smartsearch.evaluation._intervals import Floats, Interval
from smartsearch.records import Aspect, Question, Round, Verdict
from smartsearch.runs._stored import read_versioned

FORMAT = 1
_LEAST_QUESTIONS = 5
_LEAST_PROBABILITY = 1e-4  # A probability of 0 or 1 has no log-odds.
_PULL = 0.5  # A penalty on change, so that a few labels cannot overturn the judge.


def _log_odds(assessment: Assessment | Verdict) -> dict[str, float]:
    """Return the log-odds of both aspects if the judge gives both, and otherwise of "useful"."""
    probabilities = {}
    for name, aspect in (("answered", assessment.answered), ("needed", assessment.needed)):
        if aspect is not None and aspect.probability is not None:
            probabilities[name] = aspect.probability
    if len(probabilities) < 2:
        probabilities = {"useful": assessment.probability or 0.0}
    log_odds = {}
    for name, probability in probabilities.items():
        clipped = np.clip(probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        log_odds[name] = float(np.log(clipped / (1 - clipped)))
    return log_odds


class Calibration(Struct, frozen=True):
    """Platt's scaling: a slope and an intercept for each of the log-odds that `judge` gives."""

    judge: str
    lines: Mapping[str, tuple[float, float]]
    format: int = FORMAT

    @classmethod
    def read(cls, path: Path) -> "Calibration":
        return read_versioned(path, cls, FORMAT)

    @classmethod
    def fit(cls, judge: str, labels: Sequence[bool], verdicts: Sequence[Verdict]) -> "Calibration":
        """Fit the product of the aspects' probabilities to people's labels of usefulness."""
        from scipy.optimize import minimize
        from scipy.special import expit
        from sklearn.metrics import log_loss

        rows = [_log_odds(verdict) for verdict in verdicts]
        names = sorted({name for row in rows for name in row})
        table = np.array([[row.get(name, np.nan) for name in names] for row in rows])
        unchanged = np.array([1.0, 0.0] * len(names))  # Slopes and intercepts alternate.

        def loss(parameters: Floats) -> float:
            slopes, intercepts = parameters[::2], parameters[1::2]
            useful = np.nanprod(expit(table * slopes + intercepts), axis=1)
            misfit = log_loss(labels, useful, normalize=False, labels=[False, True])
            return float(misfit + _PULL * np.square(parameters - unchanged).sum())

        bounds = [(0, None), (None, None)] * len(names)  # No slope may be negative.
        best = minimize(loss, unchanged, bounds=bounds).x.tolist()
        return cls(judge, {name: (best[2 * n], best[2 * n + 1]) for n, name in enumerate(names)})

    def apply(self, original: Assessment | Verdict) -> Assessment:
        scaled = {}
        for name, log_odds in _log_odds(original).items():
            slope, intercept = self.lines.get(name, (1, 0))
            probability = float(1 + np.tanh((slope * log_odds + intercept) / 2)) / 2
            scaled[name] = Aspect(probability > 0.5, probability)
        if "useful" in scaled:
            useful = scaled["useful"]
            unsure = CALIBRATED.covers(useful.probability)
            result = Assessment(
                useful.holds, useful.probability or 0.0, quote=original.quote, unsure=unsure
            )
        else:
            result = Assessment.of(scaled["answered"], scaled["needed"], original.quote)
        return replace(result, ambiguous=original.ambiguous, namesakes=original.namesakes)


@dataclass(frozen=True)
class Calibrated:
    """A judge whose probabilities go through a calibration."""

    judge: UsefulnessJudge
    calibration: Calibration

    @property
    def cache_key(self) -> object:
        return key_of(self.judge), self.calibration

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment | None:
        assessment = await self.judge.assess(question, rounds)
        return None if assessment is None else self.calibration.apply(assessment)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        if "needed" in self.calibration.lines:
            # The fit may have moved the fault from one aspect to the other.
            assessment = await self.assess(question, rounds)
            if assessment is not None:
                return reason_from(assessment)
        return await self.judge.explain(question, rounds)


class CalibrationReport(Struct, frozen=True):
    """A calibration, and its gain on held-out questions. Its file reads as a `Calibration`."""

    format: int
    judge: str
    lines: Mapping[str, tuple[float, float]]
    held_out: dict[str, Agreement]
    kappa_gain: float
    interval: Interval


def fit_calibration(judge: str, raters: Iterable[Ratings], judged: Judged) -> CalibrationReport:
    """Fit a judge's verdicts to the raters' labels, and cross-validate the fit by question."""
    labels: list[bool] = []
    verdicts: list[Verdict] = []
    questions: list[str] = []
    for ratings in raters:
        for key, rating in sorted(ratings.items()):
            if rating.useful is None or key not in judged:
                continue
            trace, verdict = judged[key]
            if not verdict.unjudged:
                labels.append(rating.useful)
                verdicts.append(verdict)
                questions.append(trace.question.id)

    # The novelty rule has the last word on a repeat, so only novel rounds teach the judge.
    novel = [n for n, verdict in enumerate(verdicts) if verdict.novel]
    novel_questions = [questions[n] for n in novel]
    if len(set(novel_questions)) < _LEAST_QUESTIONS or len({labels[n] for n in novel}) < 2:
        raise SmartSearchError(
            f"{len(novel)} ratings are of novel rounds in these traces. A fit needs some of yes "
            f"and some of no, on {_LEAST_QUESTIONS} questions or more."
        )

    def fit(rows: Sequence[int]) -> Calibration:
        return Calibration.fit(judge, [labels[n] for n in rows], [verdicts[n] for n in rows])

    before = [verdict.good for verdict in verdicts]
    after = [False] * len(verdicts)
    for training, held_out in folds(novel_questions):
        calibration = fit([novel[place] for place in training])
        for n in (novel[place] for place in held_out):
            after[n] = calibration.apply(verdicts[n]).useful

    original = measure(labels, before, questions)
    calibrated = measure(labels, after, questions)
    return CalibrationReport(
        format=FORMAT,
        judge=judge,
        lines=fit(novel).lines,
        held_out={"as it was": original, "calibrated": calibrated},
        kappa_gain=(calibrated.kappa or 0) - (original.kappa or 0),
        interval=kappa_gain(labels, before, after, questions),
    )
