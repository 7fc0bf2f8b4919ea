import sys
from contextlib import closing

import pytest
from msgspec.structs import replace

from judge import RewardRule
from smartsearch.base import SmartSearchError
from smartsearch.records import Group
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._run import Run
from smartsearch.train import _jobs as jobs
from smartsearch.train._checkpoints import Checkpoints, group_key
from smartsearch.train._launch import Destination, supervise, train_model
from smartsearch.train._rl_metrics import describe_groups, describe_validation, find_collapse

from support.records import GOOD, QUESTION, REPEATED, UNJUDGED, USELESS, graded


def named(member, name, parent=None):
    return replace(member, trajectory=replace(member.trajectory, id=name, parent_id=parent))


def group(*members):
    return Group(1, members, tuple(map(RewardRule(), members)), ())


def test_the_figures_of_a_step():
    mended = group(
        named(graded(False, GOOD, USELESS), "a"),
        named(graded(True, GOOD, GOOD), "b", parent="a"),
        named(graded(True, GOOD, UNJUDGED), "c"),
        named(graded(False, GOOD, GOOD), "d", parent="c"),
    )
    silent = group(*(named(graded(False, valid_format=False), name) for name in "ef"))
    assert describe_groups([mended, silent]) == pytest.approx(
        {
            "reward/total": 2.6 / 6,
            "reward/outcome": 2 / 6,
            "reward/process": 0.2 / 6,
            "reward/format": 0.4 / 6,
            "reward/aims": 0,
            "rollouts/correct": 0.25,
            "rollouts/valid_format": 0.5,
            "rollouts/searching": 0.5,
            "rollouts/searches": 1,
            "rollouts/good_query_rate": 2 / 3,
            "rollouts/good_query_rate_when_wrong": 0.5,
            "rollouts/unjudged_rate": 0.25,
            "groups/refills": 0,
            "groups/no_signal": 0.5,
            "groups/branch_win_rate": 0.5,
        }
    )


def test_the_figures_of_a_validation():
    questions = [replace(QUESTION, answers=(answer,)) for answer in ("x", "x y z")]
    results = [graded(True, GOOD, REPEATED), graded(True, GOOD, GOOD, UNJUDGED)]
    assert describe_validation(questions, results) == {
        "valid/em": 0.5,
        "valid/f1": 0.75,
        "valid/accuracy": 1,
        "valid/searches": 2.5,
        "valid/good_query_rate": 0.75,
        "valid/valid_format": 1,
    }
    unjudged = describe_validation([QUESTION], [graded(True, UNJUDGED, REPEATED)])
    assert "valid/good_query_rate" not in unjudged


@pytest.mark.parametrize(
    ("formats", "searching", "cause"),
    [
        ([0.9, 0.9, 0.2, 0.1], [1, 1, 1, 1], "valid format fell from 0.90 to 0.10"),
        ([1, 1, 1, 1], [0.8, 0.8, 0.3, 0], "searching fell from 0.80 to 0.00"),
        ([0.9, 0.1, 0.9, 0.1], [1, 1, 1, 1], None),
        ([0, 0, 0, 0], [0, 0, 0, 0], None),
        ([0, 0.018, 0, 0], [1, 1, 1, 1], None),
        ([1, 1, 1, 1], [0.05, 0.1, 0, 0], None),
        ([1, 0], [1, 0], None),
    ],
)
def test_a_collapse_is_a_lasting_fall(formats, searching, cause):
    history = [
        {"rollouts/valid_format": valid, "rollouts/searching": searched}
        for valid, searched in zip(formats, searching, strict=True)
    ]
    found = find_collapse(history, steps=2, ratio=0.5)
    assert found.endswith(cause) if cause else found is None


def take_step(folder, step, score=None, saved=True):
    RecordFile(folder / jobs.GROUPS, Group).append(group_key(step, "q"), Group(step, (), (), ()))
    (folder / jobs.CHECKPOINTS / f"global_step_{step}").mkdir(parents=True)
    jobs.add_to_history(folder, step, {"loss": 1})
    if saved:
        Checkpoints(folder).add(step, score)


def steps_on_disk(folder):
    return sorted(int(path.name[-1]) for path in (folder / jobs.CHECKPOINTS).iterdir())


def test_the_best_the_last_good_and_the_last_checkpoint_are_kept(tmp_path):
    for step, score in enumerate([0.2, 0.6, 0.5, 0.4, 0.1], start=1):
        Checkpoints(tmp_path).trust_last()
        take_step(tmp_path, step, score)
    assert (steps_on_disk(tmp_path), Checkpoints(tmp_path).kept.best) == ([2, 4, 5], 2)
    Checkpoints(tmp_path).fall_back()
    assert (steps_on_disk(tmp_path), Checkpoints(tmp_path).kept.last) == ([2, 4], 4)


def test_a_resume_forgets_what_came_after_the_last_whole_checkpoint(tmp_path):
    for step in (1, 2, 3):
        take_step(tmp_path, step, saved=step == 2 or step == 1)
    Checkpoints(tmp_path).rewind()
    assert steps_on_disk(tmp_path) == [2]
    assert [row["step"] for row in jobs.read_history(tmp_path)] == [1, 2]
    assert len((tmp_path / jobs.GROUPS).read_text().splitlines()) == 2


def test_a_trainer_that_exits_0_early_has_failed(tmp_path):
    take_step(tmp_path, 1)
    Checkpoints(tmp_path).trust_last()
    with pytest.raises(SmartSearchError, match=r"(?s)after 1 of 3 steps.*global_step_1 \(step 1\)"):
        supervise("sft", [sys.executable, "-c", ""], tmp_path, 3, {})


def test_new_settings_delete_neither_a_model_nor_a_checkpoint(tmp_path):
    def export(text):
        def train(folder):
            (folder / jobs.EXPORT).mkdir()
            (folder / jobs.EXPORT / "weights").write_text(text)

        return train

    def crash(folder):
        take_step(folder, 1)
        raise KeyboardInterrupt

    with closing(Run(tmp_path)) as run:
        train_model(Destination(run, "sft"), "first", export("first"))
        with pytest.raises(KeyboardInterrupt):
            train_model(Destination(run, "sft"), "second", crash)
        assert (tmp_path / "sft/model/weights").read_text() == "first"
        assert (
            train_model(Destination(run, "sft"), "third", export("third")) / "weights"
        ).read_text() == "third"
    assert [path.read_text() for path in tmp_path.glob("sft/model-*/weights")] == ["first"]
    assert len(list(tmp_path.glob("sft/training-*/checkpoints/global_step_1"))) == 1
