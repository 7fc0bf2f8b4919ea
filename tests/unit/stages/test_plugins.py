import asyncio
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from smartsearch.base import digest
from stages.agent import SearchAgent

from support import harnessing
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


OWN_PARTS = """
class Tower:
    async def rewrite(self, trajectory, bad_round, explanation):
        return "the tower"
"""


def test_a_config_names_a_users_tool_rewriter_and_advantage(project, careless_model):
    folder, settings = project
    (folder / "own_parts.py").write_text(OWN_PARTS)
    own = (
        *("rewriter=custom", "rewriter.custom._target_=own_parts.Tower"),
        *("+rl.advantage._target_=own_credit.QueryCredit", "+rl.advantage.size=2"),
    )
    built, model = built_and_model(careless_model, *settings, *own, "agent.temperature=0.05")
    rollouts = built.rollouts(model)
    group = asyncio.run(rollouts.group(QUESTIONS[0], 1))
    assert {repair.query for repair in group.repairs} == {"the tower"}
    bonuses = [round(search - answer) for search, answer in rollouts.advantage(group)]
    assert bonuses == [2 if member.verdicts[0].good else -2 for member in group.members]

    armed, _ = built_and_model(careless_model, *settings, "+tools.a._target_=own_tool.subtract")
    assert [tool.spec.name for tool in armed.agent(None).tools] == ["search", "subtract"]
    assert digest(armed.method().cache_key) != digest(built.method().cache_key)


@pytest.mark.parametrize("harness", ["harness=plain", "harness.termination=true"])
def test_an_endpoint_calls_a_users_tool(project, server, harness):
    def respond(body):
        if found := harnessing.results(body):
            return harnessing.answering(found[0])
        assert harnessing.tools(body) == ["search", "subtract"]
        return harnessing.calling(harnessing.call("subtract", {"first": 9, "second": 2}))

    server.respond = respond
    tool = "+tools.minus._target_=own_tool.subtract"
    with SearchAgent(*project[1], *server.settings("policy"), harness, tool) as agent:
        assert agent.ask("What is left?").answer == "7"


GUEST = """
import csv, gc, logging, sys, torch, hydra
from hydra.core.global_hydra import GlobalHydra

def state():
    products = torch._C._dispatch_dump("aten::mm") + torch._C._dispatch_dump("aten::addmm")
    loggers = logging.root.handlers[:], logging.getLogger("smartsearch").level
    process = gc.isenabled(), gc.get_threshold(), csv.field_size_limit(), sys.stdout.errors
    sources = GlobalHydra.instance().config_loader().get_sources()
    return products, loggers, process, [source.path for source in sources]

hydra.initialize(version_base="1.3")
before = state()
import judge, rewriter, smartsearch.train, stages.agent
with stages.agent.SearchAgent(*sys.argv[1:]) as agent:
    assert agent.ask("Riddle 1?").answer
assert state() == before
from transformers import utils
assert utils.is_sklearn_available() and utils.is_scipy_available()
"""


def test_the_library_changes_nothing_for_the_whole_process(careless_model, tmp_path):
    (tmp_path / "c.csv").write_text("title,text\nGarden,The garden plays the tuba.\n")
    settings = (
        "+exp=quickstart",
        "retriever=bm25",
        "data.corpus=c.csv",
        f"model.path={careless_model}",
    )
    command = [sys.executable, "-c", GUEST, *settings]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
