"""Gathers the findings of graded logs into a report, and writes its files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from judge._audit.causes import Cause, Tally, causes_of, heaviest
from judge._audit.diagnosis import Diagnosis
from judge._audit.findings import FORMAT, Finding, failures
from judge._audit.slices import Slice, Slices
from judge._audit.trajectories import TRAJECTORIES, AuditedTrajectory, summarise_trajectory
from judge._faults import BAD_STATUSES
from judge._grader import Grader
from judge._reader import ReaderJudge
from judge._usefulness import CrossEncoderJudge, UsefulnessJudge
from smartsearch.base._parts import key_of
from smartsearch.base._spool import Spool
from smartsearch.base._text import mentions, written_words
from smartsearch.evaluation._answer_judge import F1Threshold
from smartsearch.logs import Logs, Trace
from smartsearch.runs._stored import our_json_path, save_report, write_json_lines

_SHORT_ANSWER_WORDS = 12
_SOURCES_SHOWN = 5
# The figures of docs/results.md. They hold for each judge's default models and threshold.
_AGREEMENT_WITH_PEOPLE = {
    ReaderJudge: (
        "On whether results answer a query, this judge agreed only moderately with people on two "
        "sets in English (kappa 0.43 and 0.45). Trust its `unanswered` most: people agreed with "
        "83% or more of those. It does not read the question, so a vague or pointless query passes "
        "if its results fit it. With judge.second_opinion, a language model takes the unsure ones."
    ),
    CrossEncoderJudge: (
        "On a public set this judge hardly agreed with people on what answers (kappa 0.10)."
    ),
}


class AuditReport(Struct, frozen=True):
    """What an audit found. All but its last three fields is written to `summary.json`."""

    format: int
    judge: str
    trajectories: int
    queries: int  # The graded queries, each of which has one of the next six statuses.
    good: int
    repeated: int
    needless: int
    unanswered: int
    unsure: int  # The judge could not tell, so they count neither as good nor as bad.
    unjudged: int
    failed: int  # Queries that got an error from the tool.
    ambiguous: int  # Queries that mixed up namesakes.
    never_run: int  # Queries with no results in the log.
    unsplit: int  # Queries whose results could not be split into passages.
    checked: int  # Answers that are known to be right or wrong.
    wrong: int
    malformed: list[str]  # Each unreadable row, with its fault.
    left_out: list[str]  # The files that are not logs.
    wasted: int  # Queries that were bad, failed, or came before a wrong answer. None is unsure.
    causes: list[Cause]  # The largest comes first.
    rewritten: dict[str, int]  # How many queries were "tried" again, and how many had each fault.
    unanswerable: list[str]
    sources: dict[str, int]  # How many answers rest on each site.
    years: dict[str, int]
    slices: list[Slice]
    trust: str  # What is known of this judge's agreement with people.
    findings: Sequence[Finding]  # One for each graded query, in the order of the logs.
    failures: Sequence[Finding]  # One for each failed query.
    audited: Sequence[AuditedTrajectory]  # One for each trajectory.

    def count_checkable(self) -> int:
        """Count the trajectories that have a gold answer and a graded search."""
        return sum(bool(each.gold) and each.has_graded_search for each in self.audited)

    def save(self, folder: Path) -> Path:
        """Write the summary, trajectories, verdicts and failures. Return the verdicts' path."""
        summary = asdict(self)
        verdicts_file = our_json_path(folder / "verdicts.jsonl", Finding)
        write_json_lines(verdicts_file, summary.pop("findings"))
        failures_file = our_json_path(folder / "failures.jsonl", Finding)
        if failed := summary.pop("failures"):
            write_json_lines(failures_file, failed)
        else:
            failures_file.unlink(missing_ok=True)
        trajectories_file = our_json_path(folder / TRAJECTORIES, AuditedTrajectory)
        write_json_lines(trajectories_file, summary.pop("audited"))
        save_report(folder / "summary.json", summary)
        return verdicts_file


