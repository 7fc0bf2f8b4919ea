"""Against vLLM itself, on a CPU platform of our own. `scripts/install_vllm_cpu.sh` installs it."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from transformers import AutoTokenizer

from smartsearch import train
from smartsearch.agent import Limits, Model
from smartsearch.agent._model import Serving
from smartsearch.base import SmartSearchError
from smartsearch.llm import Hardware, SamplingRequest, model_shape
from smartsearch.llm._vllm import VllmServer
from smartsearch.records import Trajectory
from smartsearch.train import _jobs as jobs
from smartsearch.train._verl_settings import overrides
from smartsearch.train._verl_trainer import verl_config

from support import riddles
from support.commands import read_json, run
from support.families import FAMILIES
from support.records import FILM, searched, trajectory

pytestmark = pytest.mark.vllm
FOLDERS = (Path(sys.prefix, "vllm"), Path(__file__).parents[1] / "support/vllm_on_cpu")
SERVED = ("hardware.sampler=vllm", "hardware.precision=fp32")
CROWD = """
import asyncio, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
from smartsearch.agent import Model
from smartsearch.agent._model import Serving
from smartsearch.llm import Hardware, SamplingRequest

hardware = Hardware(sampler="vllm", precision="fp32", ranks=2, sampler_batch_size=256)
model = Model(sys.argv[1], hardware, serving=Serving(logs=pathlib.Path(sys.argv[2])))

async def main():
    asked = (SamplingRequest((5, 6, n % 800), 2, 1.0, seed=n, session=str(n)) for n in range(1536))
    ends = await asyncio.gather(*map(model.sample, asked), return_exceptions=True)
    print("failed:", [end for end in ends if isinstance(end, BaseException)][:3])
    server = model._sampler.complete.__self__
    print("before:", (await server._client.get("/metrics")).text)
    await asyncio.gather(*map(model.sample, [SamplingRequest((5,), 1, session="one")] * 50))
    print("after:", (await server._client.get("/metrics")).text)

