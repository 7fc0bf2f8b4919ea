"""Labels stay with their rounds when a log rolls."""

import csv
import io

import pytest

from judge._matching import Catalogue
from judge._sheets import blind, read_sheet, write_sheet
from smartsearch.logs import read_logs
from smartsearch.records import Passage

from support import logs
from support.commands import read_json, refusal, run
from support.endpoints import completion
from support.records import write_rows


def write_log(folder, numbers, **fields):
    """All samples ask the same, and only their results differ. Every third one is sound."""
    found = (Passage("p", "Café Łódź", f"{'feeble' if n % 3 else 'sound'} {n}") for n in numbers)
    rows = (logs.chat(searches=[("=which café", passage)]) | fields for passage in found)
    return write_rows(folder / "log.jsonl", *rows)


def fill(log, name, by_place=False, columns=None, encoding="utf-8"):
    """A filled sheet. With `by_place` its names are from the log's ids, as they once were."""
    traces = read_logs(log).traces
    rows = list(csv.DictReader(io.StringIO(write_sheet(traces).decode("utf-8-sig"))))
    for row, trace in zip(rows, traces, strict=True):
        row["useful"] = "sound" in row["results"]
        row["trajectory"] = blind(trace.trajectory.id) if by_place else row["trajectory"]
    with (log.parent / name).open("w", newline="", encoding=encoding, errors="replace") as file:
        writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return log.parent / name


BARE = ["trajectory", "round", "useful"]


@pytest.mark.parametrize("fields", [{}, {"id": "shared"}])
@pytest.mark.parametrize(
    "saved", [{}, {"columns": BARE}, {"by_place": True}, {"by_place": True, "encoding": "cp1252"}]
)
def test_labels_follow_their_rounds(saved, fields, tmp_path):
    sheet = fill(write_log(tmp_path, range(12), **fields), "a.csv", **saved)
    rolled = read_logs(write_log(tmp_path, range(4, 16), **fields))
    ratings, missing = Catalogue(rolled).match(read_sheet(sheet))
    found = [ratings.get((blind(trace.trajectory.id), 1)) for trace in rolled.traces]
    expected = [n % 3 == 0 for n in range(4, 12)] + [None] * 4
    assert ([rating and rating.useful for rating in found], len(missing)) == (expected, 4)


def test_a_sheet_that_fits_several_trajectories_is_matched_to_none(tmp_path):
    log = write_log(tmp_path, range(3))
    sheet = fill(log, "a.csv", by_place=True, columns=[*BARE, "query"])
    assert len(Catalogue(read_logs(log)).match(read_sheet(sheet))[1]) == 3


def test_sheets_from_before_and_after_a_roll_agree(server, tmp_path):
    first = fill(write_log(tmp_path, range(12)), "a.csv", by_place=True)
    log = write_log(tmp_path, range(4, 16))
    second = fill(log, "b.csv", by_place=True)
    settings = (f"run_dir={tmp_path}", "min_kappa=1", *server.settings("judge"))
    run("judge.agreement", *settings, f"sheets=[{first},{second}]")
    assert [pair["n"] for pair in read_json(tmp_path / "agreement.json")["pairs"]] == [8]

    server.respond = lambda body: completion("No" if "feeble" in str(body) else "Yes")
    settings += (f"traces={log}",)
    assert "4 trajectories" in run("judge.agreement", *settings, f"sheets=[{first}]")
    bare = fill(log, "c.csv", by_place=True, columns=BARE)
    assert "may have shifted" in refusal("judge.agreement", *settings, f"sheets=[{bare}]")
