"""The work of `judge.agreement`."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

from judge import NoveltyRule, _raters, _sheets
from smartsearch._base import SmartSearchError, digest, say, show_table
from smartsearch._base.files import locate
from smartsearch._runs.stored import save_report
from smartsearch.logs import Trace
from smartsearch.records import Verdict
from smartsearch.records._verdict import all_judged
from stages import _build as build
from stages._display import show_agreements
from stages._experiment import Experiment

FORMAT = 1
_BASELINE, _FITTED = "novelty", ", fitted"
_DISAGREEMENTS_SHOWN = 5


def main(experiment: Experiment) -> None:
    config = experiment.config
    if not (config.sheets or config.traces):
        raise SmartSearchError(
            "Give sheets=[a.csv,b.csv] to compare, or traces= to export a sheet."
        )
    named = _read_sheets(config.sheets)
    traces = build.logs(config, experiment.pool).traces if config.traces else []
    if labelled := _raters.from_labels(traces):
        named = {"people": labelled, **named}
    if not named and not config.raters:
        _export_sheet(experiment, traces)
        return

    rated = {name for ratings in named.values() for name, _ in ratings}
    by_name = {_sheets.blind(trace.trajectory.id): trace for trace in traces}
    judges = _run_judges(
        experiment, [t for name, t in by_name.items() if name in rated or not named]
    )
    everyone = [*named.items(), *judges.items()]
    candidates = list(combinations(everyone, 2))
    for reference in named.items():
        refits = (
            (name + _FITTED, _raters.fitted_to(reference[1], r)) for name, r in judges.items()
        )
        candidates += [(reference, (name, ratings)) for name, ratings in refits if ratings]
    compared = (
        _raters.compare((a, b), ours, theirs, by_name) for (a, ours), (b, theirs) in candidates
    )
    if not (pairs := [pair for pair in compared if pair]):
        raise SmartSearchError(
            "No round was rated by two raters. Give two sheets of the same rounds, or a sheet and "
            "the traces= that it was exported from."
        )
    path = save_report(experiment.run.folder / "agreement.json", {"format": FORMAT, "pairs": pairs})
    _show(pairs)
    say(f"The confusion matrices and every disagreement are in {path}")
    if config.min_kappa is not None:
        _gate(pairs, config.min_kappa)


def _read_sheets(sources: Sequence[str]) -> dict[str, _raters.Ratings]:
    paths = [locate(source) for source in sources]
    stems = [path.stem for path in paths]
    names = (
        stems if len(set(stems)) == len(stems) else [f"{n}: {s}" for n, s in enumerate(sources, 1)]
    )
    return {name: _sheets.read_sheet(path) for name, path in zip(names, paths, strict=True)}


def _export_sheet(experiment: Experiment, traces: Sequence[Trace]) -> None:
    config, path = experiment.config, experiment.run.folder / "sheet.csv"
    searching = [trace for trace in traces if trace.trajectory.rounds]
    sample = sorted(searching, key=lambda t: digest(t.trajectory.id, config.seed))[
        : config.sheet_size
    ]
    content = _sheets.write_sheet(sample)
    if path.exists() and path.read_bytes() != content:
        raise SmartSearchError(f"{path} may hold somebody's labels. Move it, or choose run_dir=.")
    path.write_bytes(content)
    say(f"{len(sample)} trajectories are in {path}. Have each rater fill in a copy, and then add")
    say("sheets=[first.csv,second.csv] to this command.")
    if config.min_kappa is not None:
        raise SmartSearchError("min_kappa was given, but there are no ratings to compare yet.")


def _run_judges(experiment: Experiment, traces: Sequence[Trace]) -> dict[str, _raters.Ratings]:
    config, found = experiment.config, {}
    if config.raters and not config.traces:
        raise SmartSearchError("The judges in raters= need the traces= that were rated.")
    items = {f"{number:09}": trace for number, trace in enumerate(traces)}
    for kind in (
        (("novelty", config.judge.kind) if config.raters is None else config.raters)
        if traces
        else ()
    ):
        if kind == "novelty":
            rule = NoveltyRule(config.judge.max_repeated)
            verdicts = [_raters.novelty_alone(rule, trace) for trace in traces]
        else:
            grader = experiment.run.wait(
                build.prepare_to_judge(config, experiment.pool, kind, traces)
            )
            step, judge = f"ratings/{kind}", partial(_raters.judge_rounds, grader)
            records = experiment.run.records(
                step, grader.cache_key, list[Verdict], items, judge, all_judged
            )
            verdicts = list(records)
            experiment.pool.unload()
        found[str(kind)] = _raters.from_verdicts(zip(traces, verdicts, strict=True))
    return found


def _show(pairs: Sequence[_raters.Comparison]) -> None:
    show_agreements("raters", {" / ".join(pair.raters): pair for pair in pairs})
    unrated = {
        n: count for p in pairs for n, count in zip(p.raters, p.unrated, strict=True) if count
    }
    for name, count in unrated.items():
        say(f"{name} left {count} rounds unrated.")
    first = next((pair for pair in pairs if _BASELINE not in pair.raters), pairs[0])
    (no_no, no_yes), (yes_no, yes_yes) = first.confusion
    ours, theirs = first.raters
    rows = [(f"{ours}: no", no_no, no_yes), (f"{ours}: yes", yes_no, yes_yes)]
    show_table(["", f"{theirs}: no", f"{theirs}: yes"], rows)
    for entry in first.disagreements[:_DISAGREEMENTS_SHOWN]:
        who = ours if entry.useful else theirs
        say(f"Useful to {who} alone: {entry.trajectory}, round {entry.round}  {entry.query or ''}")


def _gate(pairs: Sequence[_raters.Comparison], least: float) -> None:
    """The baseline and the refitted judges are there for comparison, and do not count."""
    counted = [p for p in pairs if _BASELINE not in p.raters and not p.raters[1].endswith(_FITTED)]
    for pair in counted or pairs:
        if pair.kappa is None or pair.kappa < least:
            kappa = "undefined" if pair.kappa is None else f"{pair.kappa:.3f}"
            raise SmartSearchError(
                f"Kappa of {' and '.join(pair.raters)} is {kappa}, and min_kappa={least}."
            )