def make_report(
    logs: Logs,
    graded: Iterable[Sequence[Finding]],
    grader: Grader,
    judge_name: str,
    slice_by: Sequence[str] = (),
    diagnoses: Sequence[Diagnosis] = (),
) -> AuditReport:
    """Sum up each trace's findings. `graded` is read twice, and one trace at a time.

    The report's findings wait on disk once they are many, so memory does not grow with the logs.
    """
    tally = Tally()
    slices = Slices(slice_by)
    all_findings = Spool[Finding]()
    all_failures: list[Finding] = []
    audited = Spool[AuditedTrajectory]()
    for trace, findings in _with_causes(logs.traces, graded, grader, diagnoses):
        tally.add(trace, findings)
        audited.append(summarise_trajectory(trace, findings))
        bad = _count_bad(findings)
        good = sum(finding.status == "good" for finding in findings)
        slices.add(trace.fields, bad, judged=bad + good)
        for finding in findings:
            if finding.status == "failed":
                all_failures.append(finding)
            else:
                all_findings.append(finding)

    counts = tally.counts
    faults = Counter[str](diagnosis.fault or "unsure" for diagnosis in diagnoses)
    return AuditReport(
        format=FORMAT,
        judge=judge_name,
        trajectories=len(logs.traces),
        queries=len(all_findings),
        good=counts["good"],
        repeated=counts["repeated"],
        needless=counts["needless"],
        unanswered=counts["unanswered"],
        unsure=counts["unsure"],
        unjudged=counts["unjudged"],
        failed=counts["failed"],
        ambiguous=counts["ambiguous"],
        never_run=counts["never_run"],
        unsplit=counts["unsplit"],
        checked=counts["checked"],
        wrong=counts["wrong"],
        malformed=logs.malformed,
        left_out=logs.left_out,
        wasted=counts["wasted"],
        causes=tally.ranked_causes(),
        rewritten={"tried": len(diagnoses), **faults},
        unanswerable=tally.unanswerable(),
        sources=dict(tally.sources.most_common(_SOURCES_SHOWN)),
        years=dict(sorted(tally.years.items())),
        slices=list(slices.rows()),
        trust=_trust_in(grader.usefulness),
        findings=all_findings,
        failures=all_failures,
        audited=audited,
    )


def _with_causes(
    traces: Sequence[Trace],
    graded: Iterable[Sequence[Finding]],
    grader: Grader,
    diagnoses: Sequence[Diagnosis],
) -> Iterator[tuple[Trace, list[Finding]]]:
    """Yield each trace with its findings and failed searches, each with its fault and causes."""
    heavy_trajectories, heavy_questions = _find_heaviest(traces, graded)
    diagnosed = {(diagnosis.place, diagnosis.round): diagnosis for diagnosis in diagnoses}
    scores_by_f1 = isinstance(grader.answers, F1Threshold)
    for place, (trace, findings) in enumerate(zip(traces, graded, strict=True)):
        heavy_causes = []
        if trace.trajectory.id in heavy_trajectories:
            heavy_causes.append("heavy")
        if trace.question.id in heavy_questions:
            heavy_causes.append("heavy_question")
        may_be_right = scores_by_f1 and _is_beyond_f1(trace)

        completed = []
        for finding in (*findings, *failures(trace.trajectory)):
            if may_be_right and finding.correct is False:
                finding = replace(finding, correct=None)
            diagnosis = diagnosed.get((place, finding.round))
            if diagnosis and finding.status == "unanswered":
                finding = replace(finding, fault=diagnosis.fault, better_query=diagnosis.query)
            completed.append(replace(finding, causes=causes_of(finding, heavy_causes)))
        yield trace, completed


def _find_heaviest(
    traces: Sequence[Trace], graded: Iterable[Sequence[Finding]]
) -> tuple[set[str], set[str]]:
    """Return the ids of the trajectories, and of the questions, with the most bad queries."""
    by_trajectory = Counter[str]()
    by_question = Counter[str]()
    for trace, findings in zip(traces, graded, strict=True):
        bad = _count_bad(findings)
        by_trajectory[trace.trajectory.id] = bad
        by_question[trace.question.id] += bad
    questions_recur = len(by_question) < len(traces)
    return heaviest(by_trajectory), heaviest(by_question) if questions_recur else set()


def _count_bad(findings: Sequence[Finding]) -> int:
    return sum(finding.status in BAD_STATUSES for finding in findings)


def _is_beyond_f1(trace: Trace) -> bool:
    """Return whether F1 may wrongly fail the answer: it is long, or it overlaps a gold answer."""
    answer = trace.trajectory.answer or ""
    if len(list(written_words(answer))) > _SHORT_ANSWER_WORDS:
        return True
    return any(mentions(answer, gold) or mentions(gold, answer) for gold in trace.question.answers)


def _trust_in(judge: UsefulnessJudge) -> str:
    known = "We have not compared this judge with people."
    for kind, agreement in _AGREEMENT_WITH_PEOPLE.items():
        if type(judge) is kind and key_of(judge) == key_of(kind()):
            known = agreement
    measuring = "`smartsearch agreement` measures it on your own logs."
    return f"Repeats are found by a rule. {known} {measuring}"
