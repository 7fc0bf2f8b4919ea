import asyncio
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import built_and_model, read_json, refusal, run
from support.riddles import QUESTIONS

EXAMPLES = Path(__file__).parents[3] / "examples"
HEAVY = {"torch", "transformers", "verl", "trl", "ray", "sklearn", "matplotlib", "faiss"}
COMMANDS = [
    f"{path.parent.name}.{path.stem}"
    for path in sorted(Path(__file__).parents[3].glob("*/*.py"))
    if path.parent.name in ("stages", "judge") and "run_command(" in path.read_text()
]


@pytest.fixture
def project(riddle_settings, tmp_path, monkeypatch):
    """A user's folder, and the overrides that run their experiment on the riddles."""
    folder = shutil.copytree(EXAMPLES, tmp_path / "mine")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "plugins", raising=False)
    theirs = ("+exp=", "retriever=")
    return folder, ["+exp=mine", *(s for s in riddle_settings if not s.startswith(theirs))]


def test_a_users_retriever_judge_and_reward_make_the_groups(project, careless_model):
    built, model = built_and_model(careless_model, *project[1], "agent.temperature=0.05")
    group = asyncio.run(built.rollouts(model).group(QUESTIONS[0], 1))
    totals = {
        m.trajectory.answer: r.total for m, r in zip(group.members, group.rewards, strict=True)
    }
    assert totals == pytest.approx({"tuba": 0.08, "harp": 1.08})
    assert group.repairs[0].explanation == "Unanswered: no result holds the answer."


def test_an_edit_of_the_plugin_redoes_the_steps_that_used_it(project, careless_model):
    folder, settings = project
    settings = (*settings, f"model.path={careless_model}")
    run("stages.evaluate", *settings)
    source = folder / "plugins.py"
    before = read_json(folder / "runs/mine/metrics.json")
    source.write_text(source.read_text().replace("-hit.score", "hit.score"))
    run("stages.evaluate", *settings)
    after = read_json(folder / "runs/mine/metrics.json")
    (name,) = (name for name in before if name not in ("constant", "teacher"))
    assert (before[name]["coverage"], after[name]["coverage"]) == (0, 1)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("retriever.custom._target_=plugins.Absent", "retriever.custom: .*plugins.Absent"),
        ("judge.custom._target_=builtins.dict", r"judge.custom gave {}, which has no `assess`"),
        ("+reward.custom.prize=1", "(?s)reward.custom: .*prize"),
    ],
)
def test_a_wrong_plugin_is_found_before_any_work(project, careless_model, override, message):
    printed = refusal("stages.check", *project[1], f"model.path={careless_model}", override)
    assert re.search(message, printed), printed


def test_the_library_and_every_command_import_nothing_heavy():
    code = f"import sys, stages.agent, {', '.join(COMMANDS)}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert len(COMMANDS) > 15
    assert not HEAVY.intersection(loaded.stdout.split())
