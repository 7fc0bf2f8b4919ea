"""Long checks, outside CI: `scripts/test.sh -m soak`."""

import json
import os
import random
import re
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from smartsearch.records import Group
from smartsearch.runs._record_file import RecordFile
from smartsearch.train import _jobs as jobs
from smartsearch.train._checkpoints import Checkpoints

from support import endpoints
from support.commands import read_json, run

pytestmark = pytest.mark.soak
# Where the kills fall: a file that grows, about how many lines it reaches, and how many kills.
PHASES = [
    (".answers/eval/base.partial/records.jsonl", 24, 1),
    ("sft/demonstrations.partial/records.jsonl", 144, 3),
    ("sft/training.partial/history.jsonl", 100, 3),
    (".answers/eval/sft.partial/records.jsonl", 24, 1),
    ("dpo/rollouts.partial/records.jsonl", 48, 3),
    ("dpo/training.partial/history.jsonl", 40, 3),
    ("rl/attempts/0.partial/records.jsonl", 32, 2),
    ("rl/training.partial/history.jsonl", 12, 4),
]
SETTINGS = [
    *("+exp=tiny", "hardware.precision=fp32", "hardware.micro_batch_size=8", "data.world.eval=24"),
    *("hardware.in_flight=2", "watch.save_every=10", "dpo.questions=48", "dpo.train.epochs=12"),
    *("dpo.train.learning_rate=1e-4", "rl.wave=32", "rl.questions=4", "rl.epochs=6"),
    *("rl.save_every=2", "rl.valid_questions=2", "rewriter=evidence", "judge.cache=false"),
    # A third of this model's rollouts are well formed, so three small steps may have none.
    "watch.collapse_steps=null",
]


def judge_slowly(body):
    """A search is useful when its result's title is named in the query."""
    time.sleep(0.02)
    last = re.findall(r"Search \d+: (.*)\n- ([^:(]*)", body["messages"][-1]["content"])[-1:]
    return endpoints.completion("Yes" if all(t.strip() in query for query, t in last) else "No")


def whole_lines(path):
    with suppress(FileNotFoundError):
        return path.read_bytes().split(b"\n")[:-1]
    return []


def work_to_keep(folder):
    """All records, but of a trainer's only those up to its last checkpoint."""
    kept = {path: whole_lines(path) for path in folder.rglob("records.jsonl")}
    for training in folder.glob("*/training.partial"):
        last = Checkpoints(training).kept.last
        kept[training / jobs.HISTORY] = whole_lines(training / jobs.HISTORY)[:last]
        kept[training / jobs.GROUPS] = whole_lines(training / jobs.GROUPS)[: 2 * last]
    return {folder / str(p.relative_to(folder)).replace(".partial", ""): v for p, v in kept.items()}


def survivors(folder):
    marked = psutil.process_iter(["environ"])
    return [p for p in marked if (p.info["environ"] or {}).get("KILL_TEST") == str(folder)]


def test_twenty_kills_lose_and_double_nothing(untrained_qwen, server, tmp_path):
    server.respond, chance, folder = judge_slowly, random.Random(0), tmp_path / "run"
    settings = [*SETTINGS, *server.settings("judge"), f"model.path={untrained_qwen}"]
    command = [sys.executable, "-m", "stages.pipeline", *settings, f"run_dir={folder}"]
    # Ray's workers would wipe their environment to show a title.
    environment = {**os.environ, "KILL_TEST": str(folder), "SPT_NOENV": "1"}
    moments = [
        (folder / file, line, chance.uniform(0, 0.02))
        for file, lines, kills in PHASES
        for line in sorted(chance.sample(range(1, lines * 3 // 4), kills))
    ]
    assert len(moments) == 20
    seen = []
    for path, line, delay in moments:
        before = whole_lines(path)
        with subprocess.Popen(command, env=environment) as pipeline:
            while len(now := whole_lines(path)) < line or now == before:
                assert pipeline.poll() is None, f"it ended before line {line} of {path}"
                time.sleep(0.005)
            time.sleep(delay)
            pipeline.kill()
        assert any(not survivors(folder) or time.sleep(0.2) for _ in range(100)), survivors(folder)
        seen.append(work_to_keep(folder))

    subprocess.run(command, env=environment, check=True)
    assert not survivors(folder)
    for path, lines in (entry for kept in seen for entry in kept.items()):
        assert whole_lines(path)[: len(lines)] == lines, path
    for path in folder.rglob("records.jsonl"):
        keys = [json.loads(line)["key"] for line in whole_lines(path)]
        assert (
            len(keys)
            == len(set(keys))
            == read_json(path.with_name("step.json"))["result"]["records"]
        )
    planned = {s: read_json(folder / s / "training" / jobs.JOB)["steps"] for s in ("sft", "dpo")}
    planned["rl"] = jobs.RlJob.read(folder / "rl/training").schedule.steps
    for stage, steps in planned.items():
        history = jobs.read_history(folder / stage / "training")
        assert [row["step"] for row in history] == [*range(1, steps + 1)]
    groups = [json.loads(line)["key"] for line in whole_lines(folder / "rl/training" / jobs.GROUPS)]
    assert len(groups) == len(set(groups)) == 24
    assert read_json(folder / "metrics.json")["rl"]["n"] == 24


def test_all_three_stages_train_an_agent_that_opens_pages_and_keeps_notes(tmp_path):
    """Its trajectories have two contexts, each of which verl must train as a row of its own."""
    run(
        *("stages.pipeline", "+exp=lab_tools", f"run_dir={tmp_path}", "rl.questions=16"),
        *("data.world.train=900", "data.world.eval=40", "data.world.hops=3"),
        *(
            "data.world.long_share=0.5",
            "data.world.namesake_share=0.5",
            "teacher.careless_rate=0.5",
        ),
        *("retriever.passage_words=24", "agent.reads=[open]", "agent.context=notes"),
        *("agent.max_searches=12", "agent.response_tokens=300", "dpo.questions=60"),
        "rl.draws=pass_rate",
    )
    groups = RecordFile(tmp_path / "rl/training/groups.jsonl", Group)
    made = [member.trajectory for group in groups for member in group.members]
    assert {call.name for t in made for call, _ in t.exchanges} == {"search", "open", "note"}
    assert read_json(tmp_path / "dpo/funnels.json")["pairs"]["kept"]
    # This model often miscopies the last value, so its queries say more than its answers.
    scores = read_json(tmp_path / "metrics.json")
    assert scores["rl"]["good_query_rate"] > 0.6
    assert scores["rl"]["em"] > scores["constant"]["em"]
