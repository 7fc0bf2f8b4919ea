"""`judge.audit`, as it is called from Python."""

import asyncio
import runpy
import sys
from pathlib import Path

import msgspec
import pytest

import judge
from smartsearch.base import OutageError, SmartSearchError
from smartsearch.logs import read_logs
from smartsearch.records import Aspect, Verdict

from support import logs
from support.commands import read_json, read_json_lines
from support.records import FILM, PILOT, POET, QUESTION, rounds, searched, write_rows

SEARCHES = (("who directed", FILM), ("again", FILM), ("known", POET), ("mountain", PILOT))
STATUSES = ["good", "repeated", "needless", "unanswered"]


class OwnJudge:
    async def assess(self, question, rounds):
        if rounds[-1].query == "outage":
            raise OutageError("The judge is down.")
        useful = rounds[-1].query == "who directed"
        return judge.Assessment(useful, float(useful))

    async def explain(self, question, rounds):
        return "Needless: known." if rounds[-1].query == "known" else "Unanswered: absent."


GRADER = judge.Grader(OwnJudge())


@pytest.fixture
def log(tmp_path):
    return write_rows(tmp_path / "log.jsonl", logs.chat(searches=SEARCHES))


def test_any_form_of_logs_gives_one_report_and_leaves_no_trace(log, tmp_path, monkeypatch, capfd):
    async def in_a_loop():
        return judge.audit(log, GRADER)

    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    report = asyncio.run(in_a_loop())
    assert [finding.status for finding in report.findings] == STATUSES
    assert (report.queries, report.good, report.wasted) == (4, 1, 3)
    for form in (str(log), Path(log), [log], read_logs(log)):
        assert judge.audit(form, grader=GRADER) == report
    assert set(tmp_path.rglob("*")) == before
    assert capfd.readouterr() == ("", "")


def test_a_folder_gets_the_report_as_files(log, tmp_path):
    other = write_rows(tmp_path / "other.jsonl", *[logs.chat(searches=SEARCHES[:1])] * 70)
    report = judge.audit([log, other], GRADER, tmp_path / "audit", slice_by=["log"])
    assert [(entry.queries, entry.bad) for entry in report.slices] == [(4, 0.75), (70, 0)]
    fields = msgspec.json.decode(msgspec.json.encode(report))
    assert fields.pop("audited") == read_json_lines(tmp_path / "audit/trajectories.jsonl")
    assert fields.pop("findings") == read_json_lines(tmp_path / "audit/verdicts.jsonl")
    assert fields.pop("failures") == []
    assert fields == read_json(tmp_path / "audit/summary.json")


def test_an_outage_leaves_a_query_unjudged(tmp_path):
    log = write_rows(tmp_path / "log.jsonl", logs.chat(searches=[("outage", POET), SEARCHES[0]]))
    assert [f.status for f in judge.audit(log, GRADER).findings] == ["unjudged", "good"]


def test_what_cannot_be_audited_is_refused(log, tmp_path):
    with pytest.raises(SmartSearchError, match="No log has the field 'colour'"):
        judge.audit(log, GRADER, slice_by=["colour"])
    with pytest.raises(SmartSearchError, match="tool_names"):
        judge.audit(write_rows(tmp_path / "wiki.jsonl", logs.chat("wiki", "topic")), GRADER)


@pytest.mark.parametrize(
    ("needed", "explanation", "expected"),
    [
        (None, "**needless**, as it was known.", True),
        (None, "Earlier searches had returned these. Needless: known.", True),
        (None, "Unanswered: it was not needless.", False),
        (Aspect(True), "Needless: known.", False),
        (Aspect(False), "", True),
    ],
)
def test_a_round_is_needless_by_its_verdict_or_else_its_reason(needed, explanation, expected):
    verdict = Verdict(novel=True, repeated=0, useful=False, needed=needed)
    asked = GRADER.is_needless(QUESTION, rounds(searched("known", POET)), verdict, explanation)
    assert asyncio.run(asked) is expected


def test_the_example_runs_with_the_default_judge(log, monkeypatch, capsys):
    example = str(Path(__file__).parents[3] / "examples/audit_logs.py")
    monkeypatch.setattr(sys, "argv", [example, str(log)])
    runpy.run_path(example, run_name="__main__")
    printed, errors = capsys.readouterr()
    assert not errors
    assert "of 4 queries were good." in printed
    assert "repeated: again" in printed
