"""Fills the report's template. Everything that the page needs is inside it."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from reporting._audit import StoredAudit
from reporting._cases import Cases
from reporting._logs import compare_logs, in_words
from reporting._settings import TrainingSettings
from reporting._training import TrainingCases
from reporting._views import Describer, PassageTable
from smartsearch.base import SmartSearchError
from smartsearch.evaluation import agreements, funnels, score_tables, signed
from smartsearch.records import Question
from smartsearch.runs import our_path, read_report, read_rounds, write_whole

_TEMPLATES = Path(__file__).with_name("templates")


def write_report(
    folder: str | Path,
    compared: Sequence[str | Path] = (),
    *,
    questions: Iterable[Question] = (),
    size: int = 2000,
    split: str = "eval",
    show_sealed: bool = False,
    command: str = "",
    training: TrainingSettings | None = None,
    judged_by_evidence: bool = False,
) -> Path:
    """Write `report.html` in the folder of a run or of an audit, and return its path.

    `compared` are other runs, whose scores stand beside this one's. `questions` give the gold
    answers. A stage with more than `size` trajectories shows a sample of them.
    The other arguments are what `smartsearch report` takes from a run's config.
    """
    folder = Path(folder)
    runs = runs_to_compare(folder, compared)
    audit = StoredAudit(folder)

    describer = Describer(questions, judged_by_evidence)
    cases = Cases(folder, describer, size)
    cases.add(*audit.cases(size, describer.passages))
    TrainingCases(folder, describer, training).add_to(cases)
    cases.add_evaluations(split, show_sealed)

    page = _render(folder, command, runs, audit, cases, describer.passages)
    path = our_path(folder / "report.html", _is_report)
    write_whole(path, [page.encode()])
    return path


def runs_to_compare(folder: Path, named: Sequence[str | Path]) -> dict[str, Path]:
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
    command: str,
    runs: Mapping[str, Path],
    audit: StoredAudit,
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
    scripts = ["tables.js", "case.js", "browser.js"] if cases.cases else ["tables.js"]
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in scripts)
    return _template().render(
        name=folder.resolve().name,
        command=command,
        score_tables=[(table, score_chart(table.rows)) for table in tables],
        curves=curve_charts(runs),
        funnels=list(funnels(folder)),
        rounds=read_rounds(folder),
        agreements=compared,
        audit=audit.summary,
        ungraded=sum(not row.has_graded_search for row in audit.trajectories),
        unlisted=audit.unlisted,
        logs=list(audit.log_names.values()),
        log_comparisons=compare_logs(audit.trajectories, audit.log_names),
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
    templates.filters["in_words"] = in_words
    return templates.get_template("report.html")


def _is_report(path: Path) -> bool:
    """Return whether we wrote this file, and so may replace it."""
    with path.open("rb") as file:
        return " · SmartSearch</title>".encode() in file.read(4096)
