"""`judge.grade`: grades each query of some logs, and says what to fix first."""

from collections.abc import Sequence

from judge import (
    Diagnoser,
    Diagnosis,
    Grader,
    Miss,
    ModelJudge,
    grade_in_run,
    make_report,
    misses_in,
    require_fields,
    require_within,
    show_audit,
)
from rewriter import reason_to_discard
from smartsearch.base import say, seeded_sample
from smartsearch.logs import Trace
from stages import _build as build
from stages._config import GradeCommand
from stages._experiment import Experiment
from stages._reporting.page import write_report


def main(experiment: Experiment[GradeCommand]) -> None:
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    logs = build.logs(config, loaded)
    slice_by = require_fields(config.audit.slice_by, logs.traces)
    grader = run.wait(build.prepare_to_judge(config, loaded, config.judge.kind, logs.traces))
    graded = grade_in_run(run, grader, logs.traces)

    # Question files alone give gold answers, and are no request to build an index.
    has_retriever = not config.retriever.is_local or config.retriever.index or config.data.corpus
    misses = misses_in(graded) if has_retriever and config.audit.rewrites else []
    diagnoses = diagnose(experiment, grader, logs.traces, misses) if misses else []

    report = make_report(logs, graded, grader, config.judge.kind, slice_by, diagnoses)
    verdicts_file = report.save(run.folder)
    show_audit(report)
    say(f"Each query's verdict is in {verdicts_file}. The report is {write_report(experiment)}")
    require_within(config.audit.at_most, report, logs)


def diagnose(
    experiment: Experiment[GradeCommand],
    grader: Grader,
    traces: Sequence[Trace],
    misses: Sequence[Miss],
) -> list[Diagnosis]:
    """Try up to `audit.rewrites` of the unanswered queries again, on the user's retriever."""
    config, loaded = experiment.config, experiment.loaded
    build.prepare_search(config, loaded)
    search = build.search_tool(config, loaded)
    rewriter = None
    # Only a judge that is a language model can also rewrite.
    if config.rewriter.kind != "judge" or isinstance(grader.usefulness, ModelJudge):
        rewriter = build.rewriter(config, loaded, (trace.question for trace in traces))
    diagnoser = Diagnoser(grader, search, rewriter.rewrite if rewriter else None, reason_to_discard)

    async def diagnose_item(item: tuple[Miss, Trace]) -> Diagnosis:
        miss, trace = item
        return await diagnoser.diagnose(miss, trace)

    sample = seeded_sample(misses, config.audit.rewrites, config.seed)
    items = {miss.id: (miss, traces[miss.place]) for miss in sample}
    inputs = (grader, search, rewriter)
    records = experiment.run.records(
        "rescues", inputs, Diagnosis, items, diagnose_item, is_whole=lambda record: record.judged
    )
    diagnoses = [record for record in records if record.judged]
    if len(diagnoses) < len(items):
        count = len(items) - len(diagnoses)
        say(f"The judge failed on {count} retried queries. The same command tries again.", "yellow")
    return diagnoses
