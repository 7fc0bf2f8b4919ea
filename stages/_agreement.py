"""`smartsearch agreement`: compares raters pair by pair, or exports a sheet to fill in."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from judge import (
    FORMAT,
    Comparison,
    Judged,
    NoveltyRule,
    compare_all,
    export_sheet,
    rate_by_novelty,
    rate_with_judge,
    rated_traces,
    read_people,
    require_kappa,
    show_agreements,
    show_disagreements,
)
from smartsearch.base import SmartSearchError, say
from smartsearch.logs import Logs, Trace
from smartsearch.runs import save_report
from stages import _build as build
from stages._config import AgreementCommand, JudgingConfig
from stages._experiment import Experiment
from stages._sections import JudgeKind


def main(experiment: Experiment[AgreementCommand]) -> None:
    config, folder = experiment.config, experiment.run.folder
    if not (config.sheets or config.traces):
        raise SmartSearchError(
            "Give sheets=[a.csv,b.csv] to compare, or traces= to export a sheet."
        )
    logs = build.logs(config, experiment.loaded) if config.traces else Logs([], [], Counter())
    people = read_people(config.sheets, logs)
    if not people and not config.raters:
        path = folder / "sheet.csv"
        count = export_sheet(path, logs.traces, config.sheet_size, config.seed)
        say(f"{count} trajectories are in {path}. Have each rater fill in a copy, and then add")
        say("sheets=[first.csv,second.csv] to this command.")
        if config.min_kappa is not None:
            raise SmartSearchError("min_kappa was given, but there are no ratings to compare yet.")
        return
    if config.raters and not config.traces:
        raise SmartSearchError("The judges in raters= need the traces= that were rated.")

    kinds = ("novelty", config.judge.kind) if config.raters is None else config.raters
    rated = rated_traces(people, logs.traces) if people else logs.traces
    judges = {str(kind): run_judge(experiment, kind, rated) for kind in kinds} if rated else {}
    pairs = compare_all(people, judges, logs.traces)
    path = save_report(folder / "agreement.json", {"format": FORMAT, "pairs": pairs})
    show_comparisons(pairs)
    say(f"The confusion matrices and every disagreement are in {path}")
    if config.min_kappa is not None:
        require_kappa(pairs, config.min_kappa)


def run_judge(
    experiment: Experiment[JudgingConfig],
    kind: JudgeKind | Literal["novelty"],
    traces: Sequence[Trace],
) -> Judged:
    """Build one kind of judge, have it rate the traces, and unload it to make room for the next."""
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    if kind == "novelty":
        return rate_by_novelty(NoveltyRule(config.judge.max_repeated), traces)
    grader = run.wait(build.prepare_to_judge(config, loaded, kind, traces))
    judged = rate_with_judge(run, kind, grader, traces)
    loaded.unload()
    return judged


def show_comparisons(pairs: Sequence[Comparison]) -> None:
    for dimension in dict.fromkeys(pair.dimension for pair in pairs):
        rows = {" / ".join(pair.raters): pair for pair in pairs if pair.dimension == dimension}
        show_agreements(f'raters, on "{dimension}"', rows)
    show_disagreements(pairs)
