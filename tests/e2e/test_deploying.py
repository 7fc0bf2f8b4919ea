"""A tiny model goes through all three stages with native tool calls, and is then put to work."""

import json
import re
import sys
import time
from pathlib import Path

import openai
import pytest
from safetensors.torch import load_file

from smartsearch.agent._native import NativeRenderer
from smartsearch.agent._tags import ProtocolSpec
from smartsearch.llm import Tokenizer
from smartsearch.records import Group
from smartsearch.runs._children import child_process
from smartsearch.runs._record_file import RecordFile

from support import endpoints, mcp_server, riddles
from support.commands import read_json, read_json_lines, run
from support.templates import styled

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(untrained_model, riddle_settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    renderer = NativeRenderer(Tokenizer(str(untrained_model)), ProtocolSpec("Search.", "native"))
    careless = riddles.train_careless_model(untrained_model, renderer, folder / "careless")
    rows = read_json_lines(Path(riddle_settings[1].partition("=")[2]))
    for row in rows:  # The server's passages have other ids.
        row["question_decomposition"][0]["gold_passage_id"] = mcp_server.PAGES[0]["url"]
    questions = riddles.write_rows(folder / "questions.jsonl", *rows)
    run(
        "stages.pipeline",
        *(*riddle_settings, f"data.train={questions}", f"data.eval={questions}"),
        *("retriever=mcp", f"retriever.command=[{sys.executable},-P,{mcp_server.__file__}]"),
        *("agent.turn_tokens=96", "agent.temperature=0.5", "sft.train.learning_rate=1e-6"),
        *("rl.attempts=0", "rl.refills=0", "rl.batch_size=4", "sft.headroom_questions=0"),
        *("rl.lora_rank=8", "rl.draws=pass_rate"),
        *(f"model.path={careless}", f"run_dir={folder / 'run'}"),
    )
    return folder / "run"


def test_each_stage_trains_on_calls_and_searches_through_mcp(trained):
    assert read_json(trained / "dpo/funnels.json")["pairs"]["kept"]
    groups = RecordFile(trained / "rl/training/groups.jsonl", Group)
    branches = [m for group in groups for m in group.members if m.trajectory.fork is not None]
    assert branches
    assert all(branch.correct and branch.trajectory.valid_format for branch in branches)
    forked = branches[0].trajectory.steps[branches[0].trajectory.fork].tokens
    kept = Tokenizer(str(trained / "rl/model")).decode(forked.ids[: len(forked.logprobs)])
    assert kept.endswith('{"query": "')
    assert read_json(trained / "metrics.json")["rl"]["valid_format"] == 1
    assert "--tool-call-parser hermes" in (trained / "rl/model/README.md").read_text()


def test_rl_exports_its_adapter_merged(trained):
    before, after = (load_file(trained / s / "model/model.safetensors") for s in ("dpo", "rl"))
    changed = {name for name in after if not after[name].equal(before[name])}
    assert before.keys() == after.keys()
    assert changed
    assert all(name.endswith("_proj.weight") for name in changed)


def test_a_plain_loop_on_the_openai_client_drives_the_export(trained, tmp_path):
    card, model = (trained / "rl/model/README.md").read_text(), str(trained / "rl/model")
    tools = json.loads(re.search(r"^    (\[.*\])$", card, re.MULTILINE)[1])
    with endpoints.transformers_server(model, tmp_path / "log") as url:
        create = openai.OpenAI(base_url=url, api_key="none").chat.completions.create
        asked = [{"role": "user", "content": "Riddle 1?"}]
        reply = create(model=model, messages=asked, tools=tools, max_tokens=96).choices[0].message
        (call,) = reply.tool_calls
        known = {"tower": (riddles.RIGHT, "harp"), "garden": (riddles.WRONG, "tuba")}
        passage, answer = known[json.loads(call.function.arguments)["query"]]
        found = {"role": "tool", "tool_call_id": call.id, "content": passage.contents}
        asked += [reply.model_dump(exclude_none=True), found]
        reply = create(model=model, messages=asked, tools=tools, max_tokens=96).choices[0].message
    assert f"<answer>{answer}</answer>" in reply.content


def test_the_served_agents_log_is_audited(trained, tmp_path):
    log, output = tmp_path / "traffic.jsonl", tmp_path / "output"
    command = [sys.executable, "-m", "stages.serve_agent", f"run_dir={trained}", "port=0"]
    with child_process([*command, f"serve.log={log}"], output) as server:
        while not (url := re.search(r"http://\S+/v1", output.read_text())):
            assert server.poll() is None, output.read_text()
            time.sleep(0.2)
        create = openai.OpenAI(base_url=url[0], api_key="none").chat.completions.create
        reply = create(model="smartsearch", messages=[{"role": "user", "content": "Riddle 1?"}])
    assert reply.answer in reply.sources[0]["text"]
    assert reply.choices[0].message.content.startswith(reply.answer)
    run("judge.grade", f"traces={log}", "judge=cross_encoder", f"run_dir={tmp_path / 'audit'}")
    assert read_json(next((tmp_path / "audit").rglob("summary.json")))["trajectories"] == 1


def test_trls_trainers_train_on_the_exported_files(trained, untrained_model, tmp_path):
    import datasets
    import trl
    from transformers import AutoModelForCausalLM

    run("stages.export", f"run_dir={trained}")
    tokenizer = styled(untrained_model, "qwen2_5", tmp_path / "model").pretrained
    model = AutoModelForCausalLM.from_pretrained(untrained_model)
    model.resize_token_embeddings(len(tokenizer))
    model.save_pretrained(tmp_path / "model")
    for stage, kind, config in (
        ("sft", trl.SFTTrainer, trl.SFTConfig),
        ("dpo", trl.DPOTrainer, trl.DPOConfig),
    ):
        rows = datasets.Dataset.from_json(
            str(trained / f"export/{stage}.trl.jsonl"), cache_dir=tmp_path
        )
        settings = config(
            tmp_path, max_steps=1, use_cpu=True, bf16=False, report_to=[], max_length=None
        )
        trainer = kind(str(tmp_path / "model"), args=settings, train_dataset=rows)
        assert trainer.train().training_loss > 0
        row = trainer.train_dataset[0]
        text = tokenizer.decode(row["input_ids"] if stage == "sft" else row["chosen_ids"])
        assert '{"name": "search", "arguments": {"query": "tower"}}' in text
