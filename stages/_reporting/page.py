"""Fills the report's template. Everything that the page needs is inside it."""

import base64
import hashlib
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from smartsearch.base import SmartSearchError
from smartsearch.runs._stored import our_path, read_report, write_whole
from stages._cli import run_info
from stages._climbing import read_rounds
from stages._display import signed
from stages._experiment import Experiment
from stages._reporting import summaries
from stages._reporting.cases import Cases

_TEMPLATES = Path(__file__).with_name("templates")


def write_report(experiment: Experiment) -> Path:
    from stages._reporting import charts  # matplotlib is slow to load.

    folder, runs = experiment.run.folder, _runs(experiment)
    cases, standings = Cases(experiment), list(summaries.standings(runs))
    agreements = summaries.agreements(folder)
    if not (cases.cases or standings or agreements):
        raise SmartSearchError(f"{folder} holds nothing to report on. Name a run in run_dir=.")
    disputes = [dispute for standing in standings for dispute in standing.disputes]
    data = {"cases": cases.cases, "passages": cases.describer.shelf.passages, "disputes": disputes}
    script = (_TEMPLATES / "browser.js").read_text(encoding="utf-8")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.filters["signed"] = signed
    page = templates.get_template("report.html").render(
        name=folder.resolve().name,
        info=run_info.read(folder),
        standings=[(standing, charts.score_chart(standing.rows)) for standing in standings],
        curves=charts.curve_charts(runs),
        funnels=list(summaries.funnels(folder)),
        rounds=read_rounds(folder),
        agreements=agreements,
        audit=read_report(folder / "summary.json"),
        sources=cases.sources,
        sealed=cases.sealed,
        disputes=disputes,
        data=msgspec.to_builtins(data),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_whole(path := our_path(folder / "report.html", _is_report), [page.encode()])
    return path


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return " · SmartSearch</title>".encode() in file.read(4096)


def _runs(experiment: Experiment) -> dict[str, Path]:
    """This run and those in `runs=`, or a sweep's jobs, by the shortest names that part them."""
    folder = experiment.run.folder
    jobs = [folder / job for job in read_report(folder / "sweep.json").get("jobs", {})]
    others = [Path(run) for run in experiment.config.runs] or jobs
    if missing := [str(other) for other in others if not other.is_dir()]:
        raise SmartSearchError(f"runs=: no such run folder: {', '.join(missing)}")
    folders = list(dict.fromkeys(path.resolve() for path in (folder, *others)))
    distinct = len({path.name for path in folders}) == len(folders)
    return {path.name if distinct else str(path): path for path in folders}
