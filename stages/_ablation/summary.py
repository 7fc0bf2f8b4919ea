"""Each arm's trial with one seed, those pooled over the seeds, and the arms compared."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from smartsearch.base import SmartSearchError
from smartsearch.evaluation._intervals import Difference, mean_over_seeds
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.records import Group, Repaired
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._record_step import stored_records
from smartsearch.runs._stored import read_versioned, report_path, save_report
from smartsearch.train import _jobs as jobs
from stages._config import STAGES, ArmConfig
from stages._experiment import Experiment

FORMAT = 1
_FILE = "trial.json"
# If the process reward is gamed, searches multiply, or wrong answers gather good queries.
CURVES = {
    "rollouts/correct": "correct answers",
    "rollouts/searches": "searches a question",
    "rollouts/good_query_rate_when_wrong": "good queries of wrong answers",
}


class Trial(msgspec.Struct, frozen=True):
    """`em` and `f1` have a value for each question, and each of `curves` one for each RL step.

    `sampled_tokens` are the last stage's, and `all_tokens` every stage's. `validated` has all the
    tokens sampled up to each checkpoint, and its EM on validation questions.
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


Seeds = Mapping[str, Trial]


def save_trial(experiment: Experiment, arm: ArmConfig) -> None:
    folder = experiment.run.folder
    board = Scoreboard(folder)
    if (scores := board.entries().get(arm.stage)) is None:
        raise SmartSearchError("There are no questions to compare the arms on. Set data.eval.")
    outcomes = sorted(board.outcomes(arm.stage), key=lambda outcome: outcome.id)
    history = jobs.read_history(folder / "rl/training") if arm.stage == "rl" else []
    earlier = sum(sum(_sampled_tokens(folder, stage)) for stage in arm.stages[:-1])
    spent = list(accumulate(_sampled_tokens(folder, arm.stage)))
    steps = zip(spent, (row["data"].get("valid/em") for row in history), strict=False)
    trial = Trial(
        arm,
        scores.questions,
        [outcome.em for outcome in outcomes],
        [outcome.f1 for outcome in outcomes],
        scores.searches or 0.0,
        max(spent, default=0),
        {name: [row["data"].get(name) for row in history] for name in CURVES if history},
        [(earlier + tokens, em) for tokens, em in steps if em is not None],
        earlier + max(spent, default=0),
    )
    save_report(folder / _FILE, trial)


def load_trial(folder: Path) -> Trial:
    return read_versioned(report_path(folder / _FILE), Trial, FORMAT)


def _sampled_tokens(folder: Path, stage: str) -> Iterable[int]:
    """For each of RL's steps, or each of DPO's questions."""
    counts = Counter[int]()
    if stage == "dpo":
        for n, samples in enumerate(stored_records(folder / "dpo/rollouts", list[Repaired])):
            counts[n] = sum(m.trajectory.sampled_tokens for s in samples for m in s.members)
    elif stage == "rl":
        for group in RecordFile(folder / "rl/training" / jobs.GROUPS, Group):
            counts[group.step] += group.sampled_tokens
    return counts.values()


class Row(Struct, frozen=True):
    """`em.n` counts the seeds. `curves` and `validated` are means over them."""

    arm: ArmConfig
    em: Difference
    f1: Difference
    em_by_seed: dict[str, float]
    searches: float
    sampled_tokens: int
    curves: dict[str, list[float | None]]
    validated: list[tuple[float, float]] = []
    all_tokens: int = 0


class Comparison(Struct, frozen=True):
    """How far `arm` is above `against` in EM, on the seeds that both finished."""

    arm: str
    against: str
    gain: Difference
    published: float | None
    verdict: str


def loaded(arms: Mapping[str, Seeds]) -> dict[str, Row]:
    """In the paper's order: by stage, the method before its ablations, and our own arms last."""
    rows = {name: _loaded(seeds) for name, seeds in arms.items()}

    def place(name: str) -> tuple[int, bool, bool, str]:
        arm = rows[name].arm
        return STAGES.index(arm.stage), name != arm.stage, arm.published is None, name

    return {name: rows[name] for name in sorted(rows, key=place)}


def compare(arms: Mapping[str, Seeds], rows: Mapping[str, Row]) -> Iterator[Comparison]:
    for name, row in rows.items():
        for other in (other for other in row.arm.against if other in arms):
            pairs = [
                (t, arms[other][seed]) for seed, t in arms[name].items() if seed in arms[other]
            ]
            # An arm that changes the data has other questions, which cannot be paired.
            if not (pairs := [(t, base) for t, base in pairs if t.questions == base.questions]):
                continue
            gaps = [[a - b for a, b in zip(t.em, base.em, strict=True)] for t, base in pairs]
            gain = mean_over_seeds(gaps, _share_questions([trial for trial, _ in pairs]))
            ours, theirs = row.arm.published, rows[other].arm.published
            published = ours.em - theirs.em if ours and theirs else None
            yield Comparison(name, other, gain, published, _verdict(gain, published))


def _verdict(gain: Difference, published: float | None) -> str:
    if not gain.is_clear:
        return "no clear difference"
    if published is None:
        return "better" if gain.mean > 0 else "worse"
    return "as in the paper" if (gain.mean > 0) == (published > 0) else "reversed"


def _loaded(seeds: Seeds) -> Row:
    trials = list(seeds.values())
    shared = _share_questions(trials)
    return Row(
        trials[0].arm,
        _within_scale(mean_over_seeds([trial.em for trial in trials], shared)),
        _within_scale(mean_over_seeds([trial.f1 for trial in trials], shared)),
        {seed: fmean(trial.em) for seed, trial in seeds.items()},
        fmean(trial.searches for trial in trials),
        round(fmean(trial.sampled_tokens for trial in trials)),
        {name: _mean_curve([trial.curves[name] for trial in trials]) for name in trials[0].curves},
        [
            (fmean(tokens for tokens, _ in points), fmean(em for _, em in points))
            for points in zip(*(trial.validated for trial in trials), strict=False)
        ],
        round(fmean(trial.all_tokens or trial.sampled_tokens for trial in trials)),
    )


def _within_scale(score: Difference) -> Difference:
    """Student's interval does not know that a score lies between 0 and 1."""
    if score.interval is None:
        return score
    low, high = score.interval
    return replace(score, interval=(max(low, 0.0), min(high, 1.0)))


def _share_questions(trials: Sequence[Trial]) -> bool:
    return len({trial.questions for trial in trials}) == 1


def _mean_curve(curves: Sequence[Sequence[float | None]]) -> list[float | None]:
    """It ends with the shortest run, so that every point is of the same seeds."""
    steps = ([value for value in step if value is not None] for step in zip(*curves, strict=False))
    return [fmean(values) if values else None for values in steps]
