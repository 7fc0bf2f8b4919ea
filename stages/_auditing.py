"""`smartsearch grade`: grades each query of some logs, and says what to fix first."""

from collections.abc import Sequence

from judge import (
    Diagnoser,
    Grader,
    ModelJudge,
    grade_in_run,
    make_report,
    misses_in,
    require_fields,
    require_questions,
    require_within,
    save_unread,
    show_audit,
    show_example,
)
from rewriter import reason_to_discard
from smartsearch.base import say, seeded_sample
from smartsearch.logs import Trace
from stages import _build as build
from stages._config import GradeCommand
from stages._experiment import Experiment
from stages._loaded import Loaded
from stages.report import write_report


def main(experiment: Experiment[GradeCommand]) -> None:
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    logs = build.logs(config, loaded)
    show_example(logs.traces)
    unread_file = save_unread(logs, run.folder)
    if unread_file:
        say(f"Each part that was not read is listed in {unread_file}")
    if not config.audit.allow_empty_questions:
        require_questions(logs.traces)
    slice_by = require_fields(config.audit.slice_by, logs.traces)
    grader = run.wait(build.prepare_to_judge(config, loaded, config.judge.kind, logs.traces))
    graded = grade_in_run(run, grader, logs.traces)

    # Question files alone give gold answers, and are no request to build an index.
    has_retriever = not config.retriever.is_local or config.retriever.index or config.data.corpus
    misses = misses_in(graded) if has_retriever and config.audit.rewrites else []
    diagnoses = []
    if misses:
        diagnoser = make_diagnoser(config, loaded, grader, logs.traces)
        sample = seeded_sample(misses, config.audit.rewrites, config.seed)
        diagnoses = diagnoser.diagnose_all(run, sample, logs.traces)

    report = make_report(logs, graded, grader, config.judge.kind, slice_by, diagnoses)
    verdicts_file = report.save(run.folder)
    show_audit(report)
    say(f"Each query's verdict is in {verdicts_file}. The report is {write_report(experiment)}")
    require_within(config.audit.at_most, report, logs)


def make_diagnoser(
    config: GradeCommand, loaded: Loaded, grader: Grader, traces: Sequence[Trace]
) -> Diagnoser:
    """Build the part that tries unanswered queries again, on the user's retriever."""
    build.prepare_search(config, loaded)
    search = build.search_tool(config, loaded)
    rewriter = None
    # Only a judge that is a language model can also rewrite.
    if config.rewriter.kind != "judge" or isinstance(grader.usefulness, ModelJudge):
        rewriter = build.rewriter(config, loaded, (trace.question for trace in traces))
    return Diagnoser(grader, search, rewriter, reason_to_discard)
