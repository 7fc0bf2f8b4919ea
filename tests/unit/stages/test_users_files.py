"""A run folder may be the user's own folder. Only what SmartSearch made there is ever replaced."""

import pytest

from smartsearch.base import SmartSearchError
from smartsearch.runs._step import CachedStep
from smartsearch.runs._stored import write_json_lines

from support import logs, riddles
from support.commands import read_json, read_json_lines, run
from support.records import write_rows


def plant(folder, *names):
    """Returns a test of whether the files are still as they were."""
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        if not (folder / name).exists():
            (folder / name).write_text('{"mine": 1}\n')
    planted = {name: (folder / name).read_bytes() for name in names}
    return lambda: {name: (folder / name).read_bytes() for name in names} == planted


def test_scoring_and_reporting_keep_them(riddle_settings, tmp_path):
    (tmp_path / "predictions").mkdir()
    mine = "predictions/mine.jsonl"
    others = ("metrics.json", "run.json", "config.yaml", "report.html", "outcomes/predictions.json")
    for answer, em in (("harp", 1), ("tuba", 0)):
        rows = ({"id": question.id, "prediction": answer} for question in riddles.QUESTIONS)
        write_rows(tmp_path / mine, *rows)
        are_kept = plant(tmp_path, mine, "predictions.partial/a", *others)
        settings = (*riddle_settings, f"predictions={mine}", "run_dir=.")
        assert "metrics.smartsearch.json" in run("stages.evaluate", *settings, cwd=tmp_path)
        run("stages.report", "run_dir=.", cwd=tmp_path)
        assert are_kept()
        assert read_json(tmp_path / "metrics.smartsearch.json")["predictions"]["em"] == em


def test_an_audit_keeps_them(server, tmp_path):
    write_rows(tmp_path / "log.jsonl", logs.chat())
    are_kept = plant(tmp_path, "grade/records.jsonl", "verdicts.jsonl", "summary.json")
    run("judge.grade", "traces=log.jsonl", *server.settings("judge"), "run_dir=.", cwd=tmp_path)
    assert are_kept()
    assert len(read_json_lines(tmp_path / "verdicts.smartsearch.jsonl")) == 3


def test_synthesis_keeps_them_and_replaces_its_own(tmp_path):
    are_kept = plant(tmp_path, "train.jsonl", "eval.jsonl", "corpus.jsonl")
    for count in (6, 4):
        settings = ("+exp=quickstart", f"synthesis.questions={count}", "run_dir=.")
        printed = run("stages.synthesize", *settings, cwd=tmp_path)
        assert "data.train=train.smartsearch.jsonl" in printed
        made = [*tmp_path.glob("train.smart*.jsonl"), *tmp_path.glob("eval.smart*.jsonl")]
        assert sum(len(read_json_lines(path)) for path in made) == count
    assert are_kept()


def test_a_models_folder_is_never_made_over_theirs(tmp_path):
    are_kept = plant(tmp_path, "model/weights.bin")
    with pytest.raises(SmartSearchError, match="not made by SmartSearch"):
        CachedStep(tmp_path / "model", "inputs").open()
    assert are_kept()


def test_a_write_that_breaks_off_leaves_the_file_as_it_was(tmp_path):
    def rows():
        yield {"n": 2}
        raise KeyboardInterrupt

    write_json_lines(path := tmp_path / "verdicts.jsonl", [{"n": 1}])
    with pytest.raises(KeyboardInterrupt):
        write_json_lines(path, rows())
    assert (read_json_lines(path), list(tmp_path.iterdir())) == ([{"n": 1}], [path])
