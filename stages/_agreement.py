"""The work of `judge.agreement`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from textwrap import shorten
from typing import Literal

from judge import NoveltyRule, _raters, _sheets
from judge._audit import verdicts_key
from judge._matching import Catalogue
from smartsearch.base import SmartSearchError, digest, say, show_table
from smartsearch.base._files import locate, reading
from smartsearch.logs import Logs, Trace
from smartsearch.records import Verdict
from smartsearch.records._verdict import Dimension, all_judged
from smartsearch.runs._stored import save_report
from stages import _build as build
from stages._config import JudgeKind
from stages._display import show_agreements
from stages._experiment import Experiment

FORMAT = 1
_BASELINE, _FITTED = "novelty", ", fitted"
_DISAGREEMENTS_SHOWN = 5
People = Mapping[Dimension, Mapping[str, _raters.Ratings]]
_Rater = tuple[str, _raters.Ratings]


def main(experiment: Experiment) -> None:
    config = experiment.config
    if not (config.sheets or config.traces):
        raise SmartSearchError(
            "Give sheets=[a.csv,b.csv] to compare, or traces= to export a sheet."
        )
    logs = build.logs(config, experiment.loaded) if config.traces else Logs([], [], Counter())
    traces = logs.traces
    people = read_people(config.sheets, logs)
    if not people and not config.raters:
        _export_sheet(experiment, traces)
        return
    if config.raters and not config.traces:
        raise SmartSearchError("The judges in raters= need the traces= that were rated.")

    kinds = ("novelty", config.judge.kind) if config.raters is None else config.raters
    rated = rated_traces(people, traces) if people else traces
    judges = {str(kind): run_judge(experiment, kind, rated) for kind in kinds if rated}
    by_name = {_sheets.blind(trace.trajectory.id): trace for trace in traces}
    compared = (
        _raters.compare((a, b), ours, theirs, by_name, dimension)
        for dimension, named in (people or {"useful": {}}).items()
        for (a, ours), (b, theirs) in _pair_up(named, judges, dimension)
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


def read_people(sheets: Sequence[str], logs: Logs) -> People:
    """For each dimension, those who labelled it: the logs' own raters, and then each sheet."""
    people = {d: {"people": ratings} for d, ratings in _raters.from_labels(logs.traces).items()}
    if sheets:
        people.setdefault("useful", {}).update(_read_sheets(sheets, logs))
    return people


def rated_traces(people: People, traces: Sequence[Trace]) -> list[Trace]:
    names = {name for named in people.values() for rated in named.values() for name, _ in rated}
    return [trace for trace in traces if _sheets.blind(trace.trajectory.id) in names]


def _pair_up(
    named: Mapping[str, _raters.Ratings], judges: Mapping[str, _raters.Judged], dimension: Dimension
) -> Iterator[tuple[_Rater, _Rater]]:
    said = {name: _raters.from_verdicts(judged, dimension) for name, judged in judges.items()}
    yield from combinations([*named.items(), *said.items()], 2)
    for reference in named.items():
        for name, ratings in said.items():
            if fitted := _raters.fitted_to(reference[1], ratings):
                yield reference, (name + _FITTED, fitted)


def _read_sheets(sources: Sequence[str], logs: Logs) -> dict[str, _raters.Ratings]:
    paths = [locate(source) for source in sources]
    stems = [path.stem for path in paths]
    names = (
        stems if len(set(stems)) == len(stems) else [f"{n}: {s}" for n, s in enumerate(sources, 1)]
    )
    sheets = {name: _sheets.read_sheet(path) for name, path in zip(names, paths, strict=True)}
    catalogue, matched = Catalogue(logs), {}
    # A sheet that shows its rounds goes first, so that a copy without them can follow it.
    for name, path in sorted(zip(names, paths, strict=True), key=lambda s: _is_bare(sheets[s[0]])):
        with reading(path):
            matched[name], missing = catalogue.match(sheets[name])
        if missing and logs.traces:
            say(
                f"{len(missing)} trajectories of {path} match none in the logs, or several that "
                f"differ, so no judge rates them: {shorten(', '.join(missing), 400)}",
                "yellow",
            )
    return {name: matched[name] for name in names}


def _is_bare(sheet: _raters.Ratings) -> bool:
    return not any(rating.cells.query for rating in sheet.values())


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


def run_judge(
    experiment: Experiment, kind: JudgeKind | Literal["novelty"], traces: Sequence[Trace]
) -> _raters.Judged:
    config, run = experiment.config, experiment.run
    if kind == "novelty":
        rule = NoveltyRule(config.judge.max_repeated)
        return _raters.by_round((trace, _raters.novelty_alone(rule, trace)) for trace in traces)
    grader = run.wait(build.prepare_to_judge(config, experiment.loaded, kind, traces))
    items = {f"{number:09}": trace for number, trace in enumerate(traces)}
    step, judge = f"ratings/{kind}", partial(_raters.judge_rounds, grader)
    key = verdicts_key(grader, (trace.trajectory for trace in traces))
    verdicts = list(run.records(step, key, list[Verdict], items, judge, all_judged))
    experiment.loaded.unload()
    return _raters.by_round(zip(traces, verdicts, strict=True))


def _show(pairs: Sequence[_raters.Comparison]) -> None:
    for dimension in dict.fromkeys(pair.dimension for pair in pairs):
        rows = {" / ".join(pair.raters): pair for pair in pairs if pair.dimension == dimension}
        show_agreements(f'raters, on "{dimension}"', rows)
    counts = (entry for pair in pairs for entry in zip(pair.raters, pair.unrated, strict=True))
    unrated = {name: count for name, count in counts if count}
    for name, count in unrated.items():
        say(f"{name} left {count} rounds unrated.")
    first = next((pair for pair in pairs if _BASELINE not in pair.raters), pairs[0])
    (no_no, no_yes), (yes_no, yes_yes) = first.confusion
    ours, theirs = first.raters
    cells = [(f"{ours}: no", no_no, no_yes), (f"{ours}: yes", yes_no, yes_yes)]
    show_table([first.dimension, f"{theirs}: no", f"{theirs}: yes"], cells)
    for entry in first.disagreements[:_DISAGREEMENTS_SHOWN]:
        who = ours if entry.useful else theirs
        place = f"{entry.trajectory}, round {entry.round}"
        say(f"{first.dimension.capitalize()} to {who} alone: {place}  {entry.query or ''}")


def _gate(pairs: Sequence[_raters.Comparison], least: float) -> None:
    """The baseline and the refitted judges are there for comparison, and do not count.

    Nor does ambiguity, on which no credit rests.
    """
    pairs = [pair for pair in pairs if pair.dimension != "ambiguous"]
    counted = [p for p in pairs if _BASELINE not in p.raters and not p.raters[1].endswith(_FITTED)]
    for pair in counted or pairs:
        if pair.kappa is None or pair.kappa < least:
            kappa = "undefined" if pair.kappa is None else f"{pair.kappa:.3f}"
            raise SmartSearchError(
                f"Kappa of {' and '.join(pair.raters)} is {kappa}, and min_kappa={least}."
            )
