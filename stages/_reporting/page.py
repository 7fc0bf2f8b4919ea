"""Fills the report's template. Everything that the page needs is inside it."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from judge import Describer, PassageTable
from smartsearch.base import SmartSearchError
from smartsearch.evaluation import agreements, funnels, score_tables, signed
from smartsearch.runs import our_path, read_report, read_rounds, write_whole
from stages import _build as build
from stages import _run_info as run_info
from stages._cli.loading import load_run_config
from stages._config import GradeCommand, TrainingConfig
from stages._experiment import Experiment
from stages._reporting.cases import Cases
from stages._reporting.training import TrainingCases

_TEMPLATES = Path(__file__).with_name("templates")


def write_report(
    experiment: Experiment[TrainingConfig | GradeCommand], compared: Sequence[str] = ()
) -> Path:
    """Write the run's `report.html`, with any `compared` runs' scores, and return its path."""
    config, folder = experiment.config, experiment.run.folder
    runs = _runs_to_compare(folder, compared)
    audit = read_report(folder / "summary.json")

    judged_by_evidence = config.judge.kind == "evidence"
    describer = Describer(experiment.run, lambda: experiment.data, judged_by_evidence)
    cases = Cases(folder, describer, config.report_size)
    cases.add_audit(audit)
    trained = _training_config(config)
    if trained:
        model = cache(partial(build.model, trained, experiment.loaded))
        training = TrainingCases(folder, describer, model, trained.dpo, trained.rl, trained.reward)
        training.add_to(cases)
    cases.add_evaluations(trained.eval.split if trained else "eval", config.report_sealed)

    page = _render(folder, runs, audit, cases, describer.passages)
    path = our_path(folder / "report.html", _is_report)
    write_whole(path, [page.encode()])
    return path


def _training_config(config: TrainingConfig | GradeCommand) -> TrainingConfig | None:
    """Return the settings of training. An audit has none, outside a trained run's folder."""
    if isinstance(config, TrainingConfig):
        return config
    if run_info.read(Path(config.run_dir)) is None:
        return None
    saved: TrainingConfig = load_run_config("report", [f"run_dir={config.run_dir}"])
    return saved


def _runs_to_compare(folder: Path, named: Sequence[str]) -> dict[str, Path]:
    """Return this run and the `named` ones, or else a sweep's jobs, each under a distinct name."""
    jobs = [folder / job for job in read_report(folder / "sweep.json").get("jobs", {})]
    others = [Path(run) for run in named] or jobs
    missing = [str(other) for other in others if not other.is_dir()]
    if missing:
        raise SmartSearchError(f"runs=: no such run folder: {', '.join(missing)}")
    folders = list(dict.fromkeys(path.resolve() for path in (folder, *others)))
    by_name = {path.name: path for path in folders}
    return by_name if len(by_name) == len(folders) else {str(path): path for path in folders}


def _render(
    folder: Path,
    runs: Mapping[str, Path],
    audit: Mapping[str, Any],
    cases: Cases,
    passages: PassageTable,
) -> str:
    from smartsearch.evaluation.charts import (  # matplotlib is slow to load.
        curve_charts,
        score_chart,
    )

    tables = list(score_tables(runs))
    compared = agreements(folder)
    if not (cases.cases or tables or compared):
        raise SmartSearchError(f"{folder} holds nothing to report on. Name a run in run_dir=.")
    disputes = [dispute for table in tables for dispute in table.disputes]
    data = {"cases": cases.cases, "passages": passages.rows, "disputes": disputes}
    script = (_TEMPLATES / "browser.js").read_text(encoding="utf-8")
    return _template().render(
        name=folder.resolve().name,
        info=run_info.read(folder),
        score_tables=[(table, score_chart(table.rows)) for table in tables],
        curves=curve_charts(runs),
        funnels=list(funnels(folder)),
        rounds=read_rounds(folder),
        agreements=compared,
        audit=audit,
        sources=cases.sources,
        sealed=cases.sealed,
        disputes=disputes,
        data=msgspec.to_builtins(data),
        script=Markup(script),
        # The page's security policy lets only the script with this hash run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.filters["signed"] = signed
    return templates.get_template("report.html")


def _is_report(path: Path) -> bool:
    """Return whether we wrote this file, and so may replace it."""
    with path.open("rb") as file:
        return " · SmartSearch</title>".encode() in file.read(4096)
