"""Each example, run as its docstring says."""

import ast
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from transformers import AutoTokenizer
from trl.chat_template_utils import qwen3_instruct_2507_chat_template

from smartsearch.agent import TokenSequence
from smartsearch.records import ContextReset, Graded, Group, Note, Reward
from smartsearch.runs._record_file import RecordFile
from smartsearch.train import _jobs as jobs

from support import models
from support.commands import read_json, read_json_lines
from support.records import FILM, GOOD, POET, USELESS, searched, trajectory

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments, cwd):
    command = [sys.executable, str(EXAMPLES / f"{name}.py"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_uses_public_names_alone(path):
    source = path.read_text()
    imports = (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom))
    assert not re.search(r"[. ]_", "\n".join(map(ast.unparse, imports)))


def test_grade_one(tmp_path):
    printed = [line.partition(":")[0] for line in run_example("grade_one", cwd=tmp_path)]
    assert printed == ["good", "repeated", "useless", "reward"]


@pytest.mark.slow
def test_own_tool(untrained_model, tmp_path):
    *_, call, answer = run_example("own_tool", untrained_model, "out", 1e-2, cwd=tmp_path)
    assert (call, answer) == ("subtract {'first': '1871', 'second': '1832'} 39", "39")


def test_own_credit_finds_each_turn_after_a_context_reset(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    from own_credit import QueryCredit

    steps = (searched("first", FILM), ContextReset(True), Note("So far."), searched("again", POET))
    member = Graded(trajectory(*steps, answer="Elmford"), True, (GOOD, USELESS))
    group = Group(1, (member, member), (Reward(1, 0, 0),) * 2, ())
    assert QueryCredit()(group) == [[0.5, -0.5, 0.0]] * 2


@pytest.mark.slow
def test_own_credit(careless_model, riddle_settings, tmp_path):
    corpus, questions = (setting.partition("=")[2] for setting in riddle_settings[:2])
    (model,) = run_example("own_credit", careless_model, corpus, questions, "out", cwd=tmp_path)
    assert (tmp_path / model / "model.safetensors").exists()
    groups = RecordFile(tmp_path / "out/training" / jobs.GROUPS, Group)
    pairs = [pair for g in groups for pair in zip(g.members, g.advantages, strict=True)]
    searching = [(member, credit) for member, credit in pairs if len(credit) == 2]
    assert searching
    for member, (search, answer) in searching:
        assert search - answer == pytest.approx(0.5 if member.verdicts[0].good else -0.5)
    # verl takes these from what it is about to train on.
    (step,) = jobs.read_history(tmp_path / "out/training")
    values = [value for _, credit in pairs for value in credit]
    found = [step["data"][f"critic/advantages/{end}"] for end in ("min", "max")]
    assert found == pytest.approx([min(values), max(values)])


@pytest.mark.slow
def test_with_trl(untrained_model, tmp_path):
    """The model is taught to search in its template's own way, and to be right half of the time."""
    tokenizer = AutoTokenizer.from_pretrained(untrained_model)
    tokenizer.chat_template = qwen3_instruct_2507_chat_template

    def search(query: str) -> str:
        """Finds the passage that best matches a query.

        Args:
            query: What to look for.
        """

    call = {"type": "function", "function": {"name": "search", "arguments": {"query": "Orvane"}}}
    found = read_json_lines(EXAMPLES / "corpus.jsonl")[0]
    messages = [
        {"role": "user", "content": "Who designed the Orvane Lighthouse?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": f'"{found["title"]}"\n{found["text"]}'},
    ]
    encode = partial(tokenizer.apply_chat_template, tools=[search], return_dict=False)
    start = len(encode(messages[:1], add_generation_prompt=True))
    endings = ({"role": "assistant", "content": name} for name in ("Mira Tolland", "Jon"))
    whole = (encode([*messages, ending]) for ending in endings)
    models.fit(
        untrained_model,
        [TokenSequence.completing(i[:start], i[start:]) for i in whole],
        tmp_path / "m",
        600,
    )
    tokenizer.save_pretrained(tmp_path / "m")

    run_example("with_trl", "m", "out", cwd=tmp_path)
    first = read_json(tmp_path / "out/checkpoint-2/trainer_state.json")["log_history"][0]
    assert first["tools/call_frequency"] > 0.5
    assert 0.2 < first["reward"] < 1.1
    assert first["grad_norm"] > 0
