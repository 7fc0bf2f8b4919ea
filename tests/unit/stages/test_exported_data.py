import json

import pytest
from msgspec.structs import replace

from judge._decisions import Decisions
from smartsearch.records import ContextReset, Graded, Note, Repair, Repaired
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._step import CachedStep
from smartsearch.train._datasets import _openai_sft, _trl_sft
from stages._cli.loading import load_config
from stages.export import export_data

from support.commands import attempt, read_json_lines
from support.records import FILM, GOOD, PILOT, POET, USELESS, searched, trajectory

START = searched("tide", FILM)


def store(path, **records):
    CachedStep(path, None).mark(path)
    for key, record in records.items():
        RecordFile(path / "records.jsonl", object).append(key, record)


def exported(run):
    files = export_data(run, load_config("export", []).dpo)
    return {path.stem: read_json_lines(path) for path, _ in files}


def test_a_masked_turn_is_context_and_a_dropped_trajectory_is_left_out(tmp_path):
    kept = trajectory(START, searched("Moss", PILOT), searched("poet Moss", POET), answer="Elmford")
    graded = Graded(kept, True, (GOOD, USELESS, GOOD))
    store(
        tmp_path / "sft/demonstrations",
        t=graded,
        u=replace(graded, trajectory=replace(kept, id="u")),
    )
    Decisions({"u": "with a wrong answer"}, {"t": [1]}).save(tmp_path)
    (tmp_path / "export").mkdir()
    files = exported(tmp_path)
    assert not list((tmp_path / "export").iterdir())

    (row,) = files["sft.openai"]
    assert [m["weight"] for m in row["messages"] if m["role"] == "assistant"] == [1, 0, 1, 1]
    assert row["messages"][2]["tool_calls"][0]["function"]["arguments"] == '{"query": "tide"}'
    assert row["messages"][2]["tool_calls"][0]["id"] == row["messages"][3]["tool_call_id"]
    assert [len(row["prompt"]) for row in files["sft.trl"]] == [2, 6, 8]
    assert files["sft.trl"][-1]["completion"][0]["content"].endswith("<answer>Elmford</answer>")


def test_a_pair_is_the_two_turns_at_its_fork(tmp_path):
    original = Graded(
        trajectory(START, searched("Moss", PILOT), answer="Oakby"), False, (GOOD, USELESS)
    )
    mended = replace(trajectory(START, searched("poet Moss", POET), answer="Elmford"), fork=1)
    repair = Repair("t", 1, "", "poet Moss", branch=Graded(mended, True, (GOOD, GOOD)))
    store(tmp_path / "dpo/rollouts", t=[Repaired(original, (repair,))])
    files = exported(tmp_path)
    (ours,), (theirs,) = files["dpo.trl"], files["dpo.openai"]
    assert [m["role"] for m in theirs["input"]["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
    ]
    sides = (
        ours["chosen"],
        ours["rejected"],
        theirs["preferred_output"],
        theirs["non_preferred_output"],
    )
    assert [turn["tool_calls"][0]["function"]["arguments"] for (turn,) in sides] == [
        *({"query": "poet Moss"}, {"query": "Moss"}),
        *('{"query": "poet Moss"}', '{"query": "Moss"}'),
    ]


def test_each_context_is_a_row_of_its_own():
    steps = (searched("first", FILM), ContextReset(carries=True), Note("So far."))
    done = trajectory(*steps, searched("second", POET), answer="Elmford")
    rows = [str(row["messages"]) for row in _openai_sft(done, [])]
    assert [("first" in row, "So far." in row) for row in rows] == [(True, False), (False, True)]
    assert [len(row["prompt"]) for row in _trl_sft(done, [])] == [2, 3, 5]


@pytest.mark.parametrize("decisions", ["missing", "of other demonstrations", "with no hash"])
def test_demonstrations_that_were_never_screened_are_not_exported(tmp_path, decisions):
    right = Graded(trajectory(START, answer="Elmford"), True, (GOOD,))
    store(tmp_path / "sft/demonstrations", t=right)
    if decisions == "of other demonstrations":
        Decisions().save(tmp_path)
    elif decisions == "with no hash":
        stored = {"format": 1, "dropped": {}, "masked": {}}
        (tmp_path / "sft/decisions.json").write_text(json.dumps(stored))
    store(tmp_path / "sft/demonstrations", t=replace(right, correct=False))
    done = attempt("stages.export", f"run_dir={tmp_path}")
    assert "its screening did not finish" in done.stdout
    assert done.returncode == 1
    assert not list(tmp_path.glob("export/sft*"))
