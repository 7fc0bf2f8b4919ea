"""Saves each arm's result for one seed, pools those over the seeds, and compares the arms."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from pathlib import Path
from statistics import fmean

from msgspec import Struct

from smartsearch.base import SmartSearchError
from smartsearch.base._settings import Settings
from smartsearch.evaluation import (
    Difference,
    Scoreboard,
    mean_curve,
    mean_gain,
    mean_score,
    verdict_on,
)
from smartsearch.evaluation._rules import EXACT_MATCH, Rule
from smartsearch.records import Group, Repaired
from smartsearch.runs import RecordFile, read_versioned, report_path, save_report, stored_records
from smartsearch.runs._run import STAGES, Stage
from smartsearch.train import GROUPS, read_history

FORMAT = 1
_FILE = "trial.json"
# If the process reward is gamed, searches multiply, or wrong answers gather good queries.
CURVES = {
    "rollouts/correct": "correct answers",
    "rollouts/searches": "searches a question",
    "rollouts/good_query_rate_when_wrong": "good queries of wrong answers",
}


class PublishedScores(Settings, frozen=True):
    em: float
    f1: float


class ArmConfig(Settings, frozen=True):
    """An arm of an ablation, which is scored after `stage` and compared `against` other arms."""

    stage: Stage
    against: tuple[str, ...] = ()
    published: PublishedScores | None = None
    skips: tuple[Stage, ...] = ()

    @property
    def stages(self) -> list[Stage]:
        earlier = STAGES[: STAGES.index(self.stage)]
        return [*(stage for stage in earlier if stage not in self.skips), self.stage]


class Trial(Struct, frozen=True):
    """One arm's result with one seed.

    `em`, `f1` and `accuracy` have a value for each question, and `curves` one for each RL step.
    `sampled_tokens` are the last stage's, and `all_tokens` every stage's. `validated` has all the
    tokens sampled up to each checkpoint, and its score by `rule` on validation questions.
    """

    arm: ArmConfig
    questions: str | None
    em: list[float]
    f1: list[float]
    searches: float
    sampled_tokens: int
    curves: dict[str, list[float | None]]
    validated: list[tuple[int, float]] = []
    all_tokens: int | None = None
    format: int = FORMAT
    accuracy: list[float] = []
    rule: Rule = EXACT_MATCH

    @property
    def marks(self) -> list[float]:
        """Each question's score by the trial's rule."""
        return self.em if self.rule == EXACT_MATCH else self.accuracy


Seeds = Mapping[str, Trial]


def save_trial(folder: Path, arm: ArmConfig) -> None:
    """Gather the arm's result from its finished run, and save it in that run's folder."""
    board = Scoreboard(folder)
    scores = board.entries().get(arm.stage)
    if scores is None:
        raise SmartSearchError("There are no questions to compare the arms on. Set data.eval.")
    outcomes = sorted(board.outcomes(arm.stage), key=lambda outcome: outcome.id)
    history = read_history(folder / "rl/training") if arm.stage == "rl" else []
    metrics = [row["data"] for row in history]
    earlier_tokens = sum(sum(_sampled_tokens(folder, stage)) for stage in arm.stages[:-1])
    running_totals = list(accumulate(_sampled_tokens(folder, arm.stage)))
    stage_tokens = max(running_totals, default=0)
    validation = f"valid/{scores.rule.figure}"
    trial = Trial(
        arm,
        scores.questions,
        em=[outcome.em for outcome in outcomes],
        f1=[outcome.f1 for outcome in outcomes],
        searches=scores.searches or 0.0,
        sampled_tokens=stage_tokens,
        curves={name: [row.get(name) for row in metrics] for name in CURVES} if metrics else {},
        validated=[
            (earlier_tokens + tokens, row[validation])
            for tokens, row in zip(running_totals, metrics, strict=False)
            if row.get(validation) is not None
        ],
        all_tokens=earlier_tokens + stage_tokens,
        accuracy=[outcome.accuracy or 0.0 for outcome in outcomes],
        rule=scores.rule,
    )
    save_report(folder / _FILE, trial)


def load_trial(folder: Path) -> Trial:
    return read_versioned(report_path(folder / _FILE), Trial, FORMAT)


def _sampled_tokens(folder: Path, stage: str) -> Iterable[int]:
    """Return the number of tokens sampled in each of RL's steps, or for each of DPO's questions."""
    counts = Counter[int]()
    if stage == "dpo":
        for number, samples in enumerate(stored_records(folder / "dpo/rollouts", list[Repaired])):
            members = [member for sample in samples for member in sample.members]
            counts[number] = sum(member.trajectory.sampled_tokens for member in members)
    elif stage == "rl":
        for group in RecordFile(folder / "rl/training" / GROUPS, Group):
            counts[group.step] += group.sampled_tokens
    return counts.values()


class Row(Struct, frozen=True):
    """One arm's trials, averaged over the seeds. `score` is by `rule`, and its `n` counts seeds."""

    arm: ArmConfig
    em: Difference
    f1: Difference
    em_by_seed: dict[str, float]
    rule: Rule
    score: Difference
    score_by_seed: dict[str, float]
    searches: float
    sampled_tokens: int
    curves: dict[str, list[float | None]]
    validated: list[tuple[float, float]] = []
    all_tokens: int = 0