asyncio.run(main())
model.unload()
"""


@pytest.fixture(autouse=True)
def _with_vllm(monkeypatch):
    assert FOLDERS[0].is_dir(), "Run scripts/install_vllm_cpu.sh."
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, FOLDERS)))


def test_it_samples_as_the_local_sampler_does_and_its_death_is_told(careless_model, tmp_path):
    # Where a tag is a special token, vLLM by default hides it from its own stop strings.
    folder, local = tmp_path / "model", Model(careless_model, Hardware(precision="fp32"))
    prompt = tuple(local.renderer.context(Trajectory.start(riddles.QUESTIONS[0], "t")).ids)
    written = asyncio.run(local.sample(SamplingRequest(prompt, 40, stop=("</search>",))))
    special = local.tokenizer.pretrained.convert_ids_to_tokens(written.ids[0])
    folder.mkdir()
    for name in ("config.json", "model.safetensors", "generation_config.json"):
        (folder / name).write_bytes((careless_model / name).read_bytes())
    AutoTokenizer.from_pretrained(careless_model, sep_token=special).save_pretrained(folder)
    served = Model(
        folder, Hardware(sampler="vllm", precision="fp32"), serving=Serving(logs=tmp_path)
    )

    async def compare():
        ours = await served.sample(SamplingRequest(prompt, 40, stop=("</search>",), alternatives=2))
        assert ours.ids == written.ids
        assert ours.logprobs == pytest.approx(written.logprobs, abs=1e-3)
        assert max(ours.alternatives, key=ours.alternatives.get) == written.ids[0]
        assert (
            await served.sample(SamplingRequest(prompt, 40, stop=(special,)))
        ).ids == written.ids[:1]
        children = psutil.Process().children(recursive=True)
        next(child for child in children if child.cmdline()[1:2] == ["-m"]).kill()
        with pytest.raises(SmartSearchError, match="ended with status 137"):
            await served.load()
        return children

    try:
        children = asyncio.run(compare())
    finally:
        served.unload()
    assert not psutil.wait_procs(children, timeout=30)[1]


def test_1536_requests_with_1024_files_and_a_session_keeps_its_replica(untrained_qwen, tmp_path):
    command = [sys.executable, "-c", CROWD, untrained_qwen, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "failed: []" in done.stdout, done.stdout + done.stderr
    before, after = (
        [float(n) for n in re.findall(r"^vllm:request_prompt_tokens_count\{.*\} (\S+)", part, re.M)]
        for part in done.stdout.split("after:")
    )
    assert sum(before) == 1536
    assert min(before) > 600
    assert sorted(b - a for a, b in zip(before, after, strict=True)) == [0, 50]


def test_a_teacher_a_judge_and_an_evaluation(careless_model, riddle_settings, tmp_path):
    teacher = ("teacher=local", f"teacher.model={careless_model}", "teacher.top_p=0.95")
    settings = (*riddle_settings, f"model.path={careless_model}", f"run_dir={tmp_path}")
    brief = ("sft.samples=8", "sft.train.learning_rate=1e-6", "sft.headroom_questions=0")
    run("stages.sft", *settings, *SERVED, *teacher, *brief, "data.eval=null", env={})
    assert 0 < read_json(tmp_path / "sft/funnels.json")["teacher trajectories"]["kept"] < 32

    student = riddles.train_judge(careless_model, tmp_path / "student")
    judge = ("judge=local", f"judge.model={student}", "judge.instructions=Judge.")
    run("stages.evaluate", *riddle_settings, f"run_dir={tmp_path}", *SERVED, *judge, env={})
    scores = read_json(tmp_path / "metrics.json")["sft"]
    assert (scores["valid_format"], scores["searches"]) == (1, 1)
    assert scores["good_query_rate"] == scores["em"]
    assert {log.name for log in tmp_path.glob("vllm-*.log")} == {
        f"vllm-{use}.log" for use in ("policy", "teacher", "judge")
    }


def save_family(name, tokenizer_folder, folder):
    (family,) = [family for family in FAMILIES if family.name == name]
    return family.save(folder, tokenizer_folder)


def test_rls_context_starts_where_the_models_whole_window_would_not(untrained_model, tmp_path):
    folder = save_family("Llama 3", untrained_model, tmp_path / "model")
    # The platform's cache holds 2**20 tokens.
    config = read_json(folder / "config.json") | {"max_position_embeddings": 2**21}
    (folder / "config.json").write_text(json.dumps(config))
    settings = (jobs.GrpoSettings(), Limits(), Hardware(device="cuda"), jobs.MonitoringSettings())
    job = jobs.RlJob(str(folder), "run", *settings, 0, [None] * 64, shape=model_shape(str(folder)))
    rollout = verl_config(overrides(job, tmp_path)).actor_rollout_ref.rollout
    as_in_rl = {
        "max-model-len": rollout.max_model_len,
        "long-prefill-token-threshold": rollout.engine_kwargs.vllm.long_prefill_token_threshold,
    }

    def sampled(options):
        with closing(VllmServer(str(folder), options, tmp_path / "vllm.log")) as server:
            body = {"prompt": [5] * 1500, "max_tokens": 2, "ignore_eos": True}
            return asyncio.run(server.complete(body))["usage"]["completion_tokens"]

    assert sampled(as_in_rl) == 2
    with pytest.raises(SmartSearchError):
        sampled({})
    assert "cache is needed, which is larger" in (tmp_path / "vllm.log").read_text()


def test_an_export_that_reads_images_is_served_and_stops_at_its_turns_end(
    untrained_model, tmp_path
):
    base = save_family("Gemma 3", untrained_model, tmp_path / "base")
    model = Model(base, Hardware(precision="fp32"))
    searching = trajectory(searched("tide", FILM))
    (sequence,) = model.renderer.training_sequences(trajectory(*searching.steps, answer="Ada"))
    export = train.sft(model, [sequence], tmp_path / "sft", train.TrainSettings(1e-2, 150, 1)).path
    hardware = Hardware(sampler="vllm", precision="fp32")
    served = Model(export, hardware, serving=Serving(logs=tmp_path))
    try:
        turn = asyncio.run(served.policy().next_turn(searching))
    finally:
        served.unload()
    assert (turn.answer, turn.truncated) == ("Ada", False)
    assert served.tokenizer.decode(turn.tokens.ids).endswith("</answer><end_of_turn>")