class Comparison(Struct, frozen=True):
    """How far `arm` is above `against` by their rule, on the seeds that both finished."""

    arm: str
    against: str
    gain: Difference
    published: float | None
    verdict: str


def pool(arms: Mapping[str, Seeds]) -> dict[str, Row]:
    """Return each arm's row, by stage, with the method before its ablations and new arms last."""
    rows = {name: _pool_seeds(seeds) for name, seeds in arms.items()}

    def place(name: str) -> tuple[int, bool, bool, str]:
        arm = rows[name].arm
        return STAGES.index(arm.stage), name != arm.stage, arm.published is None, name

    return {name: rows[name] for name in sorted(rows, key=place)}


def compare(arms: Mapping[str, Seeds], rows: Mapping[str, Row]) -> Iterator[Comparison]:
    """Compare each arm with those that it is `against`, where they had the same questions."""
    for name, row in rows.items():
        for rival in row.arm.against:
            seeds = [seed for seed in arms[name] if seed in arms.get(rival, {})]
            gain = mean_gain([(arms[name][seed], arms[rival][seed]) for seed in seeds])
            if gain is None:
                continue
            paper, rivals_paper = row.arm.published, rows[rival].arm.published
            published = None
            if paper and rivals_paper and row.rule == EXACT_MATCH:
                published = paper.em - rivals_paper.em
            yield Comparison(name, rival, gain, published, verdict_on(gain, published))


def _pool_seeds(seeds: Seeds) -> Row:
    trials = list(seeds.values())
    validated = []
    for points in zip(*(trial.validated for trial in trials), strict=False):
        validated.append((fmean(tokens for tokens, _ in points), fmean(em for _, em in points)))
    curves = {}
    for name in trials[0].curves:
        curves[name] = mean_curve([trial.curves[name] for trial in trials])
    return Row(
        trials[0].arm,
        em=mean_score(trials, "em"),
        f1=mean_score(trials, "f1"),
        em_by_seed={seed: fmean(trial.em) for seed, trial in seeds.items()},
        rule=trials[0].rule,
        score=mean_score(trials, "marks"),
        score_by_seed={seed: fmean(trial.marks) for seed, trial in seeds.items()},
        searches=fmean(trial.searches for trial in trials),
        sampled_tokens=round(fmean(trial.sampled_tokens for trial in trials)),
        curves=curves,
        validated=validated,
        all_tokens=round(fmean(trial.all_tokens or trial.sampled_tokens for trial in trials)),
    )
